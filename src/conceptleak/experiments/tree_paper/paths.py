"""Figures 3, 5 and 6 and Table 3: where the digits 6, 8 and 9 leak, path by path."""

from __future__ import annotations

from typing import Any

from matplotlib.backends.backend_agg import FigureCanvasAgg
from sklearn.tree import plot_tree

from conceptleak import MixedTreeClassifier, nn, render, with_joint
from conceptleak.data.types import Json
from conceptleak.experiments.context import Context, each
from conceptleak.experiments.figures import figure
from conceptleak.experiments.findings import Findings, Table
from conceptleak.experiments.networks import Run
from conceptleak.experiments.tree_paper import models
from conceptleak.experiments.tree_paper.tasks import Task, load_task

_WEIGHT = 1.0
_TOTALS = "All paths"
_METHODS = {"sequential": "MCBM-Seq", "joint": "MCBM-Joint"}


def run(context: Context, findings: Findings) -> None:
    measures = ("length", "thickness", "width")
    task = load_task(context, "morpho-mnist", digits=(6, 8, 9), measures=measures)
    findings.note(
        f"**The digits 6, 8 and 9**, with the concepts {', '.join(measures)}. {task.about} The "
        f"sequential encoder chooses the path; the joint one (λ = {_WEIGHT:g}) only feeds "
        f"MCBM-Joint's leaky splits. The leaf size is {task.leaf_size}. The paper gives neither "
        "setting for this example, so its paths are not ours and its figures are not quoted."
    )
    findings.note(models.HOW_MEASURED + " A path's gain and leakage are means over its own rows.")

    encoders = {"sequential": task.train(context), "joint": task.train(context, _WEIGHT)}
    pairs = list(zip(encoders["sequential"], encoders["joint"], strict=True))
    both = [_fit_both(task, *pair) for pair in pairs]
    tests = [with_joint(sequential["test"], joint["test"]) for sequential, joint in pairs]
    tree = {"leaf_size": task.leaf_size, "algorithm": task.algorithm}
    fitted = {use: [model.choose(use) for model in both] for use in _METHODS}
    audited = {use: models.audits(context, encoders[use], tree) for use in _METHODS}
    scored = {
        use: [
            model.evaluate(test).to_dict() for model, test in zip(fitted[use], tests, strict=True)
        ]
        for use in _METHODS
    }

    totals = findings.table(_TOTALS)
    totals.measure("Hard", "Accuracy", each(scored["sequential"], "hard", "accuracy"), unit="%")
    for use, row in _METHODS.items():
        totals.measure(row, "Accuracy", each(scored[use], "mixed", "accuracy"), unit="%")
        totals.measure(row, "Paths extended", map(len, map(_extended, scored[use])), digits=1)
        models.measure_leakage(totals, row, fitted[use], audited[use])
    _tabulate_paths(findings.table("Table 3, path by path"), scored, audited)
    _judge(findings, scored, audited["sequential"])
    _draw(findings, {use: by_seed[0] for use, by_seed in fitted.items()}, scored["sequential"][0])
    _compare_naively(findings, task, encoders["sequential"])


def _fit_both(task: Task, sequential: Run, joint: Run) -> MixedTreeClassifier:
    """One hard tree, with each encoder's sub-trees below it."""
    model = MixedTreeClassifier(
        min_samples_leaf=task.leaf_size, algorithm=task.algorithm, significance=None
    )
    rows = with_joint(sequential["train"], joint["train"])
    return model.fit(rows, calibration_data=sequential["validation"])


def _extended(evaluation: Json) -> set[int]:
    return {path["id"] for path in evaluation["paths"] if path["gains"]}


def _tabulate_paths(
    table: Table, scored: dict[str, list[Json]], audited: dict[str, list[Json]]
) -> None:
    """The hard tree is grown on true concepts, so every seed has the same paths."""

    def values(results: list[Json], path: int, key: str) -> list[float | None]:
        return [next(p[key] for p in one["paths"] if p["id"] == path) for one in results]

    first = scored["sequential"]
    for path, rule in ((described["id"], described["rule"]) for described in first[0]["paths"]):
        row = f"{path}: {rule}"
        table.measure(row, "Test rows", values(first, path, "n_rows"), digits=0)
        table.measure(row, "Hard", values(first, path, "hard_accuracy"), unit="%")
        for use, name in _METHODS.items():
            for column, results, key, unit in (
                (name, scored, "mixed_accuracy", "%"),
                (f"{name}, tree gain", scored, "tree_gain_bits", "bits"),
                (f"{name}, leakage", audited, "bits", "bits"),
            ):
                table.measure(row, column, values(results[use], path, key), unit=unit)


def _judge(findings: Findings, scored: dict[str, list[Json]], audited: list[Json]) -> None:
    for text, column, *rows in (
        ("The leaky splits raise accuracy.", "Accuracy", "Hard", "MCBM-Seq"),
        ("MCBM-Joint is more accurate than MCBM-Seq.", "Accuracy", *_METHODS.values()),
        ("MCBM-Joint has more tree gain than MCBM-Seq.", models.TREE_GAIN, *_METHODS.values()),
    ):
        findings.claim_rise(text, findings.table(_TOTALS).column(column, rows))

    sequential, joint = ([_extended(one) for one in scored[use]] for use in _METHODS)
    differing = [len(one ^ other) for one, other in zip(sequential, joint, strict=True)]
    findings.claim(
        "MCBM-Seq and MCBM-Joint do not extend the same paths.",
        min(differing) > 0,
        f"Paths that only one of them extends, by seed: {differing}",
    )
    n_paths = len(audited[0]["paths"])
    missed = [
        sum(path["detected"] and path["id"] not in extended for path in one["paths"])
        for one, extended in zip(audited, sequential, strict=True)
    ]
    findings.claim(
        "Leakage is confined to the paths that MCBM-Seq extends.",
        max(missed) == 0,
        f"Paths without a sub-tree, by seed: {[n_paths - len(paths) for paths in sequential]} of "
        f"{n_paths}. The audit detects leakage in {missed} of those.",
    )


def _draw(findings: Findings, fitted: dict[str, MixedTreeClassifier], scored: Json) -> None:
    shown = render(fitted["sequential"])
    shown.save(findings.file("merged-tree.png", "Figure 3: MCBM-Seq's merged tree."))
    top = max(scored["paths"], key=lambda path: path["tree_gain_bits"])["id"]
    caption = "Figure 5: the path with the most tree gain."
    shown.save(findings.file("leakiest-path.png", caption), path=top)
    for use, name in _METHODS.items():
        render(fitted[use]).save(findings.file(f"paths-{use}.html", f"Every path of {name}."))


def _compare_naively(findings: Findings, task: Task, encoders: list[Run]) -> None:
    def grow(scores: Run, fit_on: Any) -> Any:
        return nn.fit_head(
            "tree", scores["train"], fit_on=fit_on, min_samples_leaf=task.leaf_size
        ).model

    hard, soft = grow(encoders[0], "true"), [grow(scores, "soft") for scores in encoders]
    shares = [len(_splits(tree) & _splits(hard)) / max(1, len(_splits(tree))) for tree in soft]
    column = "Splits that the hard tree makes in the same place"
    shared = findings.table("Figure 6").measure("Soft tree", column, shares, unit="%")
    findings.claim(
        "A hard and a soft tree, grown apart, differ in most of their splits.",
        max(shared.defined) < 50,
        f"{shared} of the soft tree's splits are the hard tree's, thresholds aside.",
    )
    caption = "Figure 6: the tops of a tree on the true concepts and of one on their probabilities."
    with figure(findings, "hard-and-soft.png", caption, rows=2, panel=(9, 3)) as axes:
        FigureCanvasAgg(axes[0].get_figure(root=True))  # plot_tree measures its text on a canvas
        for panel, tree, title in zip(axes, (hard, soft[0]), ("Hard", "Soft"), strict=True):
            # Soft thresholds can be tiny, and would print as 0.0.
            style = {"impurity": False, "precision": 7, "fontsize": 7}
            plot_tree(tree, max_depth=2, feature_names=list(task.dataset.names), ax=panel, **style)
            panel.set_title(title)


def _splits(model: Any, node: int = 0, place: tuple[int, ...] = ()) -> set[tuple[int, ...]]:
    """Each split of a scikit-learn tree: the columns and sides that lead to it, then its own."""
    tree = model.tree_
    if tree.children_left[node] < 0:
        return set()
    here = (*place, int(tree.feature[node]))
    left, right = tree.children_left[node], tree.children_right[node]
    return {here} | _splits(model, left, (*here, 0)) | _splits(model, right, (*here, 1))
