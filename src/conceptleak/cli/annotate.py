"""conceptleak annotate"""

from __future__ import annotations

import csv
import shlex
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from conceptleak.cli.common import check_outputs, wrote
from conceptleak.cli.heads import HeadReads, head_file, head_flags, read_head_for
from conceptleak.cli.inputs import InputOptions, read_input
from conceptleak.data.errors import InputError, quoted
from conceptleak.data.text import counted, printable

_FEWEST_ROWS = 20


@dataclass(frozen=True, kw_only=True)
class SheetInputOptions(InputOptions):
    # In this command, --concepts is a count.
    concepts: Annotated[str | None, Parameter(name="--truth-columns", show=False)] = None


def annotate(
    *files: Path,
    out: Path,
    rows: int = 200,
    concepts: int = 10,
    head: str | None = None,
    head_reads: HeadReads | None = None,
    seed: int = 0,
    options: SheetInputOptions = SheetInputOptions(),
) -> None:
    """Write a sheet of rows and concepts to label, for a model without true concepts.

    Fill it in with a spreadsheet, in whole or in part, and give it to audit as --truth.

    Args:
        files: Concept scores and labels, of rows that the encoder was not trained on.
        out: The sheet to write: .csv or .tsv.
        rows: How many rows to label.
        concepts: How many concepts to label: those that the head uses most.
        head: A file with the weight and bias of the model's linear head. Without one, the
            concepts are those that a sparse head would use.
        head_reads: What the head takes: the scores as they are (the default), or their
            probabilities or logits.
        seed: The same seed gives the same sheet.
    """
    from conceptleak.auditing.settings import check_settings
    from conceptleak.auditing.sheet import choose_sheet, precision
    from conceptleak.io.options import ReadOptions
    from conceptleak.io.write import write_table

    if rows < _FEWEST_ROWS:
        raise InputError(f"--rows is {rows}. Fewer than {_FEWEST_ROWS} rows can show nothing.")
    if concepts < 1:
        raise InputError(f"--concepts is {concepts}. Give how many to label: 1 or more.")
    if out.suffix.lower() not in (".csv", ".tsv"):
        raise InputError(f"Cannot write a sheet as {out}. End the name in .csv or .tsv.")
    check_settings(None, seed, None, ("", "--seed", ""))
    check_outputs([out], [*options.paths(files), head_file(head)])

    data = read_input(files, options)
    sheet = choose_sheet(data, read_head_for(data, head, head_reads), rows, concepts, seed)
    columns = sheet.columns(data)
    _protect(out, list(columns)[: -len(sheet.concepts)])
    write_table(out, columns)
    wrote(out)

    user = "the head uses" if head else "a sparse head would use"
    # Other truth would be read in the sheet's place if it came first, or if --concepts named it.
    again = ["conceptleak", "audit", *map(str, files), *head_flags(head, head_reads)]
    again += [
        "--truth",
        str(out),
        *ReadOptions(**asdict(replace(options, concepts=None))).as_flags(),
    ]
    lines = [
        f"{counted(len(sheet.rows), 'row')}, drawn {sheet.how_drawn}.",
        f"{counted(len(sheet.concepts), 'concept')} that {user} most: "
        f"{quoted((concept.name for concept in sheet.concepts), most=10)}.",
        "",
        "Look at each case alone, not at its scores or its label. Write 1 where the concept is",
        "present and 0 where it is absent, and leave a cell blank if you cannot tell. Work from",
        "the top, and stop where you like.",
        *(
            f'For "{concept.name}", write one of {quoted(concept.levels, most=20)}.'
            for concept in sheet.concepts
            if concept.kind == "categorical"
        ),
        "",
        *precision(len(sheet.rows)).splitlines(),
        "",
        f"Then: {shlex.join(again)}",
    ]
    print("\n".join(map(printable, lines)))


def _protect(out: Path, keys: list[str]) -> None:
    """Refuse to replace anything but an empty sheet: a filled one is hours of someone's work."""
    if not out.is_file():
        return
    delimiter = "\t" if out.suffix.lower() == ".tsv" else ","
    lines = out.read_text(encoding="utf-8", errors="replace").splitlines()
    header, *cases = [*csv.reader(lines, delimiter=delimiter)] or [keys]
    if header[: len(keys)] != keys or any(any(case[len(keys) :]) for case in cases):
        raise InputError(f"{out} exists, and may hold annotations. Move it, or use another name.")
