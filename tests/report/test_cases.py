"""Example rows, and their thumbnails."""

import base64
import io
import os
import re
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import conceptleak as cl
from conceptleak.findings.examples import Example
from conceptleak.leakage.readable_split import readable_split
from conceptleak.report import thumbnails
from conceptleak.report.splits import SplitView
from tests.report import results


def decoded(url):
    return Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))


def gallery(folder, **row):
    return thumbnails.read_gallery(folder.resolve(), [Example(index=0, label=0, **row)])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Each row's image has its class as its shade."""
    folder, data = tmp_path_factory.mktemp("images"), results.leaking()
    for name, label in zip(data.ids, data.labels, strict=True):
        Image.new("L", (8, 8), 100 * int(label)).save(folder / f"{name}.png")
    return folder


def test_after_a_filter_examples_are_the_files_own_rows_and_are_called_that(tmp_path):
    table = results.frame_of(results.leaking())
    table["site"] = np.where(np.arange(len(table)) % 3, "kept", "other")
    table.to_csv(tmp_path / "rows.csv", index=False)
    audit = cl.audit(cl.read(tmp_path / "rows.csv", where=["site=kept"]), n_jobs=1)
    split = next(path.split for path in audit.paths if path.split)
    page = cl.render(audit).html()

    for example in split.above.examples:
        row = table.iloc[example.row_number - 1]
        assert (row["site"], row["label"]) == ("kept", audit.classes[example.label])
        assert 1 / (1 + np.exp(-row[f"{split.column}_logit"])) > split.threshold
        assert f"<code>row {example.row_number}</code> class {row['label']}" in page
    assert split.above.example_ids == [example.row_number for example in split.above.examples]


def test_a_leak_about_a_rare_class_is_one_finding_and_is_drawn():
    rng = np.random.default_rng(0)
    labels = rng.choice(7, size=900, p=[0.15] * 6 + [0.1])
    concepts = np.ones((900, 1), dtype=int)
    scores = 2 + 0.3 * rng.normal(size=(900, 1)) + 2.0 * (labels == 6)[:, None]
    audit = cl.audit(scores, labels, concepts=concepts, scale="logit", n_jobs=1)
    split = audit.paths[0].split

    assert "are class 6;" in split.text
    assert "The share of class 6 is" in SplitView.of_audit(split, audit).finding
    assert split.histogram.classes[0] == 6
    share = split.above.n_rows / 900
    assert f"the top {share:.0%} of this path" in cl.render(audit).text(full=True, width=500)


def test_a_page_shows_each_rows_own_image_and_says_that_it_holds_images(folder, visit):
    data, audit = results.leaking(), results.relying_audit()
    page = visit(cl.render(audit, images=folder).html())
    shown = page.locator("img").evaluate_all("all => all.map(i => [i.alt, i.src, i.naturalWidth])")
    labels = dict(zip(data.ids, data.labels, strict=True))

    split = next(path.split for path in audit.paths if path.split)
    wanted = {*split.above.example_ids, *split.below.example_ids, audit.head.rows[0].id}
    assert wanted <= {name for name, _, _ in shown}
    for name, url, width in shown:
        assert (decoded(url).getpixel((0, 0))[0], width) == (100 * labels[name], 8)
    assert f"holds {len({name for name, _, _ in shown})} images" in page.inner_text("#images")


def test_without_the_option_no_image_is_read(folder, monkeypatch):
    data = results.leaking()
    paths = np.array([str(folder / f"{name}.png") for name in data.ids])
    model = results.fit(data, min_samples_leaf=50)
    rows = replace(data, image_paths=paths, ids=None)
    assert "<img" in cl.render(model, data=rows, images=folder).html()
    monkeypatch.setattr(Image, "open", None)
    assert not re.search("<img|img-src|No image", cl.render(model, data=rows).html())


def test_no_path_reaches_outside_the_folder(tmp_path):
    inside, outside = tmp_path / "inside", tmp_path / "outside.png"
    inside.mkdir()
    Image.new("L", (8, 8)).save(outside)
    (inside / "link.png").symlink_to(outside)
    (inside / "up").symlink_to(tmp_path)
    for written in (
        "../outside.png",
        "..\\outside.png",
        str(outside),
        "link.png",
        "up/outside.png",
    ):
        for row in ({"image_path": written}, {"id": written}):
            found = gallery(inside, **row)
            assert not found.images
            assert "outside the folder" in found.notes[0]


def test_what_cannot_be_shown_is_a_note(tmp_path):
    (tmp_path / "damaged.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(30))
    os.mkfifo(tmp_path / "pipe.png")
    for name in ("a", "b"):
        (tmp_path / name).mkdir()
        Image.new("L", (8, 8)).save(tmp_path / name / "twice.png")
    reasons = {
        "damaged": "is damaged",
        "pipe": "no such file",
        "twice": "several",
        "gone": "no file",
    }
    for name, reason in reasons.items():
        assert reason in gallery(tmp_path, id=name).notes[0]
    assert "no such file" in gallery(tmp_path, image_path="a\0.png").notes[0]
    assert "no ids or image paths" in gallery(tmp_path, row_number=1).notes[0]
    with pytest.raises(cl.InputError, match="not a folder"):
        cl.render(results.relying_audit(), images=tmp_path / "gone")


def test_images_are_found_by_number_and_by_cubs_list(tmp_path):
    (tmp_path / "images").mkdir()
    for number in range(3):
        Image.new("L", (8, 8), number).save(tmp_path / "images" / f"{number:03}.png")
    assert decoded(gallery(tmp_path, row_number=3).images["row 3"]).getpixel((0, 0))[0] == 2
    (tmp_path / "images.txt").write_text("1 002.png\n")
    assert decoded(gallery(tmp_path, id=1).images["1"]).getpixel((0, 0))[0] == 2


def test_a_thumbnail_is_small_keeps_deep_shades_and_loses_its_metadata(tmp_path):
    shades = np.tile(np.linspace(0, 4095, 600).astype(np.uint16), (300, 1))
    Image.fromarray(shades).save(tmp_path / "deep.png")
    Image.new("RGB", (600, 600)).save(tmp_path / "named.jpg", comment="Patient 17")
    deep = decoded(gallery(tmp_path, id="deep").images["deep"])
    assert deep.size == (128, 64)
    assert deep.getpixel((64, 30))[0] == pytest.approx(128, abs=5)
    url = gallery(tmp_path, id="named").images["named"]
    assert b"Patient" not in base64.b64decode(url.partition(",")[2])


def test_images_stop_when_the_page_is_full(folder, monkeypatch):
    monkeypatch.setattr(thumbnails, "MOST_BYTES", 500)
    rows = [Example(index=0, label=0, id=name) for name in results.leaking().ids[:50]]
    found = thumbnails.read_gallery(folder, rows)
    assert 0 < sum(map(len, found.images.values())) < 700
    assert "no room" in found.notes[0]


def test_a_measured_concepts_split_shows_the_leak_and_not_the_measurement():
    rng = np.random.default_rng(0)
    size, hidden = rng.normal(size=(2, 1000))
    codes = 2 * (size > 0) + (hidden > 0)
    data = cl.ConceptData.from_arrays(
        (size + 0.2 * hidden)[:, None], codes, concepts=size[:, None], names=["size"], scale="raw"
    )
    split = readable_split(data, codes, [0, 1, 2, 3], np.arange(1000), [0])
    assert split.score_name == "residual of score(size)"
    assert sum(split.above.class_counts[1::2]) > 0.95 * split.above.n_rows
