"""Small tasks with a known answer, and a backbone that needs no download."""

import csv

import numpy as np
import torch

from conceptleak import nn

NAMES = ["hot", "size::large", "size::medium", "size::small", "round"]


def toy_arrays(n_rows, seed=0):
    """Inputs, concepts and labels. The label also depends on input 3, which no concept covers."""
    inputs = np.random.default_rng(seed).normal(size=(n_rows, 4)).astype(np.float32)
    size = np.eye(3)[2 - np.digitize(inputs[:, 1], [-0.4, 0.4])]
    concepts = np.column_stack([inputs[:, 0] > 0, size, inputs[:, 2] > 0]).astype(np.uint8)
    return inputs, concepts, np.where((inputs[:, 0] > 0) & (inputs[:, 3] > -0.5), "ill", "well")


def toy_rows(n_rows, seed=0):
    inputs, concepts, labels = toy_arrays(n_rows, seed)
    return nn.Examples(inputs, labels, concepts=concepts, names=NAMES, ids=np.arange(n_rows))


def same_weights(first, second):
    pairs = zip(first.state_dict().values(), second.state_dict().values(), strict=True)
    return all(torch.equal(one, other) for one, other in pairs)


def write_csv(path, columns):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return path


def toy_columns(n_rows):
    inputs, concepts, labels = toy_arrays(n_rows)
    return {
        "case": [f"c{row:04}" for row in range(n_rows)],
        "patient": [row // 3 for row in range(n_rows)],
        "heat": inputs[:, 0] * 2 + 37,
        "width": inputs[:, 1],
        "curve": inputs[:, 2],
        "other": ["" if row % 7 == 0 else own for row, own in enumerate(inputs[:, 3])],
        "ward": [("north", "south")[row % 2] for row in range(n_rows)],
        "hot": np.where(concepts[:, 0], "yes", "no"),
        "size": np.array(["large", "medium", "small"])[concepts[:, 1:4].argmax(axis=1)],
        "round": concepts[:, 4],
        "outcome": labels,
    }


def toy_recipe(folder, n_rows=600, *, more="", changes=None):
    """A table of records, and the TOML file that describes it."""
    write_csv(folder / "rows.csv", toy_columns(n_rows) | (changes or {}))
    path = folder / "recipe.toml"
    path.write_text(
        'table = "rows.csv"\nlabel = "outcome"\nconcepts = ["hot", "size", "round"]\n'
        f'id = "case"\ngroup = "patient"\n{more}',
        encoding="utf-8",
    )
    return path


def picture_recipe(folder, n_rows=60):
    """Pictures that are red or not and blue or not, and the TOML file for their table."""
    from PIL import Image

    generator = np.random.default_rng(0)
    red, blue = generator.integers(2, size=(2, n_rows))
    (folder / "pictures").mkdir()
    for row in range(n_rows):
        pixels = generator.integers(60, size=(40, 48, 3)) + 180 * np.array([red[row], 0, blue[row]])
        Image.fromarray(pixels.astype(np.uint8)).save(folder / "pictures" / f"{row:03}.png")
    photos = [f"{row:03}.png" for row in range(n_rows)]
    write_csv(folder / "rows.csv", {"photo": photos, "red": red, "blue": blue, "kind": red & blue})
    path = folder / "recipe.toml"
    path.write_text(
        'table = "rows.csv"\nlabel = "kind"\nconcepts = ["red", "blue"]\n'
        'image = "photo"\nimage_folder = "pictures"\n',
        encoding="utf-8",
    )
    return path


def tiny_backbone(folder):
    """Save a ResNet with random weights and 16 features, for images 32 pixels wide."""
    from transformers import ResNetConfig, ResNetModel

    config = ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], layer_type="basic", image_size=32
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        ResNetModel(config).save_pretrained(folder)
    return folder
