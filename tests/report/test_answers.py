"""The first screen: which answer leads, and that its figures are the findings' own."""

import html
import re
import shlex
from dataclasses import replace

import numpy as np
import pytest

import conceptleak as cl
from conceptleak.auditing.several_targets import joined
from conceptleak.cli import main
from conceptleak.findings.audit import AuditWarning
from conceptleak.report.audit_outline import targets_headline
from conceptleak.report.drawing import bars
from tests.report import results

QUESTIONS = (
    "Does the model use more",
    "What could any head read?",
    "Does each score mean its name?",
)


def in_every_format(result):
    rendering = cl.render(result)
    body = re.sub("</?(wbr|span)[^>]*>", "", rendering.html().partition("<body>")[2])
    page = re.sub("<[^>]+>", " ", body)
    texts = (rendering.text(), rendering.markdown().replace("\\", ""), html.unescape(page))
    return [" ".join(text.split()) for text in texts]


def test_reliance_leads_and_every_format_keeps_one_order():
    audit = results.relying_audit()
    found = audit.head.metrics[audit.head.leading_metric]
    headline = f"{100 * found.reliance:.0f} points rest on information that no concept names."
    order = [f"Of this model's {found.value:.0%}", headline, *QUESTIONS, "Where", "What to do next"]
    figures = [
        f"95% interval {100 * found.low:.1f} to {100 * found.high:.1f}",
        f"falls to {found.swapped:.0%}",
        f"{audit.leakage.bits:.2f} bits of a possible {audit.leakage.ceiling_bits:.2f}",
        f"At least {audit.leakage.lower_bits:.2f} bits",
        f"a named share of {audit.meaning.named_share.estimate:.0%}",
    ]
    for text in in_every_format(audit):
        places = [text.index(part) for part in order]
        assert places == sorted(places)
        assert [figure for figure in figures if figure not in text] == []


def test_performance_is_split_to_scale():
    head = results.relying_audit().head
    whole, concepts, leakage = bars.performance(head).shapes[:3]
    assert concepts.width / whole.width == pytest.approx(head.leading.swapped)
    assert leakage.width / whole.width == pytest.approx(head.leading.reliance)
    assert leakage.x == pytest.approx(concepts.width)


def test_with_class_level_concepts_the_named_share_leads_and_no_zeros_are_shown():
    audit = results.class_level_audit()
    for text in in_every_format(audit):
        assert f"{audit.meaning.named_share.estimate:.0%} of what the scores follow" in text
        assert "nothing is left to leak" in text
        assert f"{audit.meaning.worst[0]} " in text.partition("Where")[2]
        assert not re.search(r"0\.00 bits|Chance of seeing|Path \d|Ceiling", text)
    assert ">Truly present:</text>" in cl.render(audit).html()


def test_a_question_without_an_answer_says_why_and_what_to_add():
    audit = cl.AuditResult.from_dict(results.audit_without_truth())
    assert len(audit.unanswered) == 3
    for text in in_every_format(audit):
        assert all(gap.reason in text and gap.remedy in text for gap in audit.unanswered)
        assert "conceptleak annotate FILE" in text


def test_an_audit_from_the_first_release_has_three_questions_and_its_examples():
    stored = results.relying_audit().to_dict()
    for key in ("head", "meaning", "unanswered", "small_bits", "target_kind"):
        del stored[key]
    split = next(path["split"] for path in stored["paths"] if path["split"])
    del split["above"]["examples"], split["below"]["examples"]
    texts = in_every_format(stored)
    assert all("had no predictions" in text and "A leak: " in text for text in texts)
    assert split["above"]["example_ids"][0] in texts[2]


def test_a_model_based_bound_is_never_a_guarantee():
    exact = results.relying_audit()
    audit = replace(exact, basis="model_based", head=None)
    guarantee = re.compile(r"at least|% confidence|certif|lower bound", re.IGNORECASE)
    assert all(map(guarantee.search, in_every_format(exact)))
    for result in (audit, cl.compare([audit, audit])):
        assert not any(map(guarantee.search, in_every_format(result)))


def test_a_side_channel_that_leaks_alone_is_named_and_the_scores_are_not_blamed():
    data = results.leaking(0.0)
    side = data.labels + np.random.default_rng(1).normal(size=len(data))
    audit = cl.audit(data.scores, data.labels, concepts=data.concepts, extra={"scanner": side})
    for text in in_every_format(audit):
        assert 'The side channel "scanner" tells more about the label' in text
        assert "concept scores tell" not in text


def test_power_is_of_one_score_and_never_certain():
    audit = {**results.audit("null-6"), "power": 1.0}
    assert all("bits in one score: over 99%" in text for text in in_every_format(audit))


def test_several_targets_are_listed_and_the_worst_is_shown():
    data = results.leaking()
    labels = np.column_stack([np.random.default_rng(1).random(len(data)) < 0.5, data.labels == 2])
    rows = cl.ConceptData.from_arrays(
        data.scores, labels.astype(int), concepts=data.concepts, target_names=["go", "stop"]
    )
    for text in in_every_format(cl.audit(rows, n_jobs=1)):
        assert "about 1 of 2 targets: stop." in text
        assert text.index('Target "stop"') < text.index("Where")
        assert "conceptleak fit" not in text


def test_the_next_step_runs_as_printed(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    results.frame_of(results.leaking()).rename(columns={"label": "dx"}).to_csv(
        "my rows.csv", index=False
    )
    main(["audit", "my rows.csv", "--label", "dx", "--json", "audit.json", "--jobs", "1"])
    text = cl.render(cl.load("audit.json")).text(width=50).replace("\\\n", "")
    command = re.search("conceptleak (fit .*)", text).group(1)
    assert main(shlex.split(command)) == 0
    assert cl.load("model.json").n_leaky_splits_ == 0


def test_a_target_that_may_leak_by_chance_is_not_counted():
    leaking, p_values = results.relying_audit(), {"a": 0.04, "b": 0.001, "c": 0.03}
    audits = {name: replace(leaking, p_value=p) for name, p in p_values.items()}
    headline = targets_headline(joined(leaking, audits))
    assert "about 1 of 3 targets: b. Among so many, what was found for a and c" in headline


def test_rows_out_of_order_answer_no_question():
    warning = AuditWarning(code="rows_out_of_order", message="Check the order.")
    audit = replace(results.relying_audit(), verdict="inconclusive", warnings=[warning])
    for text in in_every_format(audit):
        assert (text.count("No answer"), text.count("Yes:")) == (3, 0)


def test_the_sheet_is_asked_for_with_flags_that_annotate_takes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = results.leaking()
    np.savez("rows.npz", logits=data.scores, labels=data.labels, gold=data.concepts)
    read = cl.read("rows.npz", concepts="gold").source
    audit = replace(
        results.relying_audit(),
        verdict="inconclusive",
        head=None,
        concepts_decide_label=True,
        input=read,
    )
    command = re.search("conceptleak (annotate .*)", cl.render(audit).text(width=300)).group(1)
    assert main(shlex.split(command)) == 0
