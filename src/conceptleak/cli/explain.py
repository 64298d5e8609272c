"""conceptleak explain"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path

from conceptleak.cli import common
from conceptleak.cli.common import Force, JsonTarget, Repeated
from conceptleak.cli.inputs import InputOptions, open_model
from conceptleak.cli.results import check_report, render
from conceptleak.cli.rows import PredictionOptions, needs_row_numbers
from conceptleak.data.errors import InputError, quoted
from conceptleak.data.text import printable
from conceptleak.io.outputs import check_outputs

_KINDS = ("model", "explanations")
_ROWS_ON_SCREEN = 20


def explain(
    model: Path,
    /,
    *files: Path,
    row: Repeated = (),
    row_number: Repeated = (),
    limit: int | None = None,
    out: Path | None = None,
    json: JsonTarget = None,
    images: Path | None = None,
    force: Force = False,
    source: PredictionOptions = PredictionOptions(),
    options: InputOptions = InputOptions(),
) -> None:
    """Show a mixed tree's rules, or the rules behind each prediction.

    Args:
        model: A saved mixed tree.
        files: Concept scores of the rows to explain. Without them, the whole model is shown.
        row: Explain only the row with this id (or position from 0, without ids). May be repeated.
        row_number: Explain only the row with this number in its file, from 1, as reports name
            examples without ids. May be repeated.
        limit: Explain at most this many rows. By default a terminal gets 20, and a file or pipe
            all.
        out: Write the model's report: .html, .md, or a drawing of the tree. Labelled rows add each
            leaky path's scores and examples to it.
        json: Write the model's description, or the rows' explanations, as JSON; - prints it alone.
        images: A folder of the rows' images, to show the examples in the page.
    """
    from conceptleak.data.arrays import plain
    from conceptleak.mixed.classifier import description_of

    check_report(out, images)
    if limit is not None and limit < 1:
        raise InputError(f"--limit is {limit}. Give a number of rows, 1 or more.")
    if not files and (row or row_number or images or source != PredictionOptions()):
        raise InputError("There are no rows to explain. Name their file after the model.")
    inputs = options.paths(model, *files, *source.paths())
    check_outputs([out, common.json_file(json)], inputs, kind=_KINDS, force=force)
    fitted = open_model(model)
    data, corrections = source.read(files, options, fitted) if files else (None, None)
    if out is not None:
        labelled = None if data is None or data.labels is None else data
        render(fitted, data=labelled, images=images).save(out)
        common.wrote(out)
    if data is None:
        common.emit_json(json, description_of(fitted).to_dict())
        if json != common.STANDARD_OUTPUT:
            render(fitted).print(full=out is None)
        return

    ids = list(range(len(data))) if data.ids is None else [plain(row_id) for row_id in data.ids]
    numbers = (
        list(range(1, len(data) + 1)) if data.row_numbers is None else data.row_numbers.tolist()
    )
    wanted = [*_find(row, ids), *_find(row_number, numbers)]
    if limit is None and json is None and not wanted and sys.stdout.isatty():
        limit = _ROWS_ON_SCREEN
    wanted = wanted or list(range(len(data)))
    rows = wanted[:limit]
    if corrections is not None:
        corrections = {
            name: given if isinstance(given, str) else given[rows]
            for name, given in corrections.items()
        }
    explanations = fitted.explain(data.take(rows), corrections)
    if json is None:
        shows_numbers = bool(row_number) or needs_row_numbers(data)
        for position, explanation in zip(rows, explanations, strict=True):
            name = f"row {position}" if data.ids is None else printable(ids[position])
            name += f" (row number {numbers[position]})" if shows_numbers else ""
            print(f"{name}: {explanation}\n")
    described = [
        {"id": ids[at], "row_number": numbers[at], **why.to_dict()}
        for at, why in zip(rows, explanations, strict=True)
    ]
    common.emit_json(json, {"format_version": 1, "kind": "explanations", "rows": described})
    if len(rows) < len(wanted):
        print(f"{len(wanted) - len(rows):,} more rows: see --limit and --row.", file=sys.stderr)


def _find(wanted: tuple[str, ...], ids: Sequence[object]) -> list[int]:
    position = {str(row_id): index for index, row_id in enumerate(ids)}
    if unknown := [name for name in wanted if name not in position]:
        raise InputError(f"There is no row {quoted(unknown)}. The rows are {quoted(ids, most=3)}.")
    return [position[name] for name in wanted]
