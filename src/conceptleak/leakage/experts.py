"""Probes that learnt from no audited label: one fitted on training rows, and the user's head.

The audited rows decide how much of an expert is used, so one that misleads gets no weight.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import logit

from conceptleak.data.arrays import encode
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.labels import class_codes
from conceptleak.data.types import Floats, Ints
from conceptleak.leakage.baseline import fit_baseline
from conceptleak.leakage.features import Features, build_features, fit_span
from conceptleak.leakage.linear_probe import LinearProbe
from conceptleak.leakage.probe import Inputs, NetworkProbe
from conceptleak.leakage.sample import Sample
from conceptleak.stats.folds import assign_folds
from conceptleak.stats.network import Classes, Network
from conceptleak.stats.parallel import run_tasks
from conceptleak.stats.softmax import logits_of
from conceptleak.stats.strata import Strata

# The mean of a few networks is a much better probe than one. It decides only power.
_NETWORKS = 3
_VALIDATION_PARTS = 8
_SURE = 1e-6


@dataclass(frozen=True, eq=False)
class Expert:
    """Logits for the audited rows, each (classes, rows).

    Attributes:
        probes: what the scores add, by each of the expert's models.
        baseline: its q(label | concepts), if it has one. The audit's reference may use it too, so
            that knowing the concepts better does not count as a leak.
    """

    probes: list[Floats]
    baseline: Floats | None = None

    def take(self, rows: Ints) -> Expert:
        baseline = None if self.baseline is None else self.baseline.take(rows, axis=1)
        return Expert([probe.take(rows, axis=1) for probe in self.probes], baseline)


def members_of(experts: list[Expert], offset: Floats) -> tuple[list[Floats], list[Floats]]:
    """What the experts would add to `offset`: from the concepts alone, and from the scores."""
    return (
        [expert.baseline - offset for expert in experts if expert.baseline is not None],
        [probe for expert in experts for probe in expert.probes],
    )


def pool_rows(
    data: ConceptData, codes: Ints, train: ConceptData, train_codes: Ints, rng: np.random.Generator
) -> Sample | None:
    """The audited rows and then the training rows, as one sample.

    `train` has the columns, scale, extra carriers and `given` of `data`, and its codes name the
    same classes. Its rows of other classes are left out; if that is all, the result is None.
    """
    kept = np.flatnonzero(np.isin(train_codes, codes))
    if not len(kept):
        return None
    both = (data, train.take(kept))
    groups = [
        np.arange(len(part)) if part.groups is None else encode(part.groups)[1] for part in both
    ]
    truth = np.vstack([part.concepts for part in both if part.concepts is not None])
    pooled = replace(
        data,
        scores=np.vstack([part.scores for part in both]),
        concepts=truth,
        groups=np.append(groups[0], groups[1] + len(data)),
        extra={name: np.vstack([part.extra[name] for part in both]) for name in data.extra},
        given={name: np.concatenate([part.given[name] for part in both]) for name in data.given},
    )
    return Sample.of(pooled, truth, np.append(codes, train_codes[kept]), rng)


def learn_expert(
    pooled: Sample, n_audited: int, rng: np.random.Generator, n_jobs: int | None
) -> Expert:
    """Fit the audit's own models on the rows of `pooled` that follow the audited ones."""
    for_span, for_control, *for_networks = rng.spawn(2 + _NETWORKS)
    audited, training = np.split(np.arange(len(pooled)), [n_audited])
    features = build_features(pooled, fit_span(pooled, for_span))
    baseline = fit_baseline(pooled, features.span, training)
    offset = logits_of(baseline.probabilities)
    given = (pooled, features, offset, training, audited)
    tasks = [partial(_linear_logits, *given, baseline.terms)]
    if NetworkProbe.suits(pooled, features, training):
        tasks.append(partial(_network_logits, *given, for_control, reads="concepts"))
        tasks += [partial(_network_logits, *given, seed, reads="scores") for seed in for_networks]
    linear, *curved = run_tasks(tasks, "Learning from the training rows", n_jobs)
    if not curved:
        return Expert([linear], offset[:, :n_audited])
    reference = offset[:, :n_audited] + curved[0]
    if pooled.has_measurements:
        tasks = [
            partial(_fresh_control, pooled, training, audited, seed)
            for seed in rng.spawn(_NETWORKS)
        ]
        reference = np.mean([reference, *run_tasks(tasks, "Learning the conditions", n_jobs)], 0)
    return Expert([linear, np.mean(curved[1:], axis=0)], reference)


def _fresh_control(
    pooled: Sample, training: Ints, audited: Ints, rng: np.random.Generator
) -> Floats:
    """A network on the conditions without their curves, and with no regression beneath it.

    It follows measurements better than the control does, and what it misses inflates a leak.
    """
    terms = pooled.concepts[:, ~pooled.curves]
    inputs = np.ascontiguousarray(2 * (terms - terms.mean(axis=0)))
    is_held = (
        assign_folds(pooled.labels[training], pooled.groups.take(training), _VALIDATION_PARTS, rng)
        == 0
    )
    network = Network(inputs.shape[1], pooled.n_classes, rng)
    target = Classes(np.zeros((pooled.n_classes, len(pooled)), dtype=np.float32), pooled.labels)
    network.fit(inputs, target, training[~is_held], training[is_held], rng)
    return network(inputs[audited])


def _linear_logits(
    pooled: Sample, features: Features, offset: Floats, training: Ints, audited: Ints, terms: Floats
) -> Floats:
    terms = terms.take(pooled.strata.ids, axis=1)
    return LinearProbe(pooled, features, terms, offset, training).logits(audited)


def _network_logits(
    pooled: Sample,
    features: Features,
    offset: Floats,
    training: Ints,
    audited: Ints,
    rng: np.random.Generator,
    *,
    reads: Inputs,
) -> Floats:
    network = NetworkProbe(pooled, features, offset, training, rng, reads=reads)
    return network.logits(audited)


def head_expert(data: ConceptData, sample: Sample) -> Expert | None:
    """The predictions of `data`, whose rows are those of `sample`, as logits.

    They must come from a head that reads nothing but the scores and extra carriers. Each stratum's
    mean is taken out, so that they cannot gain by what the head knows of the concepts.
    """
    if data.predictions is None or data.labels is None:
        return None
    outputs, classes = data.predictions, data.labels[Strata(sample.labels).first_rows]
    if data.label_kind == "numeric":
        # `classes` holds one number from each bin.
        logits = np.outer(classes - classes.mean(), outputs - outputs.mean())
    elif outputs.ndim == 1:
        logits = classes[:, None] == outputs
    else:
        named = np.unique(classes) if data.prediction_classes is None else data.prediction_classes
        columns = class_codes(classes, named, unseen=-1)
        # A class that the head does not know is as likely in every row.
        logits = _class_logits(outputs).T[columns] * (columns >= 0)[:, None]
    logits = logits.astype(np.float64)
    logits -= logits.mean(axis=0)
    logits = np.ascontiguousarray(logits / (logits.std() or 1.0), dtype=np.float32)
    return Expert([logits - sample.strata.means(logits).take(sample.strata.ids, axis=1)])


def _class_logits(outputs: Floats) -> Floats:
    """Of (rows, classes) probabilities or logits, or of one column for the second of two."""
    outputs = np.clip(outputs.astype(np.float64), -1e4, 1e4)
    if outputs.min() >= 0 and outputs.max() <= 1:
        outputs = np.clip(outputs, _SURE, 1 - _SURE)
        outputs = logit(outputs) if outputs.shape[1] == 1 else np.log(outputs)
    return np.hstack([-outputs, outputs]) if outputs.shape[1] == 1 else outputs
