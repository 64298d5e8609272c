from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, r2_score, roc_auc_score

import conceptleak as cl
from conceptleak.data.head import adapt_head
from conceptleak.reliance.altered import after_corrections
from tests.sources.worlds import WEIGHTS, design_of, named, ward_world


def rare(data):
    """One in five of the second class stays, so that the AUC leads."""
    return data.take((data.labels == 0) | (np.arange(len(data)) % 5 == 0))


@pytest.mark.parametrize(
    ("kind", "alter", "metric"),
    [
        ("classes", lambda data: data, lambda y, p: accuracy_score(y, p > 0.5)),
        ("classes", rare, roc_auc_score),
        ("numeric", lambda data: data, r2_score),
    ],
    ids=["accuracy", "auc", "r2"],
)
def test_if_broken_is_what_a_real_shift_gives(kind, alter, metric):
    data = alter(ward_world(8000, label_kind=kind))
    shifted = alter(ward_world(50_000, 1, is_broken=True, label_kind=kind, metadata=None))
    own, real = (metric(rows.labels, rows.predictions.ravel()) for rows in (data, shifted))
    assert own - real > 0.07
    assert named(data).sources[0].if_broken == pytest.approx(real, abs=0.02)


def test_no_figure_is_given_where_no_row_goes_against_the_link():
    data = ward_world()
    ward = data.metadata["ward"]
    labels = np.where(ward == "A", 1, np.where(ward == "B", 0, data.labels))
    (source,) = named(replace(data, labels=labels)).sources
    assert source.if_broken is None and source.effective_rows


def test_corrections_set_wrong_concepts_to_their_states_mean():
    data = ward_world(leak=4.0)
    corrected = data.scores.copy()
    for scores, truth in zip(corrected.T, data.concepts.T, strict=True):
        means = np.array([scores[truth == state].mean() for state in (0, 1)])
        wrong = (scores > 0) != truth
        scores[wrong] = means[truth[wrong]]
    head = adapt_head(cl.LinearHead(0.7 * WEIGHTS[None], np.zeros(1)), data)
    expected = accuracy_score(data.labels, corrected @ WEIGHTS > 0)
    assert abs(expected - accuracy_score(data.labels, data.scores @ WEIGHTS > 0)) > 0.01
    assert after_corrections(design_of(data), head)["accuracy"] == pytest.approx(expected)


def test_the_first_screen_has_the_name_and_the_harm_and_names_stay_text():
    data, name = ward_world(leak=1.5), "<b>ward</b>"
    audit = cl.audit(data, metadata={name: data.metadata["ward"]}, n_jobs=1)
    (source,), own = audit.sources, audit.head.leading.overall
    assert audit.harm == "if_broken"
    said = " ".join(str(audit).split())
    assert f'{source.share:.0%} of it goes with "{name}"' in said
    assert f"falls from {own:.0%} to {source.if_broken:.0%}, below a model on concepts" in said
    assert name not in audit.html() and "&lt;b&gt;ward" in audit.html()
    assert cl.AuditResult.from_dict(audit.to_dict()).sources == audit.sources
