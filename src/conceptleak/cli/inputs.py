"""The flags that say how to read files of predictions, shared by every command that reads them."""

# Annotations are evaluated here, since a subclass in another module could not resolve them.
import re
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter

from conceptleak.data.text import printable

if TYPE_CHECKING:
    from conceptleak.data.concept_data import ConceptData
    from conceptleak.io.options import ReadOptions

_Repeated = Annotated[list[str], Parameter(negative="", show_default=False)]
_USUAL = Group.create_ordered("Reading")
_UNUSUAL = Parameter(group=Group.create_ordered("Reading other layouts"))
_Rare = Annotated[str | None, _UNUSUAL]
_RareRepeated = Annotated[_Repeated, _UNUSUAL]


@Parameter(name="*", group=_USUAL)
@dataclass(frozen=True, kw_only=True)
class InputOptions:
    """How to read the files.

    Attributes:
        truth: A file of true concepts, and often the labels: for all rows, some rows, or each
            class. Repeat it for more rows, more concepts or more annotators.
        label: The column, key or file of the task's labels. FILE:KEY names a key of another file.
            A pattern or a list with commas names several targets.
        id: The column that names each row, and joins the files. OURS=THEIRS if its names differ.
        group: What ties rows together, such as a patient's id. "image={*}_*" takes the part of a
            column that is in braces.
        where: COLUMN=VALUE or COLUMN!=VALUE: read only these rows. May be repeated.
        ignore: A column, pattern or concept to leave out. May be repeated.
        metadata: A table of more candidates for what leaks, such as the site or the scanner.
        exact_truth: The true concepts were computed, or measured without error.
        rechecked: A sheet from annotate --disputed, filled in wholly or in part.
        scores: The scores' columns, as a pattern such as "*_hat" or a list; or their array's key.
        concepts: The true concepts' columns, such as "gold_*"; or their array's key or file.
        predictions: The model's own outputs for the label: a column, key, pattern or file.
        classes: The order of the model's classes, with commas, if it is not the sorted one.
        names: Names for the columns of an array: a text file, a key, or a list with commas.
        extra: Embeddings or side channels that the label head also reads: a pattern, key or file.
        given: More to condition on, such as a site or the measurement behind a concept.
        scale: auto, probability, logit or raw (margins, z-scores, similarities).
        cutoff: The score above which a concept reads as present, if that is not 0 or 0.5.
        unknown: What to do where a true concept is blank or uncertain. By default, hide it.
        mask: What is 0 where the truth is unknown: a key, pattern or file, or "certainty>=3".
        levels: What to read true values as, such as "spots:few=present,many=present" or 9=unknown.
        label_kind: What the labels are, where their values mislead.
        concept_kinds: KIND or NAME=KIND: binary, categorical, ordinal or continuous.
        image_column: The column of image paths, if their suffixes do not show it.
        sheet: The sheet of a workbook.
        encoding: The encoding of text that is not UTF-8, such as cp1252.
    """

    truth: _Repeated = field(default_factory=list)
    label: str | None = None
    id: str | None = None
    group: str | None = None
    where: _Repeated = field(default_factory=list)
    ignore: _Repeated = field(default_factory=list)
    metadata: _Repeated = field(default_factory=list)
    exact_truth: Annotated[bool, Parameter(negative="", show_default=False)] = False
    rechecked: _Repeated = field(default_factory=list)
    scores: _Rare = None
    concepts: _Rare = None
    predictions: _Rare = None
    classes: _Rare = None
    names: _Rare = None
    extra: _RareRepeated = field(default_factory=list)
    given: _RareRepeated = field(default_factory=list)
    scale: Annotated[str, _UNUSUAL] = "auto"
    cutoff: Annotated[float | None, _UNUSUAL] = None
    unknown: Annotated[Literal["hide", "drop", "absent", "present", "state"] | None, _UNUSUAL] = (
        None
    )
    mask: _Rare = None
    levels: _RareRepeated = field(default_factory=list)
    label_kind: Annotated[Literal["auto", "classes", "numeric", "multi_label"], _UNUSUAL] = "auto"
    concept_kinds: _RareRepeated = field(default_factory=list)
    image_column: _Rare = None
    sheet: _Rare = None
    encoding: _Rare = None

    def for_other_rows(self) -> "InputOptions":
        """Without a label, id or concepts in a file of their own, which fit these rows alone."""
        from conceptleak.io.formats.opener import names_a_file

        def kept(reference: str | None) -> str | None:
            return None if names_a_file((reference or "").partition("=")[0]) else reference

        return replace(self, label=kept(self.label), id=kept(self.id), concepts=kept(self.concepts))

    def paths(self, files: Sequence[Path] = ()) -> list[Path]:
        """Every file that may be read, so that no output overwrites one."""
        from conceptleak.io.formats.opener import expand, split_reference

        named = [self.label, self.id, self.group, self.concepts, self.names, *self.extra]
        named += [self.predictions, *self.given, self.mask, re.split("[<>=]", self.mask or "")[0]]
        named += [re.split("!?=", condition)[0] for condition in [*self.where, self.id or ""]]
        references = [
            *expand([*files, *self.truth, *self.metadata, *self.rechecked]),
            *filter(None, named),
        ]
        return [Path(split_reference(reference)[0]) for reference in references]


def read_input(
    files: Sequence[Path],
    options: InputOptions,
    *,
    need_labels: bool = True,
    with_joint: bool = False,
    **for_model: Any,
) -> "ConceptData":
    """Read the files, and say on standard error what was understood.

    `with_joint` adds a second encoder's `joint:NAME` columns. `for_model` has the fields of
    `ReadOptions` that describe a fitted model. The caller shows the `notices`.
    """
    from conceptleak.io.predictions.reader import read_files

    reading = _for_reader(options, **for_model)
    data = read_files(files, reading, need_labels=need_labels, with_joint=with_joint)
    _tell(data.source["summary"])
    return data


def read_joint(files: Sequence[Path], data: "ConceptData", options: InputOptions) -> "ConceptData":
    """A second encoder's scores, for the rows and columns of `data`."""
    from conceptleak.io.predictions.companions import read_second_encoder

    joint, line = read_second_encoder(files, _for_reader(options), data)
    _tell([line])
    return joint


def read_training(path: Path, options: InputOptions) -> "ConceptData":
    """Other rows in the layout that `options` describe, for an audit's probes to learn from."""
    from conceptleak.io.predictions.companions import read_training_rows

    data = read_training_rows(path, _for_reader(options))
    _tell(data.source["summary"])
    return data


def _for_reader(options: InputOptions, **more: Any) -> "ReadOptions":
    from conceptleak.io.options import ReadOptions

    return ReadOptions(**asdict(options), **more)


def _tell(lines: Sequence[str]) -> None:
    for line in lines:
        print(printable(line), file=sys.stderr)
