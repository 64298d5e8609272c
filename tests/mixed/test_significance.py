import numpy as np
import pytest
import sklearn
from sklearn.model_selection import GridSearchCV, GroupKFold

import conceptleak as cl
from conceptleak import MixedTreeClassifier
from conceptleak.datasets import make_world


def splits(data, **parameters):
    return MixedTreeClassifier(**parameters).fit(data).n_leaky_splits_


@pytest.mark.parametrize("world", ["null", "ent"])
def test_without_leakage_hardly_any_run_keeps_a_split(world):
    runs = [make_world(world, random_state=seed).data for seed in range(40)]
    assert all(splits(data, significance=None) > 0 for data in runs[:5])
    assert sum(splits(data) == 0 for data in runs) >= 36


@pytest.mark.parametrize("misses", [False, True])
def test_a_score_that_corrects_its_annotator_is_no_leak(misses):
    def annotated(seed):
        rng = np.random.default_rng(seed)
        concepts = rng.random((6000, 3)) < 0.5
        labels = concepts @ [2, -2, 1.5] + rng.logistic(size=6000) > 0.7
        scores = 3.0 * concepts - 1.5 + rng.normal(size=concepts.shape)
        wrong = rng.random(concepts.shape) < (0.3 * concepts if misses else 0.15)
        return cl.ConceptData.from_arrays(scores, labels, concepts=concepts ^ wrong)

    runs = [annotated(seed) for seed in range(20)]
    assert all(splits(data, exact_truth=True) > 0 for data in runs[:3])
    assert sum(splits(data) > 0 for data in runs) <= 2


def test_a_grid_search_can_pass_groups_and_calibration_rows():
    rows, patients = make_world("null", 1000).data, np.repeat(np.arange(1000), 4)
    data = rows.take(patients)
    search = GridSearchCV(MixedTreeClassifier(), {"min_samples_leaf": [100]}, cv=GroupKFold(2))
    with sklearn.config_context(enable_metadata_routing=True):
        search.fit(
            data.scores, data.labels, concepts=data.concepts, groups=patients, calibration_data=rows
        )
    assert search.best_estimator_.n_leaky_splits_ == 0


def test_a_real_leak_is_kept_on_its_own_concepts():
    model = MixedTreeClassifier().fit(make_world("on", 6000).data)
    roots = [path["leaky_splits"][0] for path in model.describe()["paths"] if path["leaky_splits"]]
    leaking = model.schema_.names[:2]
    assert len(roots) >= 3
    assert np.mean([root["column"] in list(leaking) for root in roots]) > 0.8


def test_a_patients_repeated_rows_are_not_evidence():
    rows = make_world("null", 1000).data
    patients = np.repeat(np.arange(1000), 4)
    repeated = rows.take(patients)
    assert splits(repeated) > 0
    assert MixedTreeClassifier().fit(repeated, groups=patients).n_leaky_splits_ == 0


def test_a_leak_is_found_where_every_row_has_its_own_concepts():
    wide = {"subtree_scores": "all", "min_samples_leaf": 700}
    wide["subtree_min_samples_leaf"] = 100
    assert splits(make_world("on-45", 6000).data, **wide) > 0
    assert splits(make_world("ent-45", 6000).data, **wide) == 0


def test_threads_do_not_change_the_result():
    data = make_world("on", 8000).data
    models = [MixedTreeClassifier(min_samples_leaf=20, significance=0.1, n_jobs=n) for n in (1, 2)]
    assert models[0].fit(data).describe() == models[1].fit(data).describe()


def test_the_lenet_keeps_most_of_the_accuracy_that_its_subtrees_add(real_data):
    folder = real_data / "lenet-outputs" / "sequential"
    train, test = cl.read(folder / "train.npz"), cl.read(folder / "test.npz")
    whole, tested = (
        MixedTreeClassifier(min_samples_leaf=150, significance=level).fit(train).evaluate(test)
        for level in (None, 0.05)
    )
    added = whole.mixed.accuracy - whole.hard.accuracy
    assert tested.mixed.accuracy - whole.hard.accuracy >= 0.85 * added > 0
