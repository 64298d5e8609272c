"""Several models compared: side by side, and by paired tests where their rows are at hand."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from conceptleak.auditing.audit import audit_with_estimates
from conceptleak.auditing.differences import compared_figures, differences
from conceptleak.auditing.settings import DEFAULT_MAX_ROWS, AuditSettings, check_settings, seed_of
from conceptleak.auditing.side_by_side import are_of_other_rows, side_by_side
from conceptleak.auditing.ties import with_copies_grouped
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import InputError, quoted
from conceptleak.data.progress import track
from conceptleak.data.rows import group_codes
from conceptleak.data.types import Array, Ints
from conceptleak.reliance.running import with_head
from conceptleak.report.differences import MEASURES
from conceptleak.report.results import AuditResult, Comparison
from conceptleak.stats.strata import Strata

_UNTESTED = "so no difference was tested."
_OTHER_CONCEPTS = (
    "The models have different concepts. Each is measured against its own, so less leakage may "
    "only mean that more is named."
)
_OTHER_ROWS = (
    "The audits were made on different rows, labels or annotations. A difference may come from "
    "the data, not from the models."
)


@dataclass(frozen=True, eq=False)
class Entry:
    """One model: its audit or its rows. Entries with one `method` are seeds of one recipe."""

    name: str
    method: str
    source: Any
    head: Any = None


def compare(
    results: Iterable[Any] | Mapping[str, Any],
    names: Sequence[str] | None = None,
    *,
    heads: Mapping[str, Any] | None = None,
    baseline: str | None = None,
    columns: Sequence[str] | None = None,
    exact_truth: bool = False,
    max_rows: int | None = DEFAULT_MAX_ROWS,
    random_state: int | None = 0,
    n_jobs: int | None = -1,
) -> Comparison:
    """Test how models differ in performance, reliance, bits and named share.

    Args:
        results: for each model its `ConceptData`, which is audited so that the differences can be
            tested; or its audit, which is only set beside the others. A list in place of one
            holds several training seeds of one method.
        names: one for each; by default, a mapping's keys.
        heads: by name, the head of a model whose data has no predictions; or a list, for seeds.
        baseline: the name of the model to test each other against. By default, every pair.
        columns: the measures of the table, such as `auc`, `reliance.auc` or `bits`.
        exact_truth: as for `audit`, like the next three.

    Examples:
        >>> import conceptleak as cl
        >>> models = {name: cl.datasets.make_world(f"{name}-5").data for name in ("null", "on")}
        >>> found = cl.compare(models, baseline="null", columns=["concept_accuracy", "bits"])
        >>> [one.p_value < 0.05 for one in found.differences if one.measure == "bits"]
        [True]
    """
    check_settings(max_rows, random_state, n_jobs)
    if not isinstance(results, Iterable) or isinstance(results, str):
        raise InputError("Pass the audits or data to compare as a list, or as a dict by name.")
    given = list(results.values() if isinstance(results, Mapping) else results)
    if names is None:
        numbered = [f"audit {number}" for number in range(1, len(given) + 1)]
        names = list(results) if isinstance(results, Mapping) else numbered
    names = [str(name) for name in names]
    check_names(names, len(given))
    if not isinstance(heads := heads or {}, Mapping) or set(map(str, heads)) - set(names):
        raise InputError(f"Pass heads as a dict by the models' names: {quoted(names)}.")

    entries, heads = [], {str(name): head for name, head in heads.items()}
    for name, thing in zip(names, given, strict=True):
        if not isinstance(thing, list | tuple):
            entries.append(Entry(name, name, thing, heads.get(name)))
            continue
        of_seeds = heads.get(name, [None] * len(thing))
        if not (thing and isinstance(of_seeds, list | tuple) and len(of_seeds) == len(thing)):
            raise InputError(f'Give "{name}" at least one seed, and no head or one for each seed.')
        for number, (source, head) in enumerate(zip(thing, of_seeds, strict=True), start=1):
            entries.append(Entry(f"{name} ({number})" if thing[1:] else name, name, source, head))
    if exact_truth:
        entries = [
            replace(entry, source=replace(entry.source, exact_truth=True))
            if isinstance(entry.source, ConceptData)
            else entry
            for entry in entries
        ]
    settings = AuditSettings(seed_of(random_state), max_rows, n_jobs)
    return compare_entries(entries, settings, baseline, columns)


def check_names(names: Sequence[str], count: int) -> None:
    if len(names) != count or len(set(names)) != count:
        raise InputError(
            f"There are {count} audits, named {quoted(names)}. Give each a name of its own."
        )


def _check_choices(methods: Sequence[str], baseline: str | None, columns: Sequence[str]) -> None:
    if baseline is not None and baseline not in methods:
        raise InputError(f'The baseline "{baseline}" is none of {quoted(methods, most=12)}.')
    if unknown := [column for column in columns if column not in MEASURES]:
        raise InputError(f"There is no column {quoted(unknown)}. Use {', '.join(MEASURES)}.")


def compare_entries(
    entries: Sequence[Entry],
    settings: AuditSettings,
    baseline: str | None = None,
    columns: Sequence[str] | None = None,
) -> Comparison:
    if len(entries) < 2:
        raise InputError(f"A comparison needs at least two audits; it got {len(entries)}.")
    check_names([entry.name for entry in entries], len(entries))
    baseline = None if baseline is None else str(baseline)
    columns = columns.replace(",", " ").split() if isinstance(columns, str) else columns
    columns = [] if columns is None else list(dict.fromkeys(columns))
    _check_choices(list(dict.fromkeys(entry.method for entry in entries)), baseline, columns)
    sources = {entry.name: _checked(entry) for entry in entries}
    tables = {name: one for name, one in sources.items() if isinstance(one, ConceptData)}
    are_paired = False
    notes: list[str] = []
    if len(tables) == len(sources):
        are_paired, tables, notes = _on_the_same_rows(tables)
    elif tables:
        notes = [f"A saved audit no longer has its rows, {_UNTESTED}"]

    audits, figures, methods = {}, [], defaultdict(list)
    for position, entry in enumerate(track(entries, "Auditing models")):
        methods[entry.method].append(position)
        if isinstance(saved := sources[entry.name], AuditResult):
            audits[entry.name] = saved
            continue
        try:
            audit, measured = audit_with_estimates(tables[entry.name], settings, head=entry.head)
        except InputError as error:
            raise InputError(f"{entry.name}: {error}") from error
        audits[entry.name] = audit
        if are_paired:
            data = with_head(tables[entry.name], entry.head)[0]
            figures.append(compared_figures(data, audit, measured))

    comparison = side_by_side(audits, methods)
    is_alike, tested = comparison.has_same_concepts, comparison.differences
    if are_paired:
        is_alike = is_alike and _have_same_truth(list(tables.values()))
        tested, untested = differences(figures, methods, baseline)
        notes += untested
    elif are_of_other_rows(list(audits.values()), is_alike):
        notes.insert(0, _OTHER_ROWS)
    absent = [key for key in columns if not any(key in one.measures for one in comparison.methods)]
    return replace(
        comparison,
        differences=tested,
        notes=[_OTHER_CONCEPTS] * (not is_alike)
        + notes
        + [f"No model has a figure for {quoted(absent)}."] * bool(absent),
        columns=columns or comparison.columns,
        baseline=baseline,
        has_same_concepts=is_alike,
    )


def _have_same_truth(tables: Sequence[ConceptData]) -> bool:
    """Of the models that have any, whatever the order of their columns."""
    truths = [
        data.concepts[:, data.schema.columns_by_name]
        for data in tables
        if data.concepts is not None
    ]
    return all(np.array_equal(truth, truths[0], equal_nan=True) for truth in truths)


def _checked(entry: Entry) -> AuditResult | ConceptData:
    thing = entry.source
    if isinstance(thing, ConceptData):
        if thing.labels is None:
            raise InputError(f'"{entry.name}" has no labels, and an audit needs them.')
        return thing
    if entry.head is not None:
        raise InputError(f'"{entry.name}" has a head, but no scores for it to read. Pass its data.')
    if isinstance(thing, AuditResult):
        return thing
    content = thing.describe() if hasattr(thing, "describe") else thing
    kind = content.get("kind") if isinstance(content, Mapping) else getattr(thing, "kind", None)
    if isinstance(kind, str) and kind == "audit":
        return AuditResult.from_dict(content)
    found = f'of kind "{kind}"' if isinstance(kind, str) else f"of type {type(thing).__name__}"
    is_path = isinstance(thing, str | Path)
    remedy = " Open a file with conceptleak.load or conceptleak.read." if is_path else ""
    raise InputError(f'"{entry.name}" is {found}. Pass an audit or a ConceptData.{remedy}')


def _on_the_same_rows(
    tables: dict[str, ConceptData],
) -> tuple[bool, dict[str, ConceptData], list[str]]:
    """Whether the rows pair up, each model's data on those rows in one order, and notes."""
    (first_name, first), notes = next(iter(tables.items())), []
    if any(data.label_kind == "multi_label" for data in tables.values()):
        return False, tables, [f"There are several targets, {_UNTESTED} Compare one at a time."]
    ids = [data.ids for data in tables.values() if data.ids is not None]
    has_ids = len(ids) == len(tables)
    # Ids that agree row for row may repeat, as when they name patients.
    if has_ids and not all(np.array_equal(other, ids[0]) for other in ids):
        places = [_places(name, data) for name, data in tables.items()]
        shared = sorted(set(places[0]).intersection(*places[1:]), key=places[0].__getitem__)
        if not shared:
            return False, tables, [f"No id is in every model's rows, {_UNTESTED}"]
        if len(shared) < (most := max(map(len, places))):
            notes.append(
                f"Only the {len(shared):,} rows that every model has were used, of {most:,}."
            )
        tables = {
            name: _taken(data, np.array([place[key] for key in shared]))
            for (name, data), place in zip(tables.items(), places, strict=True)
        }
        first = tables[first_name]
    for name, data in tables.items():
        assert data.labels is not None and first.labels is not None
        if len(data) == len(first) and _are_equal(data.labels, first.labels):
            continue
        if has_ids:
            raise InputError(
                f'"{name}" and "{first_name}" give different labels to rows with the same id.\n'
                "Check that the ids name the same cases, and that the labels are spelt alike."
            )
        advice = "Give the same rows in the same order, or give ids."
        return False, tables, [f"The models' labels differ from row to row, {_UNTESTED} {advice}"]
    if ids and not has_ids:  # or the audits would seem to be of different rows
        tables = {name: replace(data, ids=ids[0]) for name, data in tables.items()}
    return True, _with_shared_groups(tables), notes


def _places(name: str, data: ConceptData) -> dict[str, int]:
    """By text, since one file may hold 7 where another holds "7"."""
    assert data.ids is not None
    places = {str(key): row for row, key in enumerate(data.ids.tolist())}
    if len(places) < len(data):
        raise InputError(f'"{name}" has repeated ids. Give each row its own, and pass groups.')
    return places


def _taken(data: ConceptData, rows: Ints) -> ConceptData:
    return data if np.array_equal(rows, np.arange(len(data))) else data.take(rows)


def _are_equal(first: Array, second: Array) -> bool:
    if first.dtype.kind == "f" and second.dtype.kind == "f":
        return bool(np.allclose(first, second, rtol=1e-6, atol=0))
    return bool(
        first.tolist() == second.tolist() or (first.astype(str) == second.astype(str)).all()
    )


def _with_shared_groups(tables: dict[str, ConceptData]) -> dict[str, ConceptData]:
    """Groups are a fact about the rows, so those that one model's file gives hold for all."""
    grouped = {name: data for name, data in tables.items() if data.groups is not None}
    if not grouped:
        # Left to each audit, the groups of repeated rows could differ, and would not pair up.
        found = (with_copies_grouped(data).groups for data in tables.values())
        groups = next((one for one in found if one is not None), None)
        return {name: replace(data, groups=groups) for name, data in tables.items()}
    partitions = [Strata.from_keys(group_codes(data)).ids for data in grouped.values()]
    if any((partition != partitions[0]).any() for partition in partitions):
        raise InputError(
            f"{quoted(grouped)} group the same rows differently. Give all the same groups."
        )
    groups = next(iter(grouped.values())).groups
    return {name: replace(data, groups=groups) for name, data in tables.items()}
