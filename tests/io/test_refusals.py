"""What is unclear is refused, with a command or a call that gives the right reading."""

import shlex

import numpy as np
import pandas as pd
import pytest

import conceptleak
from conceptleak.io.predictions import reader
from tests.io.sample import (
    CLASSES,
    IDS,
    LABELS,
    LOGITS,
    NAMES,
    PROBABILITIES,
    SHUFFLED,
    TRUTH,
    N,
    assert_is_sample,
    columns,
    frame,
    read,
    save,
    save_npz,
)

OTHER = LABELS[SHUFFLED]
KNOWN = np.arange(N * 3).reshape(N, 3) % 4 > 0
FINER = np.where(TRUTH[:, 0], np.where(LABELS, "few", "many"), "none")


def table(*arguments, **more):
    return lambda: {"files": save(frame(*arguments, **more), "run (1).csv")}


def beside(ours, theirs, option="truth"):
    return lambda: {"files": save(ours), option: save(theirs.iloc[SHUFFLED], "their's.csv")}


def workbook():
    with pd.ExcelWriter("p.xlsx") as book:
        frame(scores=-LOGITS).to_excel(book, sheet_name="train")
        frame().to_excel(book, sheet_name="test set")
    return {"files": "p.xlsx"}


def unnamed_keys():
    np.savez("p.npz", u=LOGITS, v=TRUTH, w=LABELS, names=NAMES)
    return {"files": "p.npz"}


def inverted_mask():
    return {"files": save_npz(concepts=TRUTH * KNOWN, gaps=~KNOWN), "mask": "gaps"}


def equal(name, expected):
    return lambda data: np.testing.assert_array_equal(getattr(data, name), expected)


# What writes the files and gives the first options; and the check of what is read in the end.
CASES = {
    "two labels": (table(label=OTHER, y_true=LABELS), assert_is_sample),
    "a coordinate y": (table(label=None, x=OTHER, y=OTHER, diagnosis=LABELS), assert_is_sample),
    "a label with a score": (
        table(label=None, **{"is ill": LABELS, "is ill_logit": LOGITS.sum(axis=1)}),
        assert_is_sample,
    ),
    "a second task": (table(cured=OTHER, cured_logit=LOGITS[:, 0]), assert_is_sample),
    "a misspelt option": (lambda: {"files": save(frame()), "label": "lable"}, assert_is_sample),
    "a missing label": (table(label=[None, *LABELS[1:]]), equal("labels", LABELS[1:])),
    "another word for scores": (table(score="*_out"), assert_is_sample),
    "another word for truth": (table("rater1_*"), assert_is_sample),
    "bare scores": (table(None, "*", age=np.arange(N)), equal("scores", LOGITS)),
    "two models": (table(score="a_*_logit", **columns("b_*_logit", -LOGITS)), assert_is_sample),
    "two scores": (table(**columns("logit_*", -LOGITS)), assert_is_sample),
    "two truths": (table(**columns("*_gt", 1 - TRUTH)), assert_is_sample),
    "two predictions": (
        table(y_prob=PROBABILITIES[:, 0], head_prob=PROBABILITIES[:, 1]),
        equal("predictions", PROBABILITIES[:, :1]),
    ),
    "predictions of another task": (table(y_pred=np.char.add("x", CLASSES)), assert_is_sample),
    "logits named as probabilities": (table(score="*_prob"), equal("scale", "logit")),
    "probabilities named as logits": (table(scores=PROBABILITIES), equal("scale", "probability")),
    "uncertain truth": (
        table(mass_true=[-1, *TRUTH[1:, 0]]),
        equal("concepts", np.vstack([[np.nan, *TRUTH[0, 1:]], TRUTH[1:]])),
    ),
    "finer levels": (table(mass_true=FINER), assert_is_sample),
    "patients as ids": (table(id=np.arange(N) // 4), equal("groups", np.arange(N) // 4)),
    "ids under another name": (
        beside(frame(None, label=None, id=IDS), frame(score=None, record=IDS)),
        assert_is_sample,
    ),
    "labels in both files": (
        beside(frame(None, label=OTHER, id=IDS), frame(score=None, id=IDS)),
        assert_is_sample,
    ),
    "a measurement in both files": (
        beside(
            frame(None, "*", id=IDS, weight=LOGITS[:, 0]),
            frame("*", None, id=IDS, weight=LOGITS[:, 0]),
        ),
        assert_is_sample,
    ),
    "Windows-1252": (
        lambda: {"files": save(frame(label=np.char.add("très ", CLASSES)), encoding="cp1252")},
        equal("labels", np.char.add("très ", CLASSES)),
    ),
    "two sheets": (workbook, assert_is_sample),
    "unnamed keys": (unnamed_keys, assert_is_sample),
    "two arrays of truth": (lambda: {"files": save_npz(attributes=1 - TRUTH)}, assert_is_sample),
    "a third axis": (
        lambda: {"files": save_npz(logits=np.stack([LOGITS] * 3, axis=1), concepts=None)},
        equal("scores", np.tile(LOGITS, 3)),
    ),
    "an inverted mask": (inverted_mask, equal("concepts", np.where(KNOWN, TRUTH, np.nan))),
}


def suggested(message):
    assert "Most likely:" in message, message
    return message.partition("Most likely:")[2].split("\n")[1].strip()


@pytest.mark.parametrize("case", CASES)
def test_the_printed_command_gives_the_right_reading(case, run, monkeypatch):
    write, check = CASES[case]
    options, read_files, results = write(), reader.read_files, []

    def read_and_stop(*arguments, **keywords):
        results.append(read_files(*arguments, **keywords))
        raise conceptleak.InputError("The audit itself is not needed.")

    monkeypatch.setattr(reader, "read_files", read_and_stop)
    words = ["audit", options.pop("files")]
    outcome = run(*words, *(word for name in options for word in (f"--{name}", options[name])))
    assert (outcome.status, results) == (2, [])
    for _ in range(3):
        if not results:
            program, *words = shlex.split(suggested(outcome.err))
            assert program == "conceptleak"
            outcome = run(*words)
    check(results[0])


def test_the_command_that_annotate_prints_runs(run):
    refused = run("annotate", save(frame("rater1_*")), "--disputed", "--out", "sheet.csv")
    outcome = run(*shlex.split(suggested(refused.err))[1:])
    assert (outcome.status, 'True concepts: "rater1_*"' in outcome.err) == (0, True)


@pytest.mark.parametrize("case", ["two labels", "finer levels", "ids under another name"])
def test_the_printed_call_gives_the_right_reading(case):
    write, check = CASES[case]
    with pytest.raises(conceptleak.InputError) as raised:
        read(**write())
    check(eval(suggested(str(raised.value))))


def many_rows(**more):
    """Three hundred rows of pure scores. The model's lone score is for the class "ill"."""
    random = np.random.default_rng(0)
    truth = random.integers(0, 2, (300, 3))
    logits = 4.0 * truth - 2 + random.normal(size=truth.shape)
    is_ill = truth.sum(axis=1) + random.normal(size=300) > 1.5
    table = columns("*_true", truth) | columns("*_logit", logits)
    return pd.DataFrame(table | {"label": np.where(is_ill, "ill", "well"), **more})


STAYS = many_rows(**{"Stay no": range(300)}).iloc[np.arange(400) // 4]


@pytest.mark.parametrize(
    ("table", "told"),
    [
        (many_rows(**{"data split": ["train", "test"] * 150}), "Read 150 rows"),
        (many_rows().eval("y_logit = mass_logit + edema_logit + streaks_logit"), 'that of "ill"'),
        (STAYS.assign(mass_logit=STAYS.mass_logit + np.linspace(0, 0.1, 400)), "100 groups"),
    ],
)
def test_what_stops_an_audit_prints_the_command_that_settles_it(run, table, told):
    refused = run("audit", save(table), "--jobs", 1)
    assert refused.status == 2
    outcome = run(*shlex.split(suggested(refused.err))[1:])
    assert (outcome.status, told in outcome.err) == (0, True)
