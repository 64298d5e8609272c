"""Section 3 and Figure 1: "is 4" and "is 5" predict parity on digits that hold neither."""

from __future__ import annotations

import numpy as np
from scipy.special import expit
from sklearn.decomposition import PCA

from conceptleak import ConceptData, MixedTreeClassifier, audit, random_concept_control
from conceptleak.data.types import Array, Floats, Json
from conceptleak.datasets import Split
from conceptleak.experiments.context import Context, each
from conceptleak.experiments.figures import figure
from conceptleak.experiments.findings import Findings
from conceptleak.experiments.pitfalls import parts
from conceptleak.experiments.pitfalls.parts import PARITY_HIDDEN
from conceptleak.nn import Schedule

_NAMES = ("is 4", "is 5")
_BRIEF, _LONG = "encoder after 1 epoch", "encoder after 10 epochs"
_EPOCHS = {_BRIEF: 1, _LONG: 10}


def run(context: Context, findings: Findings) -> None:
    train, test = parts.parity_digits(context)
    seeds = [{"seed": seed} for seed in context.seeds(5)]
    shared = {"train": train, "test": test, "head_epochs": context.size(30, quick=10)}
    components = context.map(_fit_on_first_component, seeds, **shared)
    models = {
        title: context.map(_train_parity_model, seeds, epochs=epochs, **shared)
        for title, epochs in _EPOCHS.items()
    }
    findings.note(
        f"The digits are 0, 1, 6 and 7, as in appendix C: {len(train):,} to train and "
        f"{len(test):,} to test. Both concepts are false in every row. The paper does not say how "
        "long its encoder trained, and the longer it does, the closer both probabilities get to 0."
    )
    plane = components[0]["plane"]
    _judge_accuracy(findings, models, components)
    _judge_correlation(findings, models, plane)
    audits = {
        title: context.map(_audit_parity_model, each(runs, "scores"), images=test.inputs)
        for title, runs in models.items()
    }
    _judge_audit(findings, audits)

    caption = "Figure 1. The colours of the first principal component survive in the logits."
    with figure(findings, "parity.png", caption, columns=2) as (pixels, logits):
        for axes, points in ((pixels, plane), (logits, models[_LONG][0]["logits"])):
            dots = axes.scatter(points[:, 0], points[:, 1], c=plane[:, 0], s=4, linewidths=0)
        pixels.set(title="Pixels", xlabel="first component", ylabel="second component")
        logits.set(title="Concept logits", xlabel=_NAMES[0], ylabel=_NAMES[1])
        logits.figure.colorbar(dots, label="first component")


def _fit_on_first_component(train: Split, test: Split, head_epochs: int, seed: int) -> Json:
    known, fresh = (split.inputs.reshape(len(split), -1) / 255 for split in (train, test))
    components = PCA(2, random_state=0).fit(known)
    plane = components.transform(fresh)
    schedule = Schedule(epochs=head_epochs, batch_size=64, seed=seed)
    first = components.transform(known)[:, :1], plane[:, :1]
    return {"accuracy": parts.held_out_accuracy(first, train, test, schedule), "plane": plane}


def _train_parity_model(
    train: Split, test: Split, epochs: int, head_epochs: int, seed: int
) -> Json:
    known, fresh = parts.encode((train, test), PARITY_HIDDEN, Schedule(epochs=epochs, seed=seed))
    forms = {
        "true concepts": (train.concepts.astype(np.float32), test.concepts.astype(np.float32)),
        "probabilities": (expit(known), expit(fresh)),
        "logits": (known, fresh),
    }
    schedule = Schedule(epochs=head_epochs, batch_size=64, seed=seed)
    accuracy = {
        form: parts.held_out_accuracy(inputs, train, test, schedule, scale=form == "logits")
        for form, inputs in forms.items()
    }
    scores = {
        "known": parts.as_data(known, train, _NAMES),
        "fresh": parts.as_data(fresh, test, _NAMES),
    }
    return {"accuracy": accuracy, "logits": fresh, "scores": scores}


def _audit_parity_model(known: ConceptData, fresh: ConceptData, images: Array) -> Json:
    """The verdict, and the rows of a table in bits."""
    report, control = audit(fresh, n_jobs=1), random_concept_control(fresh, images).soft
    bits = {
        "tree gain": MixedTreeClassifier(calibration=None, significance=None).fit(known).tree_gain_,
        "leakage": report.leakage.bits,
        "its lower bound": report.leakage.lower_bits,
        "what a linear head gets from the logits": control.bits,
        "and from two random concepts": np.mean(control.random_bits),
    }
    return {"verdict": report.verdict, "bits": bits}


def _judge_accuracy(
    findings: Findings, models: dict[str, list[Json]], components: list[Json]
) -> None:
    table = findings.table("Parity accuracy")
    for form, paper in (("true concepts", 50), ("probabilities", 69), ("logits", None)):
        for title, runs in models.items():
            values = each(runs, "accuracy", form)
            table.measure(f"from {form}", title, values, paper=paper, unit="%")
    row, values = "from the first principal component", each(components, "accuracy")
    without = findings.table("Without concepts")
    alone = without.measure(row, "parity accuracy", values, paper=86, unit="%")
    chance = table["from true concepts", _BRIEF]
    for form, title in (("probabilities", _BRIEF), ("probabilities", _LONG), ("logits", _LONG)):
        cell = table[f"from {form}", title]
        findings.claim(
            f"The {form} predict parity 10 points or more above the true concepts ({title}).",
            cell.mean >= chance.mean + 10,
            f"{cell} against {chance}",
        )
    findings.claim(
        "The first principal component alone gives about 86 % (within 3 points).",
        abs(alone.mean - 86) <= 3,
        f"{alone}",
    )


def _judge_correlation(findings: Findings, models: dict[str, list[Json]], plane: Floats) -> None:
    table = findings.table("Correlation with the first component")
    for column, (name, paper) in enumerate(zip(_NAMES, (0.72, 0.67), strict=True)):
        for title, runs in models.items():
            sizes = [abs(np.corrcoef(plane[:, 0], run["logits"][:, column])[0, 1]) for run in runs]
            table.measure(f'logit of "{name}", absolute value', title, sizes, paper=paper, digits=2)
    weakest = min(table.values(), key=lambda cell: cell.mean)
    findings.claim(
        "The scores hold the first principal component (correlation above 0.5).",
        weakest.mean > 0.5,
        f"at least {weakest}",
    )


def _judge_audit(findings: Findings, models: dict[str, list[Json]]) -> None:
    for title, runs in models.items():
        for row in runs[0]["bits"]:
            findings.table("Audit").measure(row, title, each(runs, "bits", row), unit="bits")
    everything = [run for runs in models.values() for run in runs]
    n_flagged = each(everything, "verdict").count("leak")
    largest_gain = max(each(everything, "bits", "tree gain"))
    findings.claim(
        "Ours: the audit flags the model, though the tree's gain is 0.",
        n_flagged == len(everything) and largest_gain == 0,
        f"`leak` in {n_flagged} of {len(everything)} runs; largest tree gain {largest_gain:g}",
    )
