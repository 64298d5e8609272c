import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageFilter, ImageOps
from sklearn.datasets import load_sample_image

import conceptleak as cl
from conceptleak.sources import phrases
from conceptleak.sources.gathering import gather_candidates
from conceptleak.sources.image_properties import image_properties
from conceptleak.sources.naming import name_leak
from tests.sources.worlds import design_of, names, ward_world


@pytest.fixture(scope="module")
def flower():
    return Image.fromarray(load_sample_image("flower.jpg"))


def test_each_property_rises_with_what_it_names(flower, tmp_path):
    def measured(image):
        image.save(tmp_path / "image.bmp")
        return image_properties(tmp_path / "image.bmp")

    pixels, plain = np.asarray(flower), measured(flower)
    less = {
        "brightness": flower.point(lambda level: level // 2),
        "contrast": flower.point(lambda level: 64 + level // 2),
        "blur": flower.filter(ImageFilter.SHARPEN),
        "colourfulness": ImageOps.grayscale(flower),
        "colour, green to red": Image.fromarray(pixels * np.uint8([0, 1, 1])),
        "colour, blue to yellow": Image.fromarray(pixels * np.uint8([0, 0, 1])),
        "size": flower.reduce(2),
        "aspect ratio": flower.rotate(90, expand=True),
    }
    assert list(less) == list(plain)
    for name, image in less.items():
        assert measured(image)[name] < plain[name], name


def test_dark_images_are_named_and_missing_ones_counted(tmp_path):
    data, rng = ward_world(400, leak=1.5), np.random.default_rng(0)
    for row, ward in enumerate(data.metadata["ward"][:390]):
        level = {"A": 180, "C": 130, "D": 90, "B": 40}[ward]
        Image.fromarray(rng.integers(level, level + 60, (8, 8), np.uint8)).save(
            tmp_path / f"{row}.png"
        )
    data = replace(data, metadata={})
    candidates, (notice,) = gather_candidates(data, np.arange(400), tmp_path)
    assert "10 of 400 rows have no image" in notice.message
    (source,) = name_leak(design_of(data), candidates).sources
    assert (source.name, source.kind, names(source.ends)) == (
        "brightness",
        "image",
        ["highest", "lowest"],
    )
    assert {ward_world(400).metadata["ward"][row.index] for row in source.ends[1].examples} == {"B"}


def test_the_real_siglip_tells_marks_apart_and_is_loaded_once(flower, tmp_path, monkeypatch):
    images = {
        "a flower": flower,
        "a black and white photo": ImageOps.grayscale(flower),
        "a blurred photo": flower.filter(ImageFilter.GaussianBlur(12)),
        "a temple": Image.fromarray(load_sample_image("china.jpg")),
    }
    files = [tmp_path / f"{index}.bmp" for index in range(len(images))]
    for file, image in zip(files, images.values(), strict=True):
        image.save(file)
    monkeypatch.setattr(phrases, "default_phrases", lambda: list(images))
    scores = phrases.score_phrases(files, list(images), phrases.DEFAULT_MODEL)
    assert scores[1:].argmax(axis=1).tolist() == [1, 2, 3]
    assert scores[0].argmin() == 3

    monkeypatch.setitem(sys.modules, "transformers", None)
    again = phrases.score_phrases(files[::-1], ["a temple"], phrases.DEFAULT_MODEL)
    np.testing.assert_allclose(again[0], scores[3, ::-1], atol=1e-6)
    with pytest.raises(ImportError, match=r"conceptleak\[phrases\]"):
        phrases.score_phrases(files, ["a new phrase"], phrases.DEFAULT_MODEL)


def test_phrases_come_from_a_file_a_list_or_the_default(tmp_path):
    (tmp_path / "list.txt").write_text("\ufeffa ruler\n\n  hair \r\na ruler\n", "utf-8")
    assert phrases.read_phrases(tmp_path / "list.txt") == ["a ruler", "hair"]
    assert phrases.read_phrases(("{0} <b>",)) == ["{0} <b>"]
    assert {"a ruler", "a watermark"} < set(phrases.read_phrases("default"))


def test_bad_input_is_explained(flower, tmp_path):
    data, (empty, model) = ward_world(100), (tmp_path / name for name in ("empty", "model"))
    for folder in (empty, model):
        folder.mkdir()
    flower.save(tmp_path / "0.png")
    (tmp_path / "blank.txt").write_text("\n \n")
    cases = {
        "Name their folder": {"phrases": "default"},
        "needs some to score": {"images": tmp_path, "phrase_model": "any"},
        "holds no phrase": {"images": tmp_path, "phrases": tmp_path / "blank.txt"},
        "phrases holds no phrase": {"images": tmp_path, "phrases": []},
        "Cannot read the phrases": {"images": tmp_path, "phrases": tmp_path / "absent.txt"},
        "is not a folder": {"images": tmp_path / "absent"},
        "100 of 100 rows have no image": {"images": empty, "phrases": ["hair"]},
        "Cannot use": {"images": tmp_path, "phrases": ["hair"], "phrase_model": str(model)},
        'Cannot use "/no/such': {
            "images": tmp_path,
            "phrases": ["x"],
            "phrase_model": "/no/such/a",
        },
    }
    for message, options in cases.items():
        with pytest.raises(cl.InputError, match=message):
            gather_candidates(data, np.arange(100), **options)
