"""Mixed trees and audits of the encoders' scores, and how they enter the findings."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

from conceptleak import ConceptLeakWarning, MixedTreeClassifier, audit, render
from conceptleak.data.types import Floats, Json
from conceptleak.experiments.context import Context
from conceptleak.experiments.findings import Cell, Findings
from conceptleak.experiments.networks import Scores

TREE_GAIN, LEAKAGE = "Tree gain", "Leakage (audit)"
HOW_MEASURED = (
    "Accuracy is on the test rows. Tree gain is Eq. 5 on the training rows, each split weighted by "
    "its share of them. Leakage is the audit's estimate of I(y; scores | concepts) for the same "
    "encoder, on the test rows. A claim about an order counts as confirmed only if it holds for "
    "every seed."
)


@contextmanager
def allowing_constant_concepts() -> Iterator[None]:
    """Some concepts are constant in these tasks, and every fit would warn of it."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* stayed uncalibrated", ConceptLeakWarning)
        yield


def fit_mixed(scores: Scores, leaf_size: int, algorithm: str) -> MixedTreeClassifier:
    """MCBM-Seq, calibrated on the validation rows; or MCBM-Joint, which is never calibrated."""
    model = MixedTreeClassifier(min_samples_leaf=leaf_size, algorithm=algorithm, significance=None)
    if scores.is_joint:
        return model.set_params(calibration=None).fit(scores["train"])  # type: ignore[no-any-return]
    with allowing_constant_concepts():
        return model.fit(scores["train"], calibration_data=scores["validation"])


def audits(
    context: Context, encoders: Sequence[Scores], paths_of: Json | None = None
) -> list[Json]:
    """Each encoder's audit. `paths_of` are `fit_mixed`'s settings, to audit that tree's paths."""
    return context.map(_audit, [{"scores": scores} for scores in encoders], paths_of=paths_of)


def _audit(scores: Scores, paths_of: Json | None) -> Json:
    model = None if paths_of is None else fit_mixed(scores, **paths_of)
    return audit(scores["test"], model=model, n_jobs=1).to_dict()


def output_leakage(
    context: Context, encoders: Sequence[Scores], outputs: Sequence[Floats]
) -> list[float]:
    """The bits that each head's class probabilities tell beyond the true concepts."""
    cases = [{"scores": s, "output": output} for s, output in zip(encoders, outputs, strict=True)]
    return [one["bits"] for one in context.map(_audit_output, cases)]


def _audit_output(scores: Scores, output: Floats) -> Json:
    # The truth stands in for the scores, so that only the output can leak.
    test = scores["test"]
    found = audit(
        scores.concepts["test"].astype(float),
        test.labels,
        concepts=test.concepts,
        names=test.names,
        extra={"output": output},
        n_jobs=1,
    )
    return {"bits": found.to_dict()["leakage"]["bits"]}


def measure_leakage(
    findings: Findings,
    table: str,
    row: str,
    models: Sequence[MixedTreeClassifier],
    audited: Sequence[Json],
) -> tuple[Cell, Cell]:
    """The tree gain, and beside it the audit's leakage."""
    gains = [model.tree_gain_ for model in models]
    bits = [one["leakage"]["bits"] for one in audited]
    return (
        findings.measure(table, row, TREE_GAIN, gains, unit="bits"),
        findings.measure(table, row, LEAKAGE, bits, unit="bits"),
    )


def cell(findings: Findings, table: str, row: str, column: str) -> Cell:
    place = (table, row, column)
    return next(m for m in findings.measurements if (m.table, m.row, m.column) == place)


def rises(*cells: Cell) -> bool:
    """Whether each is greater than the one before, for every seed."""
    return all(
        low is not None and high is not None and low < high
        for before, after in pairwise(cells)
        for low, high in zip(before.values, after.values, strict=True)
    )


def claim_rise(findings: Findings, text: str, *cells: Cell) -> None:
    """Judge the claim that these measurements rise in this order."""
    findings.claim(
        text, rises(*cells), "; ".join(f"{measured.row}: {measured}" for measured in cells)
    )


def draw(
    findings: Findings,
    model: MixedTreeClassifier,
    file: Path,
    caption: str,
    path: int | None = None,
) -> None:
    """Save a model's merged tree, one of its paths, or its whole report."""
    render(model).save(file, path=path)
    findings.attach(file, caption)
