"""Mixed trees and audits of the encoders' scores, and how they enter the findings."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from conceptleak import ConceptLeakWarning, MixedTreeClassifier, audit
from conceptleak.data.types import Json
from conceptleak.experiments.context import Context, each
from conceptleak.experiments.findings import Table
from conceptleak.experiments.networks import Run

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


def fit_mixed(scores: Run, leaf_size: int, algorithm: str) -> MixedTreeClassifier:
    """MCBM-Seq, calibrated on the validation rows; or MCBM-Joint, which is never calibrated."""
    model = MixedTreeClassifier(min_samples_leaf=leaf_size, algorithm=algorithm, significance=None)
    if scores.is_joint:
        return model.set_params(calibration=None).fit(scores["train"])  # type: ignore[no-any-return]
    with allowing_constant_concepts():
        return model.fit(scores["train"], calibration_data=scores["validation"])


def audits(context: Context, encoders: Sequence[Run], paths_of: Json | None = None) -> list[Json]:
    """Each encoder's audit. `paths_of` are `fit_mixed`'s settings, to audit that tree's paths."""
    return context.map(_audit, [{"scores": scores} for scores in encoders], paths_of=paths_of)


def _audit(scores: Run, paths_of: Json | None) -> Json:
    model = None if paths_of is None else fit_mixed(scores, **paths_of)
    return audit(scores["test"], model=model, n_jobs=1).to_dict()


def measure_leakage(
    table: Table, row: str, models: Sequence[MixedTreeClassifier], audited: Sequence[Json]
) -> None:
    """The tree gain, and beside it the audit's leakage."""
    table.measure(row, TREE_GAIN, [model.tree_gain_ for model in models], unit="bits")
    table.measure(row, LEAKAGE, each(audited, "leakage", "bits"), unit="bits")
