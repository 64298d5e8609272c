"""The short answer: the same in every format, true to what was decided, and of one mind."""

import html
import re
from dataclasses import replace

import numpy as np
import pytest

import conceptleak as cl
from conceptleak.findings.audit import Answer
from conceptleak.report import short_answer
from tests.report import results, situations


def flowing(text):
    return " ".join(text.replace("\u200e", "").split())


def in_every_format(result, *, full=True):
    rendering = cl.render(result, shell=True)
    body = re.sub("</?(wbr|span)[^>]*>", "", rendering.html().partition("<body>")[2])
    page = html.unescape(re.sub("<[^>]+>", " ", body))
    markdown = rendering.markdown().replace("\\", "")
    return [flowing(text) for text in (rendering.text(full=full), markdown, page)]


def with_answer(audit, question, state):
    return replace(audit, answers=audit.answers | {question: Answer(state=state)})


def with_figures(audit, **figures):
    head = audit.head
    metrics = replace(head.metrics, **{head.leading_metric: replace(head.leading, **figures)})
    return replace(audit, head=replace(head, metrics=metrics))


@pytest.mark.parametrize("name", situations.SITUATIONS)
def test_every_format_opens_with_the_same_answer(name):
    audit = situations.audit(name)
    answer = short_answer.short_answer(audit)
    said = [answer.headline, *(text for _, text in answer.lines), answer.steps[0].text]
    for text in in_every_format(audit, full=False):
        places = [text.index(sentence) for sentence in said]
        assert places == sorted(places)
        assert not re.search(r"\bNone\b|\bnan\b", text)
    assert str(audit).count("\n") <= 25


def test_a_leak_has_its_amount_its_name_its_harm_and_the_rows_of_each_figure():
    audit = situations.audit("leak")
    figures, sure, (source,) = audit.head.leading, audit.undisputed, audit.sources
    for text in in_every_format(audit, full=False):
        assert f"{figures.value:.0%} accuracy, {100 * figures.reliance:.0f} points rest" in text
        assert f"{100 * sure.reliance:.0f} points on the {sure.n_rows:,} rows where" in text
        assert f'{source.share:.0%} of it goes with "{situations.WARD}"' in text
        assert f"falls from {figures.overall:.0%} to {source.if_broken:.0%}" in text


def test_the_bars_are_to_scale():
    audit = situations.audit("leak")
    (chart,) = short_answer.picture(audit)
    lengths = [bar.value for bar in chart.ranges]
    figures = audit.head.leading
    wanted = [
        figures.overall,
        audit.sources[0].if_broken,
        figures.swapped,
        figures.best_on_concepts,
    ]
    assert lengths == pytest.approx(wanted)


def test_disputed_annotations_are_counted_named_and_not_called_a_leak():
    audit, table = (
        situations.audit("disputed"),
        situations.table(**situations.SITUATIONS["disputed"]),
    )
    wrong = {
        name: (table[f"{name}_logit"] > 0) != table[f"{name}_true"] for name in situations.CONCEPTS
    }
    n_rows = np.any(list(wrong.values()), axis=0).sum()
    for text in in_every_format(audit, full=False):
        first = text[: text.index("--rechecked")]
        assert f"{n_rows:,} rows" in first
        assert max(wrong, key=lambda name: wrong[name].sum()) in first
        assert "--disputed" in first and "--exact-truth" in first
        assert not re.search("points rest|Yes:|The leak was found", text)


def test_annotators_agreement_stands_beside_the_models():
    audit = situations.audit("leak")
    concepts = [replace(c, annotator_kappa=0.612, model_kappa=0.734) for c in audit.concepts]
    for text in in_every_format(replace(audit, concepts=concepts)):
        assert re.search(r"0\.612[ |]+0\.734", text)
    assert "kappa" not in audit.markdown()


@pytest.mark.parametrize(
    ("state", "phrase"),
    [
        ("found", "points rest on"),
        ("faint", "Hardly any"),
        ("disputed", "points may rest on"),
        ("clear", "No sign that this model's"),
    ],
)
def test_the_words_are_those_of_the_decision_whatever_the_figures(state, phrase):
    assert phrase in flowing(str(with_answer(situations.audit("leak"), "reliance", state)))


def test_reliance_below_zero_is_a_cost():
    audit = with_answer(situations.audit("leak"), "reliance", "misleading")
    audit = with_figures(
        replace(audit, undisputed=None), value=0.39, overall=0.39, swapped=0.62, reliance=-0.23
    )
    assert "39% accuracy would be 23 points higher" in flowing(str(audit))


@pytest.mark.parametrize("leakage", ["disputed", "clear"])
def test_reliance_is_not_stated_as_a_fact_beside_a_verdict_that_doubts_the_leak(leakage):
    text = flowing(str(with_answer(situations.audit("leak"), "leakage", leakage)))
    assert "points may rest on" in text
    assert "the test of the scores does not" in text


def test_scores_that_are_all_but_pure_are_not_called_impure():
    audit = results.class_level_audit()
    assert all("impure" in text for text in in_every_format(audit)[1:])
    for text in in_every_format(with_answer(audit, "meaning", "faint")):
        assert "all but pure" in text
        assert "impure" not in text.lower()


def test_two_figures_for_the_model_each_say_their_rows():
    audit = with_figures(situations.audit("leak"), value=0.726, overall=0.756)
    audit = replace(audit, head=replace(audit.head, n_rows=900))
    assert "73% accuracy on 900 rows" in flowing(str(audit))
    description = audit.html()
    assert "This model, on all rows: 76%" in description
    assert "This model, on 900 rows: 73%" in description
    assert "| The model | The model, on 900 rows |" in audit.markdown()


def test_with_class_level_concepts_the_named_share_leads_and_no_zeros_are_shown():
    audit = results.class_level_audit()
    for text in in_every_format(audit):
        assert f"{audit.meaning.named_share.estimate:.0%} of what the scores follow" in text[:300]
        assert f"{audit.meaning.worst[0]} " in text.partition("Where")[2]
        assert not re.search(r"0\.00 bits|Chance of seeing|Path \d", text)
    assert ">Truly present:</text>" in cl.render(audit).html()


def test_a_question_without_an_answer_says_why_and_what_to_add():
    audit = cl.AuditResult.from_dict(results.audit_without_truth())
    assert len(audit.unanswered) == 3
    for text in in_every_format(audit):
        assert all(gap.reason in text and gap.remedy in text for gap in audit.unanswered)
        assert "conceptleak annotate <FILE>" in text.replace("&lt;", "<")


def test_a_model_based_bound_is_never_a_guarantee():
    exact = results.relying_audit()
    guarantee = re.compile(r"at least|% confidence|certif|lower bound", re.IGNORECASE)
    assert all(map(guarantee.search, in_every_format(exact)))
    assert not any(map(guarantee.search, in_every_format(replace(exact, basis="model_based"))))


def test_a_side_channel_that_leaks_alone_is_named_and_the_scores_are_not_blamed():
    data = results.leaking(0.0)
    side = data.labels + np.random.default_rng(1).normal(size=len(data))
    audit = cl.audit(data.scores, data.labels, concepts=data.concepts, extra={"scanner": side})
    for text in in_every_format(audit):
        assert 'The side channel "scanner" tells more about the label' in text
        assert "concept scores tell" not in text


def test_power_is_of_one_score_and_never_certain():
    audit = replace(situations.audit("clean"), power=1.0)
    assert all("bits in one score: >99%" in text for text in in_every_format(audit))


def test_each_leaking_target_is_listed_and_has_example_rows():
    audit = situations.audit("twelve targets")
    leaking = [target for target in audit.targets if target.verdict == "leak"]
    assert [target.name for target in leaking[:2]] == ["1", "2"]
    for text in in_every_format(audit):
        assert f"about {len(leaking)} of 12 targets" in text
        for target in leaking[:2]:
            path = max((p for p in target.paths if p.split), key=lambda p: p.share_bits)
            assert f" {path.split.above.examples[0].id} " in text
        assert "conceptleak fit" not in text


def test_a_numeric_targets_ranges_carry_its_name_and_keep_their_order():
    page = situations.audit("numeric").html()
    name = re.escape(situations.LABEL)
    assert re.search(rf"The share of <b>{name} (up to|over|\d)", page)
    tables = re.findall(r'<table aria-label="Classes">.*?</table>', page, re.DOTALL)
    assert tables
    for table in tables:
        ranges = re.findall(rf"<td>{name} (up to |over )?([\d.]+)", table)
        starts = [0 if word == "up to " else float(edge) for word, edge in ranges]
        assert len(starts) > 1 and starts == sorted(starts)


def test_of_two_classes_every_card_gives_the_share_of_the_same_one():
    audit = situations.audit("leak")
    assert len({np.argmin(path.class_counts) for path in audit.paths if path.split}) == 2
    assert set(re.findall(r"The share of (?:<b>|&#34;)(\w+)", audit.html())) == {"died"}


def test_a_logit_among_probabilities_is_explained():
    audit = situations.audit("leak")
    first, *rest = audit.paths
    first = replace(first, split=replace(first.split, score_name="score(cough)"))
    assert all("is the logit" in t for t in in_every_format(replace(audit, paths=[first, *rest])))
    assert "is the logit" not in audit.markdown()
