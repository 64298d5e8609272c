"""The three questions in one call, and the checks that the input makes sense."""

import json
import random
from dataclasses import replace
from functools import reduce
from operator import getitem

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import conceptleak as cl
from conceptleak.auditing.gates import gates
from conceptleak.stats.fdr import holm


def world(seed=0, n_rows=500, leak=1.0):
    rng = np.random.default_rng(seed)
    concepts = rng.integers(2, size=(n_rows, 4))
    labels = (concepts[:, :3].sum(axis=1) + 1.2 * rng.normal(size=n_rows) > 1.5).astype(int)
    scores = 3.0 * concepts - 1.5 + rng.normal(size=concepts.shape) + leak * (labels[:, None] - 0.5)
    return cl.ConceptData.from_arrays(scores, labels, concepts=concepts, exact_truth=True)


LEAKY, OTHERS = world(), world(1)
HEAD = LogisticRegression().fit(OTHERS.scores, OTHERS.labels)
SHUFFLE = np.random.default_rng(5).permutation(500)


def gate(question):
    return lambda result, limit: gates(result, {question: limit})[0]


gate_reliance, gate_bits, gate_named_share = map(gate, ("reliance", "leakage", "meaning"))


def codes(result):
    return [warning.code for warning in result.warnings]


@pytest.fixture(scope="module")
def whole():
    return cl.audit(LEAKY, head=HEAD)


def test_one_call_answers_all_three(whole):
    assert whole.head.metrics.accuracy.overall == HEAD.score(LEAKY.scores, LEAKY.labels)
    assert (whole.verdict, whole.unanswered) == ("leak", [])
    assert whole.head.leading.low > 0
    assert whole.meaning.named_share.high < 0.95
    figures = whole.to_frame().set_index("measure")["estimate"]
    assert figures["bits"] == whole.leakage.bits
    assert figures["reliance.accuracy"] == whole.head.metrics.accuracy.reliance
    assert figures["named_share"] == whole.meaning.named_share.estimate


def test_predictions_change_no_other_figure_and_never_count_as_scores():
    clean = world(2, leak=0)
    plain, told = cl.audit(clean), cl.audit(clean, predictions=clean.labels)
    assert (told.leakage, told.p_value, told.meaning) == (
        plain.leakage,
        plain.p_value,
        plain.meaning,
    )
    assert told.head.leading.reliance > 0.2
    assert [gap.question for gap in plain.unanswered] == ["reliance"]


def test_without_truth_each_question_says_what_to_add():
    result = cl.audit(LEAKY.scores, LEAKY.labels, head=HEAD)
    assert [gap.question for gap in result.unanswered] == ["reliance", "leakage", "meaning"]
    assert all("Annotate" in gap.remedy for gap in result.unanswered[1:])
    assert 0.5 < result.head.as_shown < 1
    for rule in (gate_bits, gate_reliance, gate_named_share):
        assert rule(result, 0.5).outcome == "unmeasured"


@pytest.mark.parametrize("part", ["scores", "concepts"])
def test_rows_in_another_order_get_no_verdict(part):
    result = cl.audit(replace(LEAKY, **{part: getattr(LEAKY, part)[SHUFFLE]}), head=HEAD)
    assert (result.verdict, result.leakage.lower_bits) == ("inconclusive", 0)
    assert "same order" in result.inconclusive_reason
    assert not any(found.detected for found in (*result.paths, *result.concepts))
    assert gate_bits(result, 9).outcome == gate_reliance(result, 1).outcome == "unmeasured"


def test_constant_scores_are_not_called_out_of_order():
    result = cl.audit(np.full((500, 4), 2.1), LEAKY.labels, concepts=LEAKY.concepts)
    assert result.verdict == "inconclusive"
    assert "constant_scores" in codes(result)


@pytest.mark.parametrize("unit", [1e-30, 1e-8, 1e25])
def test_scores_in_any_unit_are_seen_to_follow_their_concepts(unit):
    result = cl.audit(LEAKY.scores * unit, LEAKY.labels, concepts=LEAKY.concepts)
    assert not {"constant_scores", "rows_out_of_order"} & set(codes(result))


def test_labels_in_another_order_draw_a_warning():
    assert codes(cl.audit(replace(LEAKY, labels=LEAKY.labels[SHUFFLE]))) == ["unrelated_labels"]


def test_a_side_channel_leaks_beside_useless_scores():
    noise = np.random.default_rng(1).normal(size=(500, 5))
    extra = noise[:, 4] + 2 * LEAKY.labels
    result = cl.audit(
        noise[:, :4], LEAKY.labels, concepts=LEAKY.concepts, extra=extra, exact_truth=True
    )
    assert (result.verdict, codes(result)) == ("leak", ["unrelated_scores"])


def test_a_rare_label_is_not_called_decided():
    data = world(3, 2000, leak=0)
    labels = (np.arange(2000) < 10).astype(int)
    scores = data.scores + np.outer(labels, [10, 0, 0, 0])
    result = cl.audit(scores, labels, concepts=data.concepts)
    assert result.verdict == "leak"
    assert "complete_concepts" not in codes(result)
    assert cl.audit(data.scores, labels, concepts=data.concepts).verdict == "inconclusive"


def test_each_gate_goes_by_its_own_figure(whole):
    for rule, figure, outcomes in [
        (gate_bits, whole.leakage.bits, ["failed", "passed"]),
        (gate_reliance, whole.head.leading.reliance, ["failed", "passed"]),
        (gate_named_share, whole.meaning.named_share.estimate, ["passed", "failed"]),
    ]:
        assert [rule(whole, figure + step).outcome for step in (-0.01, 0.01)] == outcomes


def test_between_what_is_sure_and_what_is_possible_a_gate_neither_passes_nor_fails():
    result = cl.audit(replace(world(n_rows=2000), exact_truth=False))
    sure, possible = sorted([result.undisputed.bits, result.leakage.bits])
    limits = (sure - 0.01, (sure + possible) / 2, possible + 0.01)
    outcomes = [gate_bits(result, limit).outcome for limit in limits]
    assert outcomes == ["failed", "unmeasured", "passed"]


def test_a_few_annotated_rows_speak_for_their_concepts_alone():
    truth = LEAKY.concepts.astype(float)
    truth[:200], truth[:, 3] = np.nan, np.nan
    result = cl.audit(LEAKY.scores, LEAKY.labels, concepts=truth)
    assert [concept.n_known for concept in result.concepts] == [300, 300, 300, 0]
    assert (result.n_rows, result.n_rows_used, result.verdict) == (500, 300, "leak")
    assert result.concepts[3].bits is result.concepts[3].named_share is None
    sides = [path.split.above for path in result.paths if path.split]
    assert min(row for side in sides for row in side.example_ids) >= 200
    assert gate_bits(result, result.leakage.bits + 0.01).outcome == "unmeasured"


def test_several_targets_get_an_audit_each_and_one_verdict():
    clean, noise = world(4, leak=0), np.random.default_rng(4).normal(size=(500, 2))
    labels = np.column_stack([clean.concepts[:, :2] + noise > 0.5, np.zeros(500)]).astype(int)
    data = cl.ConceptData.from_arrays(
        clean.scores + np.outer(labels[:, 1], [0, 0, 0, 1.5]),
        labels,
        concepts=clean.concepts,
        target_names=["go", "stop", "never"],
    )
    result = cl.audit(data)
    assert [(target.name, target.verdict == "leak") for target in result.targets] == [
        ("go", False),
        ("stop", True),
    ]
    assert (result.verdict, codes(result)) == ("leak", ["constant_targets"])
    assert result.p_value == pytest.approx(2 * result.targets[1].p_value)
    assert '"stop"' in gate_bits(result, 0.01).reason
    assert cl.AuditResult.from_dict(result.to_dict()) == result
    assert set(result.to_frame()["target"]) == {"go", "stop"}


def test_holms_adjustment():
    np.testing.assert_allclose(holm(np.array([0.04, 0.01, 0.03, 0.5])), [0.09, 0.04, 0.09, 0.5])


def test_training_rows_are_matched_by_name():
    backwards = cl.ConceptData.from_arrays(
        OTHERS.scores[:, ::-1],
        OTHERS.labels,
        concepts=OTHERS.concepts[:, ::-1],
        names=OTHERS.names[::-1],
    )
    result = cl.audit(LEAKY, train=backwards)
    assert result.n_train_rows == 500
    assert result.leakage == cl.audit(LEAKY, train=OTHERS).leakage


@pytest.mark.parametrize(
    ("train", "message"),
    [
        (LEAKY, "500 of the 500 training rows are also audited"),
        (LEAKY.take(SHUFFLE[:100]), "100 of the 100 training rows are also audited"),
        (replace(LEAKY, scores=LEAKY.scores + 1e-3, ids=np.arange(500)), "also audited"),
        (replace(OTHERS, concepts=None), "no true concepts"),
        (replace(OTHERS, scale="probability"), "one scale"),
        (OTHERS.scores, "must be ConceptData"),
        (OTHERS.with_inputs(labels=np.where(OTHERS.labels, "yes", "no")), "same spelling"),
        (OTHERS.with_inputs(labels=OTHERS.concepts), "same task"),
    ],
)
def test_unfit_training_rows_are_refused(train, message):
    with pytest.raises(cl.InputError, match=message):
        cl.audit(replace(LEAKY, ids=np.arange(500)), train=train)


def test_training_rows_that_were_not_used_are_not_counted():
    unknown = replace(OTHERS, concepts=np.full((500, 4), np.nan))
    result = cl.audit(LEAKY, train=unknown)
    assert (result.n_train_rows, codes(result)) == (None, ["train_not_used"])


def test_training_rows_of_an_audited_patient_are_left_out():
    # Both files number their rows from 0, which does not make them the same rows.
    data = replace(LEAKY, ids=np.arange(500), groups=np.arange(500))
    result = cl.audit(data, train=replace(OTHERS, ids=data.ids, groups=data.groups + 400))
    assert (result.n_train_rows, codes(result)) == (400, ["shared_rows"])


def places(content, trail=()):
    """Every place in plain data, but only the first item of each list."""
    keys = content if isinstance(content, dict) else range(min(1, len(content)))
    for key in keys:
        yield (*trail, key)
        if isinstance(content[key], dict | list):
            yield from places(content[key], (*trail, key))


DAMAGE = [None, -1, 0, 10**6, 1e300, 0.5, "x", True, [], {}, [[]], [None], KeyError]


def damaged(content, place, damage):
    content = json.loads(json.dumps(content))
    holder = reduce(getitem, place[:-1], content)
    if damage is KeyError:
        del holder[place[-1]]
    else:
        holder[place[-1]] = damage
    return content


def test_a_damaged_audit_is_refused_or_renders(whole):
    content, rng, n_refused = whole.to_dict(), random.Random(0), 0
    for place in rng.sample(list(places(content)), 150):
        try:
            result = cl.AuditResult.from_dict(damaged(content, place, rng.choice(DAMAGE)))
        except cl.InputError:
            n_refused += 1
        else:
            assert cl.render(result).html().startswith("<!"), place
            assert cl.render(result).markdown(), place
    assert n_refused > 75


def test_a_head_runs_on_annotated_rows_that_lack_a_class():
    classes, truth = np.array(["a", "b", "c"]), LEAKY.concepts.astype(float)
    labels, weight = classes[LEAKY.labels], np.outer([-1, 1, 0], np.ones(4))
    labels[:20], truth[:200] = "c", np.nan
    predictions = classes[(LEAKY.scores @ weight.T).argmax(axis=1)]
    result = cl.audit(
        LEAKY.scores, labels, concepts=truth, predictions=predictions, head=cl.LinearHead(weight)
    )
    assert result.head.leading.if_pure is not None
    assert [note.code for note in result.warnings if '"c"' in note.message] == ["rare_classes"]


def test_sparse_heads_learn_each_target_from_the_training_rows():
    scores = np.random.default_rng(0).normal(size=(400, 12))
    data = cl.ConceptData.from_arrays(scores, (scores[:, :2] > 0).astype(int))
    result = cl.audit(data.take(slice(200)), train=data.take(slice(200, None)))
    assert all(target.sparsity.accuracy > 0.9 for target in result.targets)


def test_a_head_that_gives_class_indices_is_run_on_rows_that_lack_a_class():
    names = np.array(["b", "c"])[LEAKY.labels]
    names[-1] = "a"
    truth = LEAKY.concepts.astype(float)
    truth[-100:] = np.nan
    by_index, by_name = (
        cl.audit(LEAKY.scores, names, concepts=truth, head=head).head.metrics.accuracy
        for head in (
            lambda scores: 1 + HEAD.predict(scores),
            lambda scores: np.array(["b", "c"])[HEAD.predict(scores)],
        )
    )
    assert by_index == by_name
    assert by_index.if_pure > 0.6


def test_a_head_for_several_targets_is_read_by_its_columns_names():
    targets = pd.DataFrame({"sick": LEAKY.labels, "well": 1 - LEAKY.labels, "odd": SHUFFLE % 2})

    def head(order):
        def forward(scores):
            sick = HEAD.predict_proba(scores)[:, 1]
            return pd.DataFrame({"sick": sick, "well": 1 - sick, "odd": 0.4})[order]

        return forward

    straight, turned = (
        cl.audit(LEAKY.scores, targets, concepts=LEAKY.concepts, head=head(order))
        for order in (["sick", "well", "odd"], ["odd", "sick", "well"])
    )
    assert [one.head for one in turned.targets] == [one.head for one in straight.targets]
    assert "0.00 bits" not in str(cl.compare([straight, turned])).splitlines()[0]


def test_the_kinds_that_messages_advise_are_arguments_of_audit():
    labels = LEAKY.labels + 2 * LEAKY.concepts[:, 0]
    result = cl.audit(
        LEAKY.scores, labels, concepts=LEAKY.concepts, label_kind="numeric", concept_kinds="ordinal"
    )
    assert (result.target_kind, result.concepts[0].kind) == ("numeric", "ordinal")


def test_dates_in_given_have_one_origin_in_every_table():
    days = np.datetime64("2020-01-01") + np.arange(500)
    early, late = (LEAKY.with_inputs(given={"day": days + gap}).given["day"] for gap in (0, 30))
    assert (late - early == 30).all()


def test_training_rows_that_cannot_help_a_tiny_audit_are_named():
    assert "train_not_used" in codes(cl.audit(LEAKY.take(slice(8)), train=OTHERS))


def clean_table(tmp_path, lacking=()):
    """Nothing leaks, and the predictions read all three scores."""
    clean = world(3, n_rows=1000, leak=0)
    table = pd.DataFrame({"label": clean.labels, "y_pred": 1 * (clean.scores[:, :3].sum(1) > 0)})
    for column, name in enumerate(("mass", "edema", "cyst")):
        table[f"{name}_logit"] = clean.scores[:, column]
        if name not in lacking:
            table[f"{name}_true"] = clean.concepts[:, column]
    table.to_csv(tmp_path / "rows.csv", index=False)
    return tmp_path / "rows.csv"


@pytest.mark.parametrize(
    ("lacking", "flags"),
    [
        ((), ["--ignore", "cyst"]),
        ((), ["--ignore", "cyst_*"]),
        ((), ["--ignore", "cyst_logit"]),
        (["cyst"], ["--unknown", "drop"]),
    ],
)
def test_what_predictions_know_from_a_score_that_is_left_out_is_no_reliance(
    run, tmp_path, lacking, flags
):
    outcome = run("audit", clean_table(tmp_path, lacking), *flags, "--max-reliance", 0.01)
    assert outcome.status == 3
    assert "reliance is inconclusive" in outcome.err


def test_ignoring_another_column_leaves_reliance_measured(run, tmp_path):
    file = clean_table(tmp_path)
    pd.read_csv(file).assign(age=0.5).to_csv(file, index=False)
    assert run("audit", file, "--ignore", "age", "--max-reliance", 0.05).status == 0


def test_a_linear_head_does_not_read_the_markers_of_unknown_truth(run, tmp_path):
    table = pd.read_csv(file := clean_table(tmp_path)).drop(columns="y_pred")
    table.loc[:50, "edema_true"] = np.nan
    table.to_csv(file, index=False)
    np.savez(tmp_path / "head.npz", weight=np.ones((1, 3)), bias=np.zeros(1))
    outcome = run(
        "audit", file, "--unknown", "state", "--head", tmp_path / "head.npz", "--json", "-"
    )
    right = (table.filter(like="_logit").sum(axis=1) > 0) == table["label"]
    assert json.loads(outcome.out)["head"]["metrics"]["accuracy"]["overall"] == right.mean()


def test_examples_of_a_level_are_captioned_by_that_level():
    rng = np.random.default_rng(0)
    levels, labels = rng.integers(3, size=600), rng.integers(2, size=600)
    truth = np.eye(3)[levels]
    logits = 3 * truth + rng.normal(size=truth.shape) + np.outer(labels, [0, 3, 0])
    names = ["shape::round", "shape::oval", "shape::star"]
    result = cl.audit(logits, labels, concepts=truth, names=names)
    assert "Where shape::oval scores too high for its truth" in result.markdown()


def test_a_few_annotated_rows_may_each_have_a_class_of_their_own():
    rng = np.random.default_rng(0)
    labels, prototypes = rng.permutation(1500) % 150, rng.random((150, 12)) < 0.5
    concepts = prototypes[labels] ^ (rng.random((1500, 12)) < 0.2)
    scores = 4.0 * concepts - 2 + rng.normal(size=concepts.shape)
    truth = np.where(np.arange(1500)[:, None] < 60, concepts, np.nan)
    head = cl.LinearHead(prototypes - 0.5)
    result = cl.audit(scores, labels, concepts=truth, head=head, n_jobs=1)
    assert len(result.classes) == 150
    assert result.verdict != "leak"
    assert result.head.metrics.accuracy.overall == pytest.approx(
        np.mean((scores @ head.weight.T).argmax(axis=1) == labels), abs=0.002
    )
