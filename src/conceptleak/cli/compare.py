"""`conceptleak compare`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from conceptleak.cli.common import Force, JsonTarget, Repeated, json_file
from conceptleak.cli.inputs import HeadReads, InputOptions, read_head_for, read_input
from conceptleak.cli.results import Verbose, check_report, deliver
from conceptleak.data.errors import InputError
from conceptleak.io.outputs import check_outputs, has_columns


def compare(
    *files: Path,
    options: InputOptions = InputOptions(),
    name: Repeated = (),
    method: Repeated = (),
    head: Repeated = (),
    head_reads: HeadReads = None,
    baseline: str | None = None,
    columns: str | None = None,
    out: Path | None = None,
    json: JsonTarget = None,
    force: Force = False,
    verbose: Verbose = False,
    max_rows: int = 50_000,
    seed: int = 0,
    jobs: int = -1,
) -> None:
    """Test how models differ in performance and leakage, or set saved audits side by side.

    Args:
        files: One for each model: its scores and predictions on the same rows, which are matched
            by id. Audits saved by `audit --json` are set side by side, without tests.
        name: What to call a model; give it once for each, in order. By default, the files' names.
        method: The method that a model is a training seed of; give it once for each, in order.
        head: A file with a model's linear head; give it once for each, in order.
        baseline: The model or method to test each other against. By default, every pair.
        columns: The table's measures, with commas, such as auc,concept_accuracy,reliance.auc,bits.
        out: Write a report (.html, .md), a table (.tex, .csv), or a chart (.svg, .pdf, .png).
        json: Write the findings as JSON. With -, standard output holds the JSON alone.
        verbose: Print every difference, path and concept.
        max_rows: Past this many rows, probes and tests use a random sample.
        seed: The same seed gives the same result.
        jobs: How many cores to use; -1 is all of them.
    """
    from conceptleak.auditing.compare import Entry, check_names, compare_entries
    from conceptleak.auditing.settings import AuditSettings, check_settings
    from conceptleak.loading import load

    check_settings(max_rows, seed, jobs, ("--max-rows", "--seed", "--jobs"))
    names = list(name) or _names(files)
    check_names(names, len(files))
    for flag, values in {"--method": method, "--head": head}.items():
        if values and len(values) != len(files):
            raise InputError(
                f"There are {len(files)} files, and {len(values)} {flag}. Give one for each file."
            )
    check_report(out, tables=True)
    check_outputs(
        [out, json_file(json)],
        options.paths(*files, *head),
        kind="comparison",
        force=force,
        is_earlier_table=has_columns("method,baseline,measure,estimate,low,high,p_value,spread.*"),
    )

    entries = []
    for index, file in enumerate(files):
        source: Any
        its_head: Any = head[index] if head else None
        if _is_saved_result(file):
            source = load(file)
        else:
            source = read_input([file], options)
            its_head = read_head_for(source, its_head, head_reads)
        entries.append(Entry(names[index], (method or names)[index], source, its_head))
    found = compare_entries(entries, AuditSettings(seed, max_rows, jobs), baseline, columns)
    deliver(found, out, json, full=verbose)


def _is_saved_result(file: Path) -> bool:
    """A .json file may also hold predictions. Ours name their format."""
    try:
        with file.open("rb") as opened:
            return opened.read(1) == b"{" and b'"format_version"' in opened.read()
    except OSError:
        return file.suffix.lower() == ".json"


def _names(files: Sequence[Path]) -> list[str]:
    """The files' stems, else their folders, else their whole paths: the first that differ."""
    stems = [file.stem for file in files]
    folders = [file.resolve().parent.name for file in files]
    wholes = [str(file) for file in files]
    return next((names for names in (stems, folders) if len(set(names)) == len(files)), wholes)
