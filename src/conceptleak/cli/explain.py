"""conceptleak explain"""

from __future__ import annotations

import sys
from pathlib import Path

from conceptleak.cli import common
from conceptleak.cli.common import JsonTarget, Repeated
from conceptleak.cli.inputs import InputOptions
from conceptleak.cli.rows import PredictionOptions
from conceptleak.data.errors import InputError, quoted
from conceptleak.data.text import printable

_ROWS_ON_SCREEN = 20


def explain(
    model: Path,
    /,
    *files: Path,
    row: Repeated = (),
    limit: int | None = None,
    out: Path | None = None,
    json: JsonTarget = None,
    source: PredictionOptions = PredictionOptions(),
    options: InputOptions = InputOptions(),
) -> None:
    """Show a mixed tree's rules, or the rules behind each prediction.

    Args:
        model: A saved mixed tree.
        files: Concept scores of the rows to explain. Without them, the whole model is shown.
        row: Explain only the row with this id (or position from 0, without ids). May be repeated.
        limit: Explain at most this many rows. By default a terminal gets 20, and a file or pipe
            all.
        out: Write the model's report: .html, .md, or a drawing of the tree. Labelled rows add each
            leaky path's scores and examples to it.
        json: Write the model's description, or the rows' explanations, as JSON; - prints it alone.
    """
    from conceptleak.data.arrays import plain
    from conceptleak.loading import load_model
    from conceptleak.report.rendering import check_format, render

    if out is not None:
        check_format(out)
    if limit is not None and limit < 1:
        raise InputError(f"--limit is {limit}. Give a number of rows, 1 or more.")
    if not files and (row or source != PredictionOptions()):
        raise InputError("There are no rows to explain. Name their file after the model.")
    inputs = [model, *options.paths(files), *source.paths()]
    common.check_outputs([out, common.json_file(json)], inputs)
    fitted = load_model(model)
    data, corrections = source.read(files, options, fitted) if files else (None, None)
    if out is not None:
        labelled = None if data is None or data.labels is None else data
        render(fitted, data=labelled).save(out)
        common.wrote(out)
    if data is None:
        if json != common.STANDARD_OUTPUT:
            render(fitted).print(full=out is None)
        common.emit_json(json, {"format_version": 1, **fitted.describe()})
        return

    ids = list(range(len(data))) if data.ids is None else [plain(row_id) for row_id in data.ids]
    if limit is None and json is None and not row and sys.stdout.isatty():
        limit = _ROWS_ON_SCREEN
    wanted = _find(row, ids) if row else list(range(len(data)))
    rows = wanted[:limit]
    if corrections is not None:
        corrections = {
            name: given if isinstance(given, str) else given[rows]
            for name, given in corrections.items()
        }
    explanations = fitted.explain(data.take(rows), corrections)
    if json is None:
        for position, explanation in zip(rows, explanations, strict=True):
            print(
                f"{'row ' if data.ids is None else ''}{printable(ids[position])}: {explanation}\n"
            )
    described = [
        {"id": ids[at], **why.to_dict()} for at, why in zip(rows, explanations, strict=True)
    ]
    common.emit_json(json, {"format_version": 1, "kind": "explanations", "rows": described})
    if len(rows) < len(wanted):
        print(f"{len(wanted) - len(rows):,} more rows: see --limit and --row.", file=sys.stderr)


def _find(wanted: tuple[str, ...], ids: list[object]) -> list[int]:
    position = {str(row_id): index for index, row_id in enumerate(ids)}
    if unknown := [name for name in wanted if name not in position]:
        raise InputError(f"There is no row {quoted(unknown)}. The rows are {quoted(ids, most=3)}.")
    return [position[name] for name in wanted]
