"""Figures 15 to 17: species that the concepts cannot separate, and the leaky split that does."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from PIL import Image, ImageOps

from conceptleak import MixedTreeClassifier, render
from conceptleak.data.types import Floats, Ints, Json
from conceptleak.datasets.sources import reading
from conceptleak.experiments.context import Context
from conceptleak.experiments.figures import GREY, figure
from conceptleak.experiments.findings import Findings, rises
from conceptleak.experiments.networks import Run
from conceptleak.experiments.tree_paper import models, rules
from conceptleak.experiments.tree_paper.tasks import Task, load_task
from conceptleak.nn.formulas import fires

# The paper's woodpeckers share the first 29 of Koh et al.'s concepts, and differ in the 30th.
_N_CONCEPTS = 29
_ALL = "All of these"
_COLUMNS = ("Hard", "MCBM-Seq", "Hard, true concepts", "MCBM-Seq, true concepts")
_WOODPECKERS = {"Red bellied Woodpecker", "Red headed Woodpecker"}
_MOST_DRAWN = 4
_EXAMPLES_PER_SIDE = 3
_THUMBNAIL = (160, 160)


@dataclass(frozen=True)
class _Twins:
    """Species that share every concept, their test rows, and their path for the first seed."""

    species: dict[int, str]
    rows: Ints
    path: Json

    @property
    def name(self) -> str:
        return ", ".join(self.species.values())

    @property
    def split(self) -> Json:
        first: Json = self.path["leaky_splits"][0]
        return first

    @property
    def rule(self) -> str:
        return str(self.split["text"]) if self.path["leaky_splits"] else "none"


def run(context: Context, findings: Findings) -> None:
    task = load_task(context, "cub", concepts=_N_CONCEPTS)
    findings.note(task.note)
    findings.note(
        f"The concepts are the first {_N_CONCEPTS}: each of the paper's larger sets tells its two "
        "woodpeckers apart. Each row is a group of species with the same concepts, and is scored "
        'on their test images. With "true concepts" the hard rules read the truth, so only the '
        "leaky splits can err. The rule is the first leaky split of the first seed."
    )
    findings.note(models.HOW_MEASURED)
    encoders = task.train(context)
    fitted = [models.fit_mixed(scores, task.leaf_size, task.algorithm) for scores in encoders]
    groups = _find_twins(task, fitted[0])
    if not groups:
        findings.note("The concepts tell all of these species apart.")
        return

    table = findings.table(task.title)
    right = np.array([_is_right(*pair) for pair in zip(fitted, encoders, strict=True)])
    rows = {f"{twins.name}: {twins.rule}": twins.rows for twins in groups}
    rows[_ALL] = np.concatenate([twins.rows for twins in groups])
    for row, images in rows.items():
        for column, accuracies in zip(_COLUMNS, right[:, :, images].mean(axis=2).T, strict=True):
            table.measure(row, column, accuracies, unit="%")
    audited = models.audits(context, encoders)
    models.measure_leakage(findings.table("Encoder"), "MCBM-Seq", fitted, audited)
    _judge(findings, task, groups)
    drawn = [twins for twins in groups if twins.path["leaky_splits"]][:_MOST_DRAWN]
    if drawn:
        _draw(findings, task, drawn, rules.calibrated(encoders[0]))
    for twins in drawn:
        file = findings.file(f"path-{twins.path['id']}.svg", f"Figure 17: {twins.name}.")
        render(fitted[0]).save(file, path=twins.path["id"])


def _find_twins(task: Task, model: MixedTreeClassifier) -> list[_Twins]:
    """At leaf size 1, only such species share a path. The paper's pair comes first, then pairs."""
    groups = []
    for path in model.describe()["paths"]:
        classes = model.classes_[np.flatnonzero(path["class_counts"])]
        if len(classes) > 1:
            species = {task.dataset.classes.index(name): _spoken(name) for name in classes}
            rows = np.flatnonzero(np.isin(task.dataset.test.labels, list(species)))
            groups.append(_Twins(species, rows, path))
    return sorted(groups, key=lambda twins: (not _is_papers_pair(twins), len(twins.species)))


def _spoken(class_name: str) -> str:
    return class_name.partition(".")[2].replace("_", " ")


def _is_papers_pair(twins: _Twins) -> bool:
    return set(twins.species.values()) >= _WOODPECKERS


def _is_right(model: MixedTreeClassifier, scores: Run) -> list[Floats]:
    """For each of `_COLUMNS`, which test images get their species."""
    labels, variants = scores["test"].labels, (model.prune(0), model)
    truthful = rules.rule_inputs(scores, true_concepts=True)
    right = [variant.predict(scores["test"]) == labels for variant in variants]
    for variant in variants:
        fired = np.array([fires(formula, truthful) for formula in rules.formulas(variant)])
        right.append(variant.classes_[fired.argmax(axis=0)] == labels)
    return right


def _judge(findings: Findings, task: Task, groups: list[_Twins]) -> None:
    hard, mixed, true_hard, true_mixed = (findings.table(task.title)[_ALL, c] for c in _COLUMNS)
    findings.claim(
        "Leaky splits tell apart species that the concepts cannot.",
        rises(hard, mixed) and rises(true_hard, true_mixed),
        f"On {len(groups)} groups, accuracy goes from {hard} to {mixed}; "
        f"with true concepts, from {true_hard} to {true_mixed}.",
    )
    text = "A solid breast pattern's score separates the red-bellied and red-headed woodpeckers."
    if _is_papers_pair(groups[0]):
        rule = groups[0].rule
        findings.claim(text, "has_breast_pattern::solid" in rule, f"Their rule: {rule}")
    elif set(map(_spoken, task.dataset.classes)) >= _WOODPECKERS:
        findings.claim(text, False, "Their true concepts differ, so no score is needed.")
    else:
        findings.claim(text, None, "These species are not in this run.")


def _draw(findings: Findings, task: Task, groups: list[_Twins], probabilities: Floats) -> None:
    scores = [probabilities[:, task.dataset.names.index(twins.split["column"])] for twins in groups]
    caption = "Figure 15: each species' test images along the score that the leaky split reads."
    with figure(findings, "splits.png", caption, rows=len(groups), panel=(7, 1.4)) as grid:
        for axes, twins, split_scores in zip(grid, groups, scores, strict=True):
            _draw_scores(axes, task, twins, split_scores)

    width = 2 * _EXAMPLES_PER_SIDE
    caption = (
        "Figure 16: test images spread evenly over each side of the split, low scores on the left. "
        "The photographs belong to their photographers: do not republish them."
    )
    file = "examples.png"
    with figure(findings, file, caption, rows=len(groups), columns=width, panel=(1.7, 2.1)) as grid:
        for index, (twins, split_scores) in enumerate(zip(groups, scores, strict=True)):
            _draw_examples(grid[index * width : (index + 1) * width], task, twins, split_scores)


def _draw_scores(axes: Axes, task: Task, twins: _Twins, scores: Floats) -> None:
    for line, label in enumerate(twins.species):
        of_species = scores[task.dataset.test.labels == label]
        axes.plot(of_species, np.full(len(of_species), line), "o", alpha=0.5)
    axes.axvline(twins.split["threshold"], color=GREY, linestyle="--")
    axes.set_yticks(range(len(twins.species)), list(twins.species.values()))
    axes.set(title=twins.rule, xscale="logit", ylim=(-0.6, len(twins.species) - 0.4))


def _draw_examples(line: list[Axes], task: Task, twins: _Twins, scores: Floats) -> None:
    test, ordered = task.dataset.test, twins.rows[np.argsort(scores[twins.rows])]
    is_above = scores[ordered] > twins.split["threshold"]
    for axes in line:
        axes.set_axis_off()
    for side, rows in enumerate((ordered[~is_above], ordered[is_above])):
        picks = np.linspace(0, len(rows) - 1, min(len(rows), _EXAMPLES_PER_SIDE)).astype(int)
        for axes, row in zip(line[side * _EXAMPLES_PER_SIDE :], rows[picks], strict=False):
            with reading(test.inputs[row]), Image.open(test.inputs[row]) as photo:
                axes.imshow(ImageOps.fit(photo.convert("RGB"), _THUMBNAIL))
            label = test.labels[row]
            place = f"{('below', 'above')[side]}, P = {scores[row]:.3g}"
            colour = f"C{list(twins.species).index(label)}"
            axes.set_title(f"{twins.species[label]}\n{place}", fontsize=8, color=colour)
