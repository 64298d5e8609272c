"""The flags that say how to read files of predictions, shared by every command that reads them."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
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
        A second file that holds the true concepts, and often the labels. May be repeated.
    label
        The column, key or file of the task's classes. FILE:KEY names a key of another file.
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

    truth: _Repeated = field(default_factory=list)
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
        """Every file that may be read, so that no output overwrites one."""
        from conceptleak.io.formats.opening import expand, split_reference

        named = [self.label, self.id, self.group, self.concepts, self.names, *self.extra]
        named += [re.split("!?=", own)[0] for own in [*self.where, self.id or ""]]
        references = [*expand([*files, *self.truth]), *filter(None, named)]
        return [Path(split_reference(reference)[0]) for reference in references]


def read_input(
    files: Sequence[Path] | Path,
    options: InputOptions | None = None,
    *,
    need_labels: bool = True,
    names: Sequence[str] | None = None,
) -> ConceptData:
    """Read the files, and say on standard error what was understood.

    `names` are a fitted model's columns: those are read, in that order, and truth is optional.
    The caller shows the result's `notices`.
    """
    data = read_quietly(files, options or InputOptions(), need_labels, names)
    _tell(data.source["summary"])
    return data


def read_joint(
    files: Sequence[Path] | Path, data: ConceptData, options: InputOptions | None = None
) -> ConceptData:
    """A second encoder's scores, for the rows and columns of `data`."""
    from conceptleak.io.predictions.second_encoder import align

    options = options or InputOptions()
    try:
        joint = read_quietly(files, options, False, data.names)
    except InputError:
        # The second file may hold nothing but ids and scores.
        bare = replace(options, truth=[], label=None, group=None, concepts=None, where=[], extra=[])
        joint = read_quietly(files, bare, False, data.names)
    joint, line = align(joint, data)
    _tell([line])
    return joint


def read_quietly(
    files: Sequence[Path] | Path,
    options: InputOptions,
    need_labels: bool,
    names: Sequence[str] | None,
) -> ConceptData:
    from conceptleak.io.options import ReadOptions
    from conceptleak.io.predictions.assembly import assemble

    paths = [files] if isinstance(files, str | Path) else files
    return assemble(paths, ReadOptions(**asdict(options), columns=names), need_labels=need_labels)


def _tell(lines: Sequence[str]) -> None:
    for line in lines:
        print(printable(line), file=sys.stderr)
