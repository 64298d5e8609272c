"""The table of features beside the scores, and the proposals that are accepted from it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING

from cyclopts import Group, Parameter

from conceptleak.cli.common import Repeated, tell
from conceptleak.data.errors import InputError, quoted

if TYPE_CHECKING:
    from conceptleak.data.concept_data import ConceptData
    from conceptleak.data.types import Array


def read_feature_columns(
    path: Path, data: ConceptData, id_column: str | None, *, needs_ids: bool = False
) -> dict[str, Array]:
    """By name, a value for each row of `data`: numbers with NaN, dates, or text with None."""
    from conceptleak.io.tables.features import read_features_table

    columns, summary = read_features_table(path, data, id_column, needs_ids=needs_ids)
    tell(summary)
    return columns


def own_features(data: ConceptData) -> dict[str, Array]:
    """The metadata, as a table of features would give it."""
    from conceptleak.io.tables.features import as_feature

    return {name: as_feature(values) for name, values in data.metadata.items()}


def without(columns: Mapping[str, Array], skip: Sequence[str]) -> dict[str, Array]:
    """Less those that --skip names."""
    for pattern in skip:
        skipped = [name for name in columns if name == pattern or fnmatchcase(name, pattern)]
        if not skipped:
            raise InputError(f'--skip "{pattern}" matches none of the features {quoted(columns)}.')
        columns = {name: values for name, values in columns.items() if name not in skipped}
    return dict(columns)


def read_candidates(
    path: Path, data: ConceptData, id_column: str | None, skip: Sequence[str]
) -> dict[str, Array]:
    """The numeric features. A table that was trained on also holds the answers: those go."""
    import numpy as np

    from conceptleak.data.arrays import encode

    columns = without(read_feature_columns(path, data, id_column), skip)
    columns = {name: values for name, values in columns.items() if values.dtype.kind == "f"}
    assert data.labels is not None
    codes = encode(data.labels)[1] if data.labels.ndim == 1 else None
    known = [part.T for part in (data.scores, data.concepts) if part is not None]
    copies = {column.astype(np.float32).tobytes() for part in known for column in part}

    def is_answer(values: Array) -> bool:
        if values.astype(np.float32).tobytes() in copies:
            return True
        distinct, levels = np.unique(values, return_inverse=True)
        if codes is None or len(distinct) != codes.max() + 1:
            return False
        return len(np.unique(levels * len(distinct) + codes)) == len(distinct)

    answers = [name for name, values in columns.items() if is_answer(values)]
    if answers:
        tell(f"Left out, as the label, a true concept or a score: {quoted(answers)}.")
    if len(answers) == len(columns):
        raise InputError(f"{path} has no other numeric column. Name a table of the raw features.")
    return {name: values for name, values in columns.items() if name not in answers}


@Parameter(name="*", group=Group.create_ordered("New concepts"))
@dataclass(frozen=True, kw_only=True)
class AcceptOptions:
    """Which proposals become concepts.

    Attributes:
        accept: The JSON that conceptleak refine wrote. The model keeps the rules that you accept.
        proposal: N or N=NAME: the proposal to accept, by default the first, 0. May be repeated. A
            split on a score takes its true values from the column NAME of --features.
        features: The table that holds the feature which the rule reads. By default, the file of
            scores itself.
    """

    accept: Path | None = None
    proposal: Repeated = ()
    features: Path | None = None

    def added_to(self, data: ConceptData, file: Path, id_column: str | None) -> ConceptData:
        """`data` with the accepted concepts."""
        from conceptleak.loading import load
        from conceptleak.report.results import Refinement

        if self.accept is None:
            if self.proposal or self.features:
                raise InputError("--proposal and --features go with --accept REFINEMENT.json.")
            return data
        refinement = load(self.accept)
        if not isinstance(refinement, Refinement):
            raise InputError(f"{self.accept} is no refinement. Write one with refine --json.")
        columns = own_features(data) | read_feature_columns(self.features or file, data, id_column)
        for choice in self.proposal or ("0",):
            number, _, name = (part.strip() for part in choice.partition("="))
            if not number.isdecimal() or int(number) >= len(refinement.proposals):
                listed = quoted(range(len(refinement.proposals))) or "none"
                raise InputError(f'{self.accept} has no proposal "{number}". It has {listed}.')
            proposal = refinement.proposals[int(number)]
            if proposal.kind == "examples" and name not in columns:
                raise InputError(
                    f'"{proposal.name}" is a split on a score, so it has no true values yet.\n'
                    f"Label the rows in a column of --features, and give --proposal {number}=NAME."
                )
            truth = columns[name] if proposal.kind == "examples" else None
            data = proposal.accept(data, columns, name=name or None, truth=truth)
            tell(f"Accepted: {proposal.name}")
        return data
