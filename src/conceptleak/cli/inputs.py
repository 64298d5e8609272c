"""The flags that say how to read files of predictions, shared by every command that reads them."""

# Annotations are evaluated here, since a subclass in another module could not resolve them.
import re
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Group, Parameter

from conceptleak.data.text import printable

if TYPE_CHECKING:
    from conceptleak.data.concept_data import ConceptData
    from conceptleak.io.options import ReadOptions

_Repeated = Annotated[list[str], Parameter(negative="", show_default=False)]


@Parameter(name="*", group=Group.create_ordered("Reading"))
@dataclass(frozen=True, kw_only=True)
class InputOptions:
    """How to read the files.

    Attributes:
        truth: A file that holds true concepts, and often the labels: for all rows, some rows, or
            each class. May be repeated.
        label: The column, key or file of the task's labels. FILE:KEY names a key of another file.
            A pattern or a list with commas names several targets.
        id: The column or key that names each row. It joins the scores to --truth.
        group: The column, key or file that ties rows together, such as a patient's id.
            COLUMN=PATTERN takes the part of a column that is in braces, as in "image={*}_*".
        where: COLUMN=VALUE or COLUMN!=VALUE: read only these rows. May be repeated.
        scale: auto, probability, logit or raw (margins, z-scores, similarities).
        unknown: What to do where a true concept is blank or uncertain. By default, hide it.
        scores: A pattern for the score columns, such as "*_hat", or the key of their array.
        concepts: A pattern for the truth columns, such as "gold_*", or the key or file of their
            array.
        names: Names for the columns of an array: a text file, a key, or a list with commas.
        extra: Embeddings or side channels that the label head also reads: a pattern, key or file.
        ignore: A column, pattern or concept to leave out. May be repeated.
        sheet: The sheet of a workbook.
        encoding: The encoding of a text file, such as cp1251.
        predictions: The model's own outputs for the label: a column, key, pattern or file.
        given: More to condition on, such as a site or the measurement behind a concept: a column,
            key, pattern or file. May be repeated.
        mask: What is 0 where the truth is unknown: a key, pattern or file. A rule such as
            "certainty>=3" says which cells are known.
        levels: What to read true values as, such as "spots:few=present,many=present" or 9=unknown.
        label_kind: What the labels are, where their values mislead.
        concept_kinds: KIND or NAME=KIND: binary, categorical, ordinal or continuous.
        image_column: The column of image paths, if their suffixes do not show it.
        cutoff: The score above which a concept reads as present, if that is not 0 or 0.5.
        metadata: A table of more candidates for what leaks, such as the site or the scanner.
        exact_truth: The true concepts were computed, or measured without error.
    """

    truth: _Repeated = field(default_factory=list)
    label: str | None = None
    id: str | None = None
    group: str | None = None
    where: _Repeated = field(default_factory=list)
    scale: str = "auto"
    unknown: Literal["hide", "drop", "absent", "present", "state"] | None = None
    scores: str | None = None
    concepts: str | None = None
    names: str | None = None
    extra: _Repeated = field(default_factory=list)
    ignore: _Repeated = field(default_factory=list)
    sheet: str | None = None
    encoding: str | None = None
    predictions: str | None = None
    given: _Repeated = field(default_factory=list)
    mask: str | None = None
    levels: _Repeated = field(default_factory=list)
    label_kind: Literal["auto", "classes", "numeric", "multi_label"] = "auto"
    concept_kinds: _Repeated = field(default_factory=list)
    image_column: str | None = None
    cutoff: float | None = None
    metadata: _Repeated = field(default_factory=list)
    exact_truth: Annotated[bool, Parameter(negative="", show_default=False)] = False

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
        references = [*expand([*files, *self.truth, *self.metadata]), *filter(None, named)]
        return [Path(split_reference(reference)[0]) for reference in references]


def read_input(
    files: Sequence[Path] | Path,
    options: InputOptions | None = None,
    *,
    need_labels: bool = True,
    names: Sequence[str] | None = None,
    with_joint: bool = False,
) -> "ConceptData":
    """Read the files, and say on standard error what was understood.

    `names` are a fitted model's columns: those are read, in that order, and truth is optional.
    `with_joint` adds a second encoder's `joint:NAME` columns. The caller shows the `notices`.
    """
    from conceptleak.io.predictions.reader import read_files

    data = read_files(
        _listed(files), _for_reader(options, names), need_labels=need_labels, with_joint=with_joint
    )
    _tell(data.source["summary"])
    return data


def read_joint(
    files: Sequence[Path] | Path, data: "ConceptData", options: InputOptions | None = None
) -> "ConceptData":
    """A second encoder's scores, for the rows and columns of `data`."""
    from conceptleak.io.predictions.second_encoder import read_second_encoder

    joint, line = read_second_encoder(_listed(files), _for_reader(options), data)
    _tell([line])
    return joint


def read_training(path: Path, options: InputOptions) -> "ConceptData":
    """Other rows in the layout that `options` describe, for an audit's probes to learn from."""
    from conceptleak.io.predictions.training_rows import read_training_rows

    data = read_training_rows(path, _for_reader(options))
    _tell(data.source["summary"])
    return data


def _listed(files: Sequence[Path] | Path) -> Sequence[Path]:
    return [files] if isinstance(files, str | Path) else files


def _for_reader(options: InputOptions | None, names: Sequence[str] | None = None) -> "ReadOptions":
    from conceptleak.io.options import ReadOptions

    return ReadOptions(**asdict(options or InputOptions()), columns=names)


def _tell(lines: Sequence[str]) -> None:
    for line in lines:
        print(printable(line), file=sys.stderr)
