"""conceptleak annotate"""

from __future__ import annotations

import csv
import textwrap
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from conceptleak.cli.common import Switch, as_flags, wrote
from conceptleak.cli.inputs import HeadReads, InputOptions, read_head_for, read_input
from conceptleak.data.commands import command
from conceptleak.data.errors import InputError, quoted
from conceptleak.data.text import counted, printable
from conceptleak.io.outputs import check_outputs

if TYPE_CHECKING:
    from conceptleak.auditing.sheet import Sheet
    from conceptleak.data.concept_data import ConceptData
    from conceptleak.data.types import Array, Ints

_CONCEPTS_HELP = (
    "How many concepts to label: by default the 10 that the head uses most, or with --disputed "
    "all. Anything but a number names the truth columns, as for audit."
)


@dataclass(frozen=True, kw_only=True)
class SheetInputOptions(InputOptions):
    concepts: Annotated[str | None, Parameter(help=_CONCEPTS_HELP)] = None


def annotate(
    *files: Path,
    out: Path,
    disputed: Switch = False,
    rows: int | None = None,
    head: str | None = None,
    head_reads: HeadReads = None,
    seed: int = 0,
    force: Switch = False,
    options: SheetInputOptions = SheetInputOptions(),
) -> None:
    """Write a blind sheet of rows and concepts to label, or to label again.

    Fill it in with a spreadsheet, in whole or in part. Give it to audit as --truth, or as
    --rechecked if it is of disputed rows.

    Args:
        files: Concept scores and labels, of rows that the encoder was not trained on.
        out: The sheet to write: .csv or .tsv.
        disputed: Take the rows in which score and annotation differ, or annotators do.
        rows: How many rows, drawn at random: by default 200, or all the disputed ones.
        head: A file with the weight and bias of the model's linear head. Without one, the
            concepts are those that a sparse head would use.
        seed: The same seed gives the same sheet.
        force: Replace the file even if it holds annotations.
    """
    from conceptleak.auditing.settings import check_settings
    from conceptleak.auditing.sheet import choose_sheet
    from conceptleak.io.write import write_table

    n_concepts = None
    if options.concepts and options.concepts.removeprefix("-").isdecimal():
        n_concepts, options = int(options.concepts), replace(options, concepts=None)
    if out.suffix.lower() not in (".csv", ".tsv"):
        raise InputError(f"Cannot write a sheet as {out}. End the name in .csv or .tsv.")
    check_settings(None, seed, None, ("", "--seed", ""))
    check_outputs([out], options.paths(*files, head), kind=(), force=True)

    data = read_input(files, options)
    its_head = read_head_for(data, head, head_reads)
    sheet = choose_sheet(data, its_head, rows, n_concepts, seed, disputed=disputed)
    keys = _keys(data, sheet.rows)
    if not force:
        _protect(out, list(keys))
    write_table(out, keys | {one.name: [None] * len(sheet.rows) for one in sheet.concepts})
    wrote(out)

    # Other truth would be read in a first sheet's place if it came first, or --concepts named it.
    flags = (options if disputed else replace(options, concepts=None)).as_flags()
    flags = [*flags, "--rechecked", str(out)] if disputed else ["--truth", str(out), *flags]
    which = (
        "to look at again" if disputed else f"that {'the' if head else 'a sparse'} head uses most"
    )
    for paragraph in _instructions(sheet, which):
        print(textwrap.fill(printable(paragraph), 100), end="\n\n")
    print("Then:", command("audit", *files, *as_flags(head=head, head_reads=head_reads), *flags))


def _keys(data: ConceptData, rows: Ints) -> dict[str, Array]:
    """The columns that name each row."""
    import numpy as np

    if data.row_keys is data.ids:
        name = str(data.source.get("id") or "id")
        columns = {
            "id" if name.startswith("Unnamed") or name == "ids" else name: data.row_keys[rows]
        }
    else:
        columns = {"row": rows + 1 if data.row_numbers is None else data.row_numbers[rows]}
    if data.image_paths is not None and not np.array_equal(data.image_paths, data.row_keys):
        columns["image"] = data.image_paths[rows]
    return columns


def _instructions(sheet: Sheet, which: str) -> list[str]:
    names = quoted((concept.name for concept in sheet.concepts), most=10)
    how = ["Look at each case alone: not at its scores, its label or an earlier answer."]
    if any(concept.is_binary for concept in sheet.concepts):
        how.append("Write 1 where a concept is present, and 0 where it is absent.")
    how += [
        f'For "{concept.name}", write one of {quoted(concept.levels, most=20)}.'
        for concept in sheet.concepts
        if concept.kind in ("categorical", "ordinal")
    ]
    how.append("Leave a cell blank if you cannot tell. Work from the top, and stop where you like.")
    return [
        f"{sheet.how_drawn} {sheet.worth}",
        f"{counted(len(sheet.concepts), 'concept')} {which}: {names}.",
        " ".join(how),
    ]


def _protect(out: Path, keys: list[str]) -> None:
    """Refuse to replace anything but an empty sheet: a filled one is hours of someone's work."""
    if not out.is_file():
        return
    delimiter = "\t" if out.suffix.lower() == ".tsv" else ","
    lines = out.read_text(encoding="utf-8", errors="replace").splitlines()
    header, *cases = [*csv.reader(lines, delimiter=delimiter)] or [[*keys, ""]]
    is_sheet = header[: len(keys)] == keys and len(header) > len(keys)
    if not is_sheet or any(any(case[len(keys) :]) for case in cases):
        raise InputError(
            f"{out} exists, and may hold annotations.\nUse another name, or add --force."
        )
