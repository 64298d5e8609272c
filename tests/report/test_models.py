"""What a model's report says of its budgets, revisions, weights and encoders."""

import html
import re
from dataclasses import replace

import numpy as np
import pytest

import conceptleak as cl
from tests.mixed import samples
from tests.report import results


def shown(result, **parts):
    rendering = cl.render(result, **parts)
    page = html.unescape(rendering.html().replace("<wbr>", ""))
    return [rendering.text(full=True, width=500), page]


def test_a_budget_copied_from_the_frontiers_table_gives_that_rows_tree():
    model = results.model()
    frontier = cl.frontier(model, results.fresh())
    text = cl.render(frontier).text(full=True)
    rows = re.findall(r"^(?:Hard CBM|Pruned|Full mixed tree) +(\S+) +(\d+) ", text, re.M)
    assert len(rows) == len(frontier.points) > 5
    for (budget, n_splits), point in zip(rows, frontier.points, strict=True):
        pruned = model.prune(max_tree_gain=float(budget))
        assert (pruned.tree_gain_, pruned.n_leaky_splits_) == (point.tree_gain_bits, int(n_splits))
    assert f"model.prune({rows[len(rows) // 2][0]})" in text


@pytest.mark.filterwarnings("ignore::conceptleak.ConceptLeakWarning")
def test_a_revised_model_shows_what_went_and_why_and_a_veto_that_took_nothing():
    model = results.model()
    paths = model.describe()["paths"]
    leaky, hard = (
        next(p for p in paths if bool(p["leaky_splits"]) == has) for has in (True, False)
    )
    vetoed = model.veto(paths=leaky["id"])
    for text in shown(vetoed.veto(paths=hard["id"])):
        assert f"went from {model.tree_gain_:.3f} to {vetoed.tree_gain_:.3f} bits" in text
        assert all(split["text"] in text for split in leaky["leaky_splits"])
        assert f"The veto of path {hard['id']} removed nothing." in text


def test_weighted_shares_are_named_beside_the_observed_ones():
    data = results.world("small-leak")
    model = results.fit(data, class_weight="balanced", min_samples_leaf=80)
    path = model.describe()["paths"][0]
    counts, label = np.array(path["class_counts"]), path["prediction"]
    weighted = counts / np.bincount(data.labels)
    shares = f"({counts[label] / counts.sum():.0%}; {weighted[label] / weighted.sum():.0%} weighted"
    assert all(shares in text and "Classes have weights" in text for text in shown(model))


@pytest.mark.parametrize("is_used", [True, False])
def test_an_accepted_split_on_a_score_is_no_hard_rule_and_an_idle_one_is_named(is_used):
    data = samples.mixed(n_rows=300)
    truth = data.scores[:, 4] > 0
    data = samples.proposal("examples", "hue::red", ">", 0.5).accept(data, truth=truth)
    labels = truth if is_used else data.concepts[:, 3]
    model = cl.MixedTreeClassifier(calibration=None).fit(data, labels)
    scored = model.evaluate(replace(data, labels=labels).take(np.arange(200)))
    scored = replace(scored, mixed=replace(scored.mixed, accuracy=0.5))
    for text in (*shown(model), *shown(model, evaluation=scored), *shown(scored)):
        assert "hard rules alone" not in text
    for text in shown(model):
        assert ("rules read a score" in text) == is_used
        assert ("No rule uses the accepted concept" in text) != is_used


def test_a_score_is_also_read_through_a_later_rule_that_names_its_split():
    data = samples.mixed(n_rows=300)
    is_red, dose = data.scores[:, 4] > 0, np.arange(300) % 2
    split = samples.proposal("examples", "hue::red", ">", 0.5)
    data = split.accept(data, name="ripe", truth=is_red)
    later = samples.proposal("feature", "dose", ">", 0.5, ripe=["present"])
    data = replace(later, name="ripe = present and dose > 0.5").accept(data, {"dose": dose})
    model = cl.MixedTreeClassifier(calibration=None).fit(data, is_red & (dose > 0))

    assert "ripe" not in {node["concept"] for node in model.describe()["nodes"]}
    for text in shown(model):
        assert "rules read a score, through ripe" in text
        assert not re.search("hard rules alone|No rule uses", text)


def test_two_encoders_and_all_settings_are_shown():
    first = results.world("on-6", 600)
    both = cl.with_joint(first, replace(first, scores=first.scores + 1))
    model = cl.MixedTreeClassifier(
        min_samples_leaf=60, subtree_min_samples_leaf=25, significance=None
    ).fit(both)
    for text in shown(model):
        for phrase in (
            "joint encoder: logit",
            "subtree_scores = ",
            "subtree_min_samples_leaf = 25",
        ):
            assert phrase in text
    assert "Tree gain by encoder" in text


def test_a_study_of_another_model_is_refused_or_warned_of():
    model = results.model()
    other = model.prune(max_tree_gain=model.tree_gain_ / 2)
    frontier = cl.frontier(other, results.fresh(), max_points=2)
    with pytest.raises(cl.InputError, match="of another model"):
        cl.render(model, evaluation=other.evaluate(results.fresh()))
    with pytest.warns(cl.ConceptLeakWarning, match="of another model"):
        cl.render(model, frontier=frontier)


def test_training_rows_are_never_called_held_out():
    with pytest.warns(cl.ConceptLeakWarning, match="fitted on"):
        evaluation = results.model().evaluate(results.world("on-6"))
    for text in shown(results.model(), evaluation=evaluation):
        assert "rows that it was fitted on" in text
        assert "held-out" not in text.lower()


def test_a_description_saved_as_json_opens_and_shows_the_same_page(tmp_path):
    results.model_report().save(tmp_path / "m.json")
    assert cl.render(cl.load(tmp_path / "m.json")).html() == results.model_report().html()


def test_every_threshold_says_where_it_lies():
    nodes = results.model().describe()["nodes"]
    text, page = shown(results.model())
    for node in (node for node in nodes[1:] if node["condition"]["kind"] == "leaky"):
        end = "top" if node["condition"]["operator"] == ">" else "bottom"
        rank = f"{end} {node['n_rows'] / nodes[node['parent']]['n_rows']:.0%}"
        assert f"{node['condition']['text']} [leaky] [{rank}]" in text
        assert f">{rank}</text>" in page


@pytest.mark.parametrize("form", ["{long}{at}", "{long}{at}{long}"])
def test_long_names_and_rules_stay_distinct(form):
    data = results.world("on-6", 600)
    names = [form.format(long="a_very_long_name_" * 6, at=at) for at in range(6)]
    model = cl.MixedTreeClassifier(names=names, min_samples_leaf=20, significance=None)
    described = model.fit(data.scores, data.labels, concepts=data.concepts).describe()
    page = cl.render(described).html()

    rules = re.findall(r"<tr data-path.*?</td><td>(.*?)</td>", page)
    assert len(set(rules)) == len(described["paths"]) > 8
    drawn = re.findall(r'class="pill.*?<text[^>]*>(.*?)</text>', page)
    whole = [node["condition"]["text"] for node in described["nodes"][1:]]
    assert len(set(drawn[1:])) == len(set(whole))


@pytest.fixture(scope="module")
def refinement():
    data = results.leaking()
    size = 40 + 10.0 * (data.labels == 2) + np.random.default_rng(1).normal(size=len(data))
    return cl.refine(data, size[:, None], feature_names=["size"])


@pytest.mark.parametrize("share", [None, 0.0, 0.002, 0.09])
@pytest.mark.parametrize("leakage", [0.0, 0.0007, 0.2])
@pytest.mark.parametrize("explained", [-0.01, 0.0004, 0.05, 0.3])
def test_a_proposal_never_has_a_share_of_the_leak_and_explains_none(
    refinement, share, leakage, explained
):
    figures = {"share": share, "leakage_bits": leakage, "explained_bits": explained}
    proposal = replace(refinement.proposals[0], **figures)
    for text in shown(replace(refinement, proposals=(proposal,))):
        assert ("of the leak goes with" in text) == bool(share)
        assert not re.search(r"0\.000\b|-0\.01|\b0% of the leak|explains 0\.300", text)
        assert not (share and re.search("No leakage was measured|does not measurably", text))


def test_proposals_and_the_random_control_have_pages(refinement):
    data = results.leaking()
    rule = refinement.proposals[0]
    text, page = shown(refinement)
    assert f"explains {rule.explained_bits:.3f} of" in text
    assert f">threshold {rule.threshold:g}</text>" in page

    control = cl.random_concept_control(data, data.scores, n_draws=19)
    assert all(f"{control.soft.accuracy:.1%}" in text for text in shown(control))
