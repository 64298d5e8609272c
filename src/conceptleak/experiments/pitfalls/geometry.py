"""Appendix B: soft scores are a mild distortion of the features, so the task survives in them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import expit
from sklearn.decomposition import PCA
from torch import Tensor
from torch.nn import functional

from conceptleak.data.types import Floats, Json
from conceptleak.datasets import Dataset, toys
from conceptleak.experiments.context import Context, each
from conceptleak.experiments.figures import BLUE, GREEN, ORANGE, PINK, SKY, figure
from conceptleak.experiments.findings import Findings
from conceptleak.experiments.pitfalls import parts
from conceptleak.nn import MLP, Batch, Examples, Schedule
from conceptleak.nn.loop import fit_module

_HIDDEN = (32, 32, 32)
_TRUE, _LINEAR, _SIGMOID, _FEATURES = "true concepts", "linear scores", "sigmoid scores", "features"
_BRIEF_EPOCHS = 2
_BRIEF = f"linear scores, encoder stopped after {_BRIEF_EPOCHS} epochs"
# The paper's task accuracy and concept accuracy from each source.
_PAPER = {
    _TRUE: (74.5, None),
    _SIGMOID: (89.5, None),
    _LINEAR: (95.9, 87.0),
    _BRIEF: (None, None),
    _FEATURES: (99.3, None),
}
_CLAIMS = (
    ("Linear scores predict the task better than the true concepts do", _LINEAR, _TRUE),
    ("Sigmoid scores do too", _SIGMOID, _TRUE),
    ("The scores fall short of the features", _FEATURES, _LINEAR),
    ("Sigmoid outputs let less through than linear ones", _LINEAR, _SIGMOID),
    ("How the encoder is trained decides how much gets through", _BRIEF, _LINEAR),
)
_SHOWN_ROWS = 900


def run(context: Context, findings: Findings) -> None:
    cases = [{"data": toys.clusters(seed), "seed": seed} for seed in context.seeds(5)]
    runs = context.map(_train_geometry_models, cases, epochs=context.size(200, quick=15))
    findings.note(
        "The paper only pictures its data, so this is a like set: three Gaussian clusters of 300 "
        "training rows, cut by a sine wave. It was shaped to give the paper's concept accuracy, "
        "share of positive labels and accuracy from true concepts, so those are not findings. "
        "Each seed draws its own rows, 3,000 of them to test."
    )
    table = findings.table("Accuracy")
    for source, (paper, concept_paper) in _PAPER.items():
        row, by_seed = f"from {source}", each(runs, source)
        table.measure(row, "task", each(by_seed, "accuracy"), paper=paper, unit="%")
        if "concepts" in by_seed[0]:
            table.measure(row, "concepts", each(by_seed, "concepts"), paper=concept_paper, unit="%")
    for text, *sources in _CLAIMS:
        higher, lower = table.column("task", [f"from {source}" for source in sources])
        findings.claim(
            f"{text} (by a point or more).",
            higher.mean >= lower.mean + 1,
            f"{higher} against {lower}",
        )
    _draw(findings, toys.clusters(0), runs[0])


def _train_geometry_models(data: Dataset, epochs: int, seed: int) -> Json:
    schedule = Schedule(epochs=epochs, batch_size=100, learning_rate=5e-3, anneal=True, seed=seed)
    along = np.linspace(-4, 4, 400, dtype=np.float32)
    boundary = np.column_stack([along, toys.cluster_boundary(along)])
    features = [data.train.inputs, data.test.inputs, boundary]
    sources = {
        _TRUE: [split.concepts.astype(np.float32) for split in (data.train, data.test)],
        _FEATURES: features,
        _LINEAR: _encode(data, features, schedule, sigmoid=False),
        _BRIEF: _encode(data, features, replace(schedule, epochs=_BRIEF_EPOCHS), sigmoid=False),
        _SIGMOID: _encode(data, features, schedule, sigmoid=True),
    }
    found: Json = {}
    for source, (known, fresh, *rest) in sources.items():
        predict = parts.fit_classifier(known, data.train.labels, _HIDDEN, schedule)
        found[source] = {
            "accuracy": parts.accuracy(predict(fresh), data.test.labels),
            "points": [fresh[:_SHOWN_ROWS], *rest],
        }
        if source not in (_TRUE, _FEATURES):
            right = fresh.argmax(axis=1) == data.test.concepts.argmax(axis=1)
            found[source]["concepts"] = right.mean()
    return found


def _encode(
    data: Dataset, features: list[Floats], schedule: Schedule, *, sigmoid: bool
) -> list[Floats]:
    """Train an encoder by squared error, as the paper does, and score each of `features`."""

    def loss(outputs: Tensor, batch: Batch) -> Tensor:
        return functional.mse_loss(outputs.sigmoid() if sigmoid else outputs, batch.concepts)

    encoder = MLP(len(data.features), len(data.names), hidden=_HIDDEN, seed=schedule.seed)
    fit_module(encoder, loss, Examples.from_split(data.train, data.names), None, schedule)
    outputs = [parts.logits(encoder, rows) for rows in features]
    return [expit(logits) for logits in outputs] if sigmoid else outputs


def _draw(findings: Findings, data: Dataset, run: Json) -> None:
    shown = data.test.take(slice(_SHOWN_ROWS))
    by_concept = np.array([SKY, PINK, GREEN])[shown.concepts.argmax(axis=1)]
    by_label = np.array([ORANGE, BLUE])[shown.labels]
    panels = (
        ("Features, by concept", _FEATURES, by_concept),
        ("Features, by label", _FEATURES, by_label),
        ("Linear scores, by label", _LINEAR, by_label),
        ("Linear, stopped early", _BRIEF, by_label),
        ("Sigmoid scores, by label", _SIGMOID, by_label),
    )
    caption = (
        "Figures 2 to 7. Test rows and the task's boundary, before and after each encoder. "
        "Scores are shown by their first two principal components."
    )
    with figure(findings, "geometry.png", caption, columns=5, panel=(1.9, 2.1)) as grid:
        for axes, (title, source, colours) in zip(grid, panels, strict=True):
            points, boundary = run[source]["points"]
            if source != _FEATURES:
                points, boundary = map(PCA(2).fit(points).transform, (points, boundary))
            axes.scatter(points[:, 0], points[:, 1], c=colours, s=5, linewidths=0)
            axes.plot(*boundary.T, color="black", linewidth=0.8)
            axes.set(title=title, xticks=[], yticks=[])
