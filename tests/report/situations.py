"""A user's table for each kind of audit page, with names that a shell or a page could mistake."""

from functools import cache
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import conceptleak as cl

CONCEPTS = ["fever (high)", "חום גבוה", "cough"]
WARD, LABEL, PATIENT = "מחלקה [ward]", "outcome (30 d)", "Patient ID"


def table(n_rows=1500, *, leak=2.0, error=0.0, n_targets=0, numeric=False, truth=True):
    """The label follows three concepts and the ward. With a `leak`, so does a score."""
    rng = np.random.default_rng(0)
    concepts, ward = rng.random((n_rows, 3)) < 0.5, rng.random(n_rows) < 0.4
    logits = 8.0 * concepts - 4 + rng.normal(scale=0.7, size=concepts.shape)
    logits[:, 0] += leak * (ward - 0.4)
    risk = concepts @ [1.0, 1.5, 1.0] - 2.2 + 4 * (ward - 0.4)
    seen = (logits > 0) @ [1.0, 1.5, 1.0] - 2.2 + leak * (logits[:, 0] - 8 * concepts[:, 0] + 4) / 2
    columns = {PATIENT: [f"p{row}" for row in range(n_rows)], WARD: np.where(ward, "ICU", "other")}
    if numeric:
        columns |= {
            LABEL: 120 + 10 * (risk + rng.normal(size=n_rows)),
            "prediction": 120 + 10 * seen,
        }
    elif n_targets:
        for at in range(n_targets):
            odds = (risk if at < 2 else concepts[:, at % 3] - 0.8) + rng.logistic(size=n_rows)
            columns[f"{LABEL} {at + 1}"] = (odds > 0).astype(int)
    else:
        died = risk + rng.logistic(size=n_rows) > 0
        columns[LABEL] = np.where(died, "died", "survived")
        columns["prediction"] = np.where(seen > 0, "died", "survived")
    annotated = concepts ^ (rng.random(concepts.shape) < error)
    for at, name in enumerate(CONCEPTS):
        columns[f"{name}_logit"] = logits[:, at]
        columns |= {f"{name}_true": annotated[:, at].astype(int)} if truth else {}
    return pd.DataFrame(columns)


SITUATIONS = {
    "leak": {"error": 0.02},
    "clean": {"leak": 0.0},
    "disputed": {"leak": 0.0, "error": 0.12, "n_rows": 3000},
    "no truth": {"truth": False},
    "numeric": {"numeric": True},
    "twelve targets": {"n_targets": 12, "n_rows": 800},
}


def label_of(name):
    return f"{LABEL} *" if name == "twelve targets" else LABEL


def data(name):
    with TemporaryDirectory() as folder:
        table(**SITUATIONS[name]).to_csv(file := f"{folder}/rows.csv", index=False)
        return cl.read(file, label=label_of(name), id=PATIENT)


@cache
def audit(name):
    return cl.audit(data(name), n_jobs=1)
