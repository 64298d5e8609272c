"""Appendix C and Figure 8: random hyperplanes as concepts."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import expit

from conceptleak.data.types import Array, Json
from conceptleak.datasets import Split
from conceptleak.experiments.context import Context, each
from conceptleak.experiments.figures import BLUE, GREY, RED, curve, figure
from conceptleak.experiments.findings import Cell, Findings
from conceptleak.experiments.pitfalls import parts
from conceptleak.experiments.pitfalls.parts import PARITY_HIDDEN
from conceptleak.nn import Schedule

# The paper's hard and soft accuracy for each number of concepts.
_PAPER = {
    1: (55.76, 59.16),
    2: (65.31, 71.57),
    5: (72.19, 80.62),
    10: (73.29, 82.69),
    50: (78.18, 89.68),
    100: (78.27, 92.39),
}


def run(context: Context, findings: Findings) -> None:
    train, test = parts.parity_digits(context)
    counts = context.size(list(_PAPER), quick=[1, 100])
    seeds = [{"seed": seed} for seed in context.seeds(10)]
    shared = {"train": train, "test": test, "epochs": context.size(30, quick=10)}
    findings.note(
        f"The digits 0, 1, 6 and 7: {len(train):,} to train and {len(test):,} to test. Hyperplanes "
        "are drawn by the paper's recipe. Its coefficients are all positive, so every concept "
        "mostly asks how much ink there is. One schedule serves every number of concepts, where "
        "the paper tuned each."
    )
    table = findings.table("Parity accuracy")
    for count in counts:
        runs = context.map(_train_on_hyperplanes, seeds, n_concepts=count, **shared)
        add = partial(table.measure, f"{count} concept" + "s" * (count > 1), unit="%")
        papers_hard, papers_soft = _PAPER[count]
        add("hard", each(runs, "hard"), paper=papers_hard)
        add("soft", each(runs, "soft"), paper=papers_soft)
        gains = [run["soft"] - run["hard"] for run in runs]
        add("lift", gains, paper=round(papers_soft - papers_hard, 2))
    hard, soft, lift = map(table.column, ("hard", "soft", "lift"))
    direct = context.map(_train_on_pixels, seeds, **shared)
    without = findings.table("Without concepts")
    pixels = without.measure("from pixels", "parity accuracy", direct, paper=99, unit="%")
    _judge(findings, hard, soft, lift, pixels)

    caption = "Figure 8. Accuracy from meaningless concepts, with the spread over seeds."
    with figure(findings, "random-concepts.png", caption, panel=(5, 3.3)) as (axes,):
        axes.axhline(pixels.mean, color=GREY, linestyle="--", linewidth=1, label="pixels")
        curve(axes, counts, soft, "soft", RED)
        curve(axes, counts, hard, "hard", BLUE)
        axes.set(xscale="log", xlabel="random concepts", ylabel="parity accuracy (%)")
        axes.set_xticks(counts, [str(count) for count in counts])
        axes.legend(loc="lower right")


def hyperplane_concepts(train: Array, test: Array, n_concepts: int, seed: int) -> list[Array]:
    """a · x < b, with a uniform on [0, 1] and b uniform over the training rows' range of a · x."""
    random = np.random.default_rng([seed, n_concepts])
    coefficients = random.random((train[0].size, n_concepts))
    sums = [images.reshape(len(images), -1) @ coefficients for images in (train, test)]
    offsets = random.uniform(sums[0].min(axis=0), sums[0].max(axis=0))
    return [(projections < offsets).astype(np.uint8) for projections in sums]


def _train_on_hyperplanes(
    train: Split, test: Split, n_concepts: int, epochs: int, seed: int
) -> Json:
    schedule = Schedule(epochs=epochs, learning_rate=3e-3, anneal=True, seed=seed)
    truth = hyperplane_concepts(train.inputs, test.inputs, n_concepts, seed)
    splits = replace(train, concepts=truth[0]), replace(test, concepts=truth[1])
    forms = {
        "hard": [concepts.astype(np.float32) for concepts in truth],
        "soft": [expit(logits) for logits in parts.encode(splits, PARITY_HIDDEN, schedule)],
    }
    return {form: parts.held_out_accuracy(forms[form], train, test, schedule) for form in forms}


def _train_on_pixels(train: Split, test: Split, epochs: int, seed: int) -> float:
    schedule = Schedule(epochs=epochs, anneal=True, seed=seed)
    return parts.held_out_accuracy((train.inputs, test.inputs), train, test, schedule)


def _judge(
    findings: Findings, hard: list[Cell], soft: list[Cell], lift: list[Cell], pixels: Cell
) -> None:
    least = min(lift, key=lambda cell: cell.mean)
    findings.claim(
        "Soft concepts beat hard ones on average, at every number of concepts.",
        least.mean > 0,
        f"the least lift is {least}, at {least.row}",
    )
    for text, cells in (
        ("Even hard random concepts predict the label, and better as they grow in number", hard),
        ("So do soft ones", soft),
        ("The lift grows with the number of concepts", lift),
    ):
        findings.claim(
            f"{text} (by 5 points or more).",
            cells[-1].mean >= cells[0].mean + 5,
            f"from {cells[0]} to {cells[-1]}",
        )
    findings.claim(
        "Soft concepts approach the pixels' accuracy (within 10 points).",
        soft[-1].mean >= pixels.mean - 10,
        f"{soft[-1]} against {pixels}",
    )
