"""A comparison's short answer: the clearest difference, what it costs, and the next step."""

from __future__ import annotations

from conceptleak.data.commands import Placeholder, command
from conceptleak.findings.comparison import ComparisonRecord, Difference
from conceptleak.report import differences, words
from conceptleak.report.blocks import ShortAnswer, Step
from conceptleak.report.differences import PERFORMANCE, is_disputed, is_found, words_for
from conceptleak.report.metrics import METRICS

_SCOPES = {
    "models": "It speaks of these models: another training seed could differ.",
    "methods": "It speaks of the methods: it allows for their training seeds.",
}
_FILE = Placeholder("FILE")
_SEEDS = Step(
    "To speak of methods, give several training seeds of each.",
    command("compare", *[_FILE] * 4, *(word for name in "aabb" for word in ("--method", name))),
    'cl.compare({"a": [<DATA>, <DATA>], "b": [<DATA>, <DATA>]})',
)
_RECHECK = Step(
    "Have the disputed rows annotated again. If annotations are exact, say --exact-truth instead.",
    command("annotate", _FILE, "--disputed", "--out", "recheck.csv"),
    "sheet = cl.annotate(<DATA>, disputed=True)",
)
_TEST = Step(
    "To test the differences, compare the models' outputs on the same rows.",
    command("compare", _FILE, _FILE),
    "cl.compare([<DATA>, <DATA>])",
)
_LOOK = Step(
    "Audit a model alone, to see what leaks and whether it hurts.",
    command("audit", _FILE, "--out", "report.html"),
    "cl.audit(<DATA>)",
)


def short_answer(comparison: ComparisonRecord, *, full: bool) -> ShortAnswer:
    tested = differences.shown(comparison) or comparison.differences
    of_leakage = [one for one in tested if one.measure not in PERFORMANCE]
    found = _clearest([one for one in of_leakage if is_found(one)])
    disputed = _clearest([one for one in of_leakage if is_disputed(one)])
    if not tested:
        verdict, headline, lines, step = "Not tested", _verdicts(comparison), [], _TEST
    elif disputed and not found:
        verdict, step, lines = "Disputed", _RECHECK, _cost(comparison, disputed)
        headline = (
            f"The {words_for(disputed.measure).name} of {disputed.first} and {disputed.second} "
            "seems to differ, but that may be the annotators' error."
        )
    elif best := found or _clearest([one for one in tested if is_found(one)]):
        verdict, step = "They differ", _SEEDS if best.scope == "models" else _LOOK
        headline, lines = _finding(comparison, best), [("How sure", _sureness(best))]
        if found:
            lines += _cost(comparison, best)
        elif of_leakage:
            headline += f" No difference was found in {_measures(of_leakage)}."
    else:
        names = words.listed(method.name for method in comparison.methods)
        among = f"from {comparison.baseline}" if comparison.baseline else f"between {names}"
        verdict, step = "None found", _LOOK
        headline = f"No difference {among} was found in {_measures(tested)}."
        lines = [("How sure", "The intervals say how large a difference could have gone unseen.")]
    lines += [("Warning", note) for note in comparison.notes]
    if not full and (warned := [audit.name for audit in comparison.audits if audit.warnings]):
        lines.append(("Warning", f"There are warnings on {words.listed(warned)}: see --verbose."))
    return ShortAnswer(lines, [step], verdict=verdict, headline=headline, tone="unsure")


def _verdicts(comparison: ComparisonRecord) -> str:
    verdicts = [audit.verdict for audit in comparison.audits]
    n_open = verdicts.count("inconclusive")
    text = f"A leak was found in {verdicts.count('leak') or 'none'} of {len(verdicts)} audits"
    return text + (f"; {n_open} {'is' if n_open == 1 else 'are'} inconclusive." if n_open else ".")


def _measures(tested: list[Difference]) -> str:
    *names, last = dict.fromkeys(words_for(one.measure).name for one in tested)
    return f"{', '.join(names)} or {last}" if names else last


def _clearest(found: list[Difference]) -> Difference | None:
    """The largest, in the first measure that has any."""
    first = (one for one in found if one.measure == found[0].measure)
    return max(first, key=lambda one: abs(one.estimate), default=None)


def _ranked(difference: Difference) -> tuple[str, str]:
    pair = (difference.first, difference.second)
    return pair if difference.estimate > 0 else (difference.second, difference.first)


def _finding(comparison: ComparisonRecord, best: Difference) -> str:
    (lower, higher), measure = _ranked(best), words_for(best.measure)
    amount, (kind, _, metric) = measure.amount(abs(best.estimate)), best.measure.partition(".")
    figures = {method.name: method.measures.get(best.measure) for method in comparison.methods}
    least, most = (figure.mean if (figure := figures[name]) else 0.0 for name in (lower, higher))
    if kind == "reliance" and metric in METRICS:
        amount += f" of {METRICS[metric].name}"
        text = f"{lower} relies on leakage less than {higher} does, by {amount}"
        if -least > most:  # further from 0, which is no gain
            text = f"{lower} is misled by leakage more than {higher} is, by {amount}"
    elif kind == "bits":
        text = f"{lower} leaks less than {higher} does, by {amount} bits"
    elif kind == "named_share":
        text = f"The scores of {higher} keep closer to their names than {lower}'s, by {amount}"
    else:
        text = f"{higher} has a higher {measure.name} than {lower}, by {amount}"
    is_qualified = not comparison.has_same_concepts and best.measure not in METRICS
    return text + ", each against its own concepts" * is_qualified + "."


def _sureness(best: Difference) -> str:
    low, high = sorted(end if best.estimate > 0 else -end for end in (best.low, best.high))
    ends = words.interval(low, high, words_for(best.measure).gap)
    return f"95% interval {ends}; {words.p_text(best.p_value)}. {_SCOPES[best.scope]}"


def _cost(comparison: ComparisonRecord, best: Difference) -> list[tuple[str, str]]:
    """The same pair in the table's first metric, or else in the leading one."""
    metric = next((key for key in comparison.columns if key in METRICS), comparison.leading_metric)
    for one in comparison.differences:
        if (one.first, one.second, one.measure) == (best.first, best.second, metric):
            measure, (lower, higher) = words_for(one.measure), _ranked(one)
            reach = measure.amount(max(-one.low, one.high))
            text = f"No difference in {measure.name} was found, though up to {reach} could hide."
            if is_found(one):
                text = f"{lower} has a lower {measure.name} than {higher}, by "
                text += f"{measure.amount(abs(one.estimate))}."
            return [("Task", text)]
    return []
