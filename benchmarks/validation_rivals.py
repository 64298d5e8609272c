"""The other measures of leakage that validation.py sets beside the audit."""

from __future__ import annotations

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from sklearn.model_selection import GroupKFold, StratifiedKFold

import conceptleak as cl

TITLES = {"tree_gain": "Tree gain", "xgboost": "XGBoost", "ctl": "CTL"}


def xgboost_difference(data: cl.ConceptData, seed: int) -> float:
    """Held-out log-loss of default XGBoost on the concepts, less that on concepts and scores.

    As in Makonnen et al., each model is temperature-scaled on rows of its own; here in five folds.
    """
    from xgboost import DMatrix, train

    labels = np.unique(data.labels, return_inverse=True)[1]
    settings = {"objective": "multi:softprob", "num_class": labels.max() + 1, "nthread": 1}

    def loss(logits, rows):
        return -log_softmax(logits, axis=1)[np.arange(len(rows)), labels[rows]].sum()

    def held_out_loss(inputs, training, test):
        cut = int(0.85 * len(training))
        fitting, scaling = training[:cut], training[cut:]
        model = train(settings, DMatrix(inputs[fitting], labels[fitting]), 100)
        own, held = (model.predict(DMatrix(inputs[r]), output_margin=True) for r in (scaling, test))
        sharpness = minimize_scalar(lambda s: loss(s * own, scaling), bounds=(0.01, 5)).x
        return loss(sharpness * held, test)

    splitter = StratifiedKFold if data.groups is None else GroupKFold
    folds = splitter(5, shuffle=True, random_state=seed).split(labels, labels, data.groups)
    both = np.hstack([data.concepts, data.scores])
    nats = sum(held_out_loss(data.concepts, *f) - held_out_loss(both, *f) for f in folds)
    return float(nats / len(data) / np.log(2))


def run_rivals(data: cl.ConceptData, seed: int) -> dict:
    tree = cl.MixedTreeClassifier(significance=None).fit(data)
    ctl = cl.leakage.concepts_task_leakage(data.scores, data.labels, concepts=data.concepts)
    return {"tree_gain": tree.tree_gain_, "xgboost": xgboost_difference(data, seed), "ctl": ctl}
