import pytest
from sklearn.tree import DecisionTreeClassifier

import conceptleak as cl
from tests.mixed import samples


@pytest.fixture(scope="module")
def rows():
    data = samples.binary(n_rows=3000, scale="logit")
    return data.take(slice(2000)), data.take(slice(2000, None))


@pytest.fixture(scope="module")
def model(rows):
    return cl.MixedTreeClassifier(min_samples_leaf=25, significance=None).fit(rows[0])


def test_the_frontier_runs_from_the_hard_cbm_to_the_whole_model(rows, model):
    train, test = rows
    frontier = cl.frontier(model, test, train=train, max_points=12)
    bits = [point.tree_gain_bits for point in frontier.points]
    assert (bits[0], bits[-1]) == (0, model.tree_gain_)
    assert bits == sorted(set(bits)) and 5 < len(bits) <= 12
    for point in frontier.points:
        pruned = model.prune(max_tree_gain=point.tree_gain_bits)
        assert point.accuracy == pruned.score(test.scores, test.labels)
        assert point.n_leaky_splits == pruned.n_leaky_splits_
    soft = DecisionTreeClassifier(criterion="entropy", min_samples_leaf=25, random_state=0)
    soft.fit(train.scores, train.labels)
    assert frontier.soft.accuracy == soft.score(test.scores, test.labels)
    assert "Soft tree" in repr(frontier)


def test_the_frontier_of_a_hard_model_is_one_point(rows, model):
    assert len(cl.frontier(model.prune(0), rows[1]).points) == 1


def test_studies_take_a_model_with_two_encoders():
    data = samples.mixed()
    both = cl.with_joint(data, samples.second_encoder(data))
    model = cl.MixedTreeClassifier().fit(both)
    curves = cl.intervention_curves(both, model=model, heads=model.predict, train=both)
    assert curves.n_corrected == [0, 1, 2, 3, 4]
    assert curves.accuracy["head"][0] == curves.accuracy["mixed"][0]
    assert cl.frontier(model, both, train=both).points[-1].tree_gain_bits == model.tree_gain_


def test_a_sweep_equals_fitting_each_size(rows, model):
    table = cl.sweep_leaf_size(*rows, [200, 25], model=model, n_jobs=2)
    assert table["min_samples_leaf"].tolist() == [200, 25]
    assert table["n_nodes"].tolist()[1] == model.n_nodes_ > table["n_nodes"][0]
    assert table["accuracy"][1] == model.evaluate(rows[1]).mixed.accuracy


def test_studies_say_what_they_need(rows, model):
    bare = cl.ConceptData.from_arrays(rows[1].scores, rows[1].labels)
    with pytest.raises(cl.InputError, match="from_arrays"):
        cl.frontier(model, rows[1].scores)
    with pytest.raises(cl.InputError, match="need the true concepts"):
        cl.intervention_curves(bare, model=model)
    with pytest.raises(cl.InputError, match='head "head" returned shape'):
        cl.intervention_curves(rows[1], heads=lambda scores: scores[:, :2])
