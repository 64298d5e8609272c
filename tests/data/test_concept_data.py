import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import conceptleak as cl
from conceptleak import ConceptData, InputError
from conceptleak.data.scales import binarize, to_logits, to_probabilities
from conceptleak.data.schema import ConceptSchema
from conceptleak.data.text import printable

NAMES = ["hue::red", "hue::blue", "wing::grey", "wing::brown", "crest"]
TRUTH = np.array([[1, 0, 1, 1, 0], [0, 1, 0, 1, 1], [0, 1, 0, 0, 1]])


def test_levels_join_only_where_the_truth_is_one_hot():
    concepts = ConceptSchema.infer(NAMES, TRUTH).concepts
    assert [(own.name, own.columns) for own in concepts] == [
        ("hue", (0, 1)),
        ("wing::grey", (2,)),
        ("wing::brown", (3,)),
        ("crest", (4,)),
    ]


def test_frames_are_matched_by_name_and_arrays_by_position():
    truth = pd.DataFrame(TRUTH, columns=NAMES)
    by_name = ConceptData.from_arrays(truth / 2, concepts=truth.iloc[:, ::-1])
    by_position = ConceptData.from_arrays(TRUTH / 2, concepts=truth)
    for data in (by_name, by_position):
        assert data.names == NAMES
        assert (data.concepts == TRUTH).all()


def test_minus_one_is_absent_only_where_there_is_no_zero():
    assert (ConceptData.from_arrays(TRUTH, concepts=2 * TRUTH - 1).concepts == TRUTH).all()
    with pytest.raises(InputError, match='row index 2, column "c0": found -1'):
        ConceptData.from_arrays([[0.1]] * 3, concepts=[[0], [1], [-1]])


def test_the_scales_agree_with_each_other():
    schema = ConceptSchema.infer(NAMES, TRUTH)
    logits = np.random.default_rng(0).normal(size=(50, 5))
    probabilities = to_probabilities(logits, "logit", schema)
    np.testing.assert_allclose(probabilities[:, 0], expit(logits[:, 0] - logits[:, 1]))
    np.testing.assert_allclose(probabilities[:, 2:], expit(logits[:, 2:]))
    back = to_logits(probabilities, "probability", schema)
    np.testing.assert_allclose(back, to_logits(logits, "logit", schema))
    assert (binarize(logits, "logit", schema) == (probabilities > 0.5)).all()
    assert np.isfinite(to_logits(TRUTH, "probability", schema)).all()


def test_embeddings_are_named_after_their_concepts():
    data = ConceptData.from_arrays(TRUTH, names=NAMES, extra=np.zeros((3, 5, 8)))
    assert data.take([0]).extra["crest embedding"].shape == (1, 8)


def test_control_characters_are_spelt_out():
    assert printable("é\x1b[2J\n\u202e") == r"é\x1b[2J\n\u202e"


def test_every_top_level_name_loads():
    assert all(getattr(cl, name) is not None for name in dir(cl))


def test_help_imports_nothing_heavy():
    code = (
        "import sys; from conceptleak.cli import main; main(['--help']);"
        "sys.exit(bool({'numpy', 'numba', 'pandas', 'sklearn', 'torch'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0
