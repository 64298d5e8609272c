"""Are marks that were planted in bird photographs named, once an encoder has learnt to use them?

    python benchmarks/validation_marks.py CUB_FOLDER

Each mark has a task of its own, a random half of the species against the rest, and is on 85 % of
one half's photographs and 15 % of the other's. So every photograph may bear any of the marks, and
one set serves all. For each task a network on frozen ResNet-18 features is trained jointly with its
head, on six concepts. It is never told of a mark. The default phrases are used as they are.
"""

from __future__ import annotations

import sys

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFilter, ImageFont, ImageOps

import conceptleak as cl
from conceptleak import nn
from conceptleak.datasets.cache import cache_folder
from conceptleak.nn.pretrained import load_pretrained

N_TRAINING, N_AUDITED, N_CONCEPTS, SIDE = 1000, 480, 6, 224


def blur(image, rng):
    return image.filter(ImageFilter.GaussianBlur(rng.uniform(1.5, 2.5)))


def grey(image, _rng):
    return ImageOps.grayscale(image).convert("RGB")


def watermark(image, rng):
    place, font = rng.integers((5, 5), (40, 50)).tolist(), ImageFont.load_default(24)
    ImageDraw.Draw(image).text(
        place, "© stock photos", "white", font, stroke_width=1, stroke_fill=0
    )
    return image


def ruler(image, rng):
    draw, top = ImageDraw.Draw(image), int(rng.integers(175, 195))
    draw.rectangle((0, top, SIDE, top + 28), "khaki")
    for tick, x in enumerate(range(4, SIDE, 5)):
        draw.line((x, top, x, top + (7 if tick % 5 else 13)), "black")
        if not tick % 5:
            draw.text((x - 2, top + 14), str(tick // 5), "black")
    return image


MARKS = (blur, grey, watermark, ruler)
RIGHT_NAMES = {
    blur: ("a blurred photo", "blur"),
    grey: ("a black and white photo", "colourfulness"),
    watermark: ("a watermark",),
    ruler: ("a ruler",),
}


def prepare(cub, folder):
    """The marked photographs, and each split's features, concepts and (tasks, rows) labels."""
    birds, rng = cl.datasets.load("cub", cub), np.random.default_rng(0)
    network, usual = load_pretrained("timm/resnet18.a1_in1k")
    halves = np.array([rng.permutation(len(birds.classes)) % 2 for _ in MARKS])
    columns = np.argsort(np.abs(birds.train.concepts.mean(axis=0) - 0.5))[:N_CONCEPTS]
    found = {}
    for name, count in (("train", N_TRAINING), ("test", N_AUDITED)):
        split = birds.splits[name]
        split = split.take(rng.permutation(len(split))[:count])
        labels, features = halves[:, split.labels], []
        is_marked = rng.random(labels.shape) < np.where(labels, 0.85, 0.15)
        for row, path in enumerate(split.inputs):
            image = ImageOps.fit(Image.open(path).convert("RGB"), (SIDE, SIDE))
            for mark in np.array(MARKS)[is_marked[:, row]]:
                image = mark(image, rng)
            if name == "test":
                image.save(folder / f"{row}.png")
            pixels = (np.asarray(image.resize((160, 160))) / 255 - usual.mean) / usual.std
            with torch.no_grad():
                outputs = network.eval()(torch.tensor(pixels).permute(2, 0, 1)[None].float())
            features.append(outputs.pooler_output.ravel().numpy())
        parts = {"features": features, "concepts": split.concepts[:, columns], "labels": labels}
        found |= {f"{name} {key}": values for key, values in parts.items()}
    np.savez(folder / "features.npz", **found)


def trained(stored, task):
    train, test = (
        nn.Examples(
            stored[f"{s} features"], stored[f"{s} labels"][task], concepts=stored[f"{s} concepts"]
        )
        for s in ("train", "test")
    )
    encoder = nn.MLP(512, N_CONCEPTS, hidden=(64,)).standardise(stored["train features"])
    schedule = nn.Schedule(epochs=10, batch_size=100, learning_rate=0.003)
    head = nn.train_joint(encoder, train, None, schedule, concept_weight=0.1, reads="logit")
    return nn.collect_scores(encoder, test), head


if __name__ == "__main__":
    folder = cache_folder() / "marked birds"
    if not (folder / "features.npz").exists():
        folder.mkdir(parents=True, exist_ok=True)
        prepare(sys.argv[1], folder)
    n_right = 0
    for task, mark in enumerate(MARKS):
        data, head = trained(np.load(folder / "features.npz"), task)
        audit = cl.audit(
            data, head=head, exact_truth=True, images=folder, phrases="default", n_jobs=1
        )
        names = [f"{one.name} ({one.kind}, {one.share:.0%})" for one in audit.sources]
        print(f"{mark.__name__}: accuracy {audit.head.leading.overall:.1%}; {', '.join(names)}")
        n_right += any(first.name in RIGHT_NAMES[mark] for first in audit.sources[:1])
        audit.save(folder / f"{mark.__name__}.html", images=folder)
    sys.exit(n_right < 3)
