"""The flags that say how to read predictions and heads, shared by every command that reads them."""

# Annotations are evaluated here, since a subclass in another module could not resolve them.
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter

from conceptleak.cli.common import tell
from conceptleak.data.errors import InputError
from conceptleak.io.atomic import PathLike
from conceptleak.io.options import ReadOptions

if TYPE_CHECKING:
    from conceptleak.data.concept_data import ConceptData
    from conceptleak.data.head import LinearHead
    from conceptleak.mixed.classifier import MixedTreeClassifier

HeadReads = Annotated[
    Literal["scores", "probabilities", "logits"] | None,
    Parameter(help="What the head takes: by default, the scores as they are."),
]
_USUAL, _NO_FLAG = Parameter(group=Group.create_ordered("Reading")), Parameter(parse=False)


@Parameter(
    name="*", group=Group.create_ordered("Reading other layouts"), negative="", show_default=False
)
@dataclass(frozen=True, kw_only=True)
class InputOptions(ReadOptions):
    """How to read the files.

    Attributes:
        truth: A file of true concepts, and often the labels: for all rows, some rows, or each
            class. Repeat it for more rows, more concepts or more annotators.
        label: The column, key or file of the task's labels. FILE:KEY names a key of another file.
            A pattern or a list with commas names several targets.
        id: The column that names each row, and joins the files. OURS=THEIRS if its names differ.
        group: What ties rows together, such as a patient's id. `"image={*}_*"` takes the part of
            a column that is in braces.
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
        scale: auto (the default), probability, logit or raw (margins, z-scores, similarities).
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

    truth: Annotated[Sequence[str], _USUAL] = ()
    label: Annotated[str | None, _USUAL] = None
    id: Annotated[str | None, _USUAL] = None
    group: Annotated[str | None, _USUAL] = None
    where: Annotated[Sequence[str], _USUAL] = ()
    ignore: Annotated[Sequence[str], _USUAL] = ()
    metadata: Annotated[Sequence[str], _USUAL] = ()
    exact_truth: Annotated[bool, _USUAL] = False
    rechecked: Annotated[Sequence[str], _USUAL] = ()
    names: str | None = None
    label_kind: Literal["auto", "classes", "numeric", "multi_label"] = "auto"
    columns: Annotated[Sequence[str] | None, _NO_FLAG] = None
    model_classes: Annotated[Sequence[Any], _NO_FLAG] = ()
    optional: Annotated[Sequence[str], _NO_FLAG] = ()

    def paths(self, *others: PathLike | None) -> list[str]:
        """Every file that these options or `others` name, so that no output overwrites one."""
        from conceptleak.io.formats.opener import expand, split_reference

        named = [self.label, self.id, self.group, self.concepts, self.names, *self.extra]
        named += [self.predictions, *self.given, self.mask, re.split("[<>=]", self.mask or "")[0]]
        named += [re.split("!?=", condition)[0] for condition in [*self.where, self.id or ""]]
        files = expand([*filter(None, others), *self.truth, *self.metadata, *self.rechecked])
        return [split_reference(reference)[0] for reference in [*files, *filter(None, named)]]


def read_input(
    files: Sequence[Path], options: ReadOptions, need_labels: bool = True, with_joint: bool = False
) -> "ConceptData":
    """As `read_files`, and say what was understood. The caller shows the `notices`."""
    from conceptleak.io.predictions.reader import read_files

    data = read_files(files, options, need_labels=need_labels, with_joint=with_joint)
    tell(*data.source["summary"])
    return data


def read_head_for(
    data: "ConceptData", reference: str | None, reads: HeadReads
) -> "LinearHead | None":
    """Read --head, and say what was understood of it."""
    if reference is None:
        if reads is not None:
            raise InputError("--head-reads describes a head. Name its file with --head.")
        return None
    from conceptleak.data.schema import UNKNOWN_SUFFIX
    from conceptleak.io.heads import read_head

    names = [name for name in data.names if not name.endswith(UNKNOWN_SUFFIX)]
    n_extra = sum(values.shape[1] for values in data.extra.values())
    head, summary = read_head(reference, names, n_extra, reads=reads)
    tell(summary)
    return head


def open_model(file: Path) -> "MixedTreeClassifier":
    from conceptleak.loading import load_model
    from conceptleak.mixed.classifier import kept_in

    return kept_in(load_model(file), file)
