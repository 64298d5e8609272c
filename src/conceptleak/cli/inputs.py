"""The flags that say how to read files of predictions, shared by every command that reads them."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Group, Parameter

from conceptleak.data.errors import InputError
from conceptleak.data.text import printable

if TYPE_CHECKING:
    from conceptleak.data.concept_data import ConceptData

_Repeated = Annotated[list[str], Parameter(negative="", show_default=False)]


@Parameter(name="*", group=Group.create_ordered("Reading"))
@dataclass(frozen=True, kw_only=True)
class InputOptions:
    """How to read the files.

    Parameters
    ----------
    truth
        A second file that holds the true concepts, and often the labels.
    label
        The column, key or file of the task's classes.
    id
        The column or key that names each row. It joins the scores to --truth.
    group
        The column, key or file that ties rows together, such as a patient's id.
    where
        COLUMN=VALUE or COLUMN!=VALUE: read only these rows. May be repeated.
    scale
        auto, probability, logit or raw (margins, z-scores, similarities).
    unknown
        What to do where a true concept is blank, uncertain or graded.
    scores
        A pattern for the score columns, such as "*_hat", or the key of their array.
    concepts
        A pattern for the truth columns, such as "gold_*", or the key or file of their array.
    names
        Names for the columns of an array: a text file, a key, or a list with commas.
    extra
        Embeddings or side channels that the label head also reads: a pattern, key or file.
    ignore
        A column, pattern or concept to leave out. May be repeated.
    sheet
        The sheet of a workbook.
    encoding
        The encoding of a text file, such as cp1251.
    """

    truth: Path | None = None
    label: str | None = None
    id: str | None = None
    group: str | None = None
    where: _Repeated = field(default_factory=list)
    scale: str = "auto"
    unknown: Literal["drop", "absent", "present", "state"] | None = None
    scores: str | None = None
    concepts: str | None = None
    names: str | None = None
    extra: _Repeated = field(default_factory=list)
    ignore: _Repeated = field(default_factory=list)
    sheet: str | None = None
    encoding: str | None = None

    def paths(self, files: Sequence[Path] = ()) -> list[Path]:
        """Every file that will be read, so that no output overwrites one."""
        named = [self.truth, self.label, self.id, self.group, self.concepts, self.names]
        return [*files, *(Path(own) for own in [*named, *self.extra] if own)]


def read_input(
    files: Sequence[Path] | Path,
    options: InputOptions | None = None,
    *,
    need_labels: bool = True,
    names: Sequence[str] | None = None,
) -> ConceptData:
    """Read the files, and say on standard error what was understood.

    `names` are a fitted model's columns: those are read, in that order, and truth is optional.
    """
    from conceptleak.io.read import read

    data = read(files, **asdict(options or InputOptions()), columns=names)
    if need_labels and data.labels is None:
        raise InputError("No labels were found. Name their column with --label.")
    for line in data.source["summary"]:
        print(printable(line), file=sys.stderr)
    return data
