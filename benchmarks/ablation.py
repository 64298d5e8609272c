"""What each special case of the leakage measure earns: paired runs with it, and without it.

    python benchmarks/ablation.py [--data DIR] [--only WORLD ...] [--fraction F]

The rule: a part stays only if, in some world, its removal adds a false `leak` or a bound above the
truth; or costs over 3 points of power, in two runs or more; or over 0.01 bits of RMSE; or doubles
the time. The LeNet, with its training rows, must still give 1.55 bits and certify 1.42.
The worlds are development worlds. Confirm any removal on the others,
with validation_families.py and validation_truth.py.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import joblib
import numpy as np
from study import Series, collect, make_parser, report
from worlds.families import DEVELOPMENT_FAMILIES, make_family_world

import conceptleak as cl
from conceptleak.leakage import assessment, detection, estimate, exact, features, location
from conceptleak.leakage.features import Block
from conceptleak.leakage.prefitted import head_as_probe
from conceptleak.leakage.sample import Sample
from conceptleak.stats.network import Network

REGRESSORS = "stats.residuals.Regressors"


def giving(value):
    return lambda *_, **__: value


def unchanged(first, *_, **__):
    return first


def without(block, derived=features._derived):
    return lambda *given: (part for part in derived(*given) if part[0] != block)


def plain_ridge(features, values, labels, fitted, groups):
    is_linear = features.blocks[:, None] == 0
    return np.where(is_linear, 0.1, 0.002).astype(np.float32) + np.zeros(len(fitted), np.float32)


def no_logits(inputs, labels, counts, held, rng):
    return np.zeros((len(counts), len(held)))


def alone(sample, fit, suspects, rng, n_jobs):
    clean = fit.features.of_carriers(~suspects)
    return estimate.estimate_leakage(sample, clean, fit.cross_fit, None, n_jobs)


def adding_nothing(sample, features, offset, folds):
    return 0 * offset


def no_evidence(values, labels, expected, folds, units):
    return np.zeros_like(expected)


def nobody(sample, *_):
    return np.zeros((2, sample.n_carriers), dtype=bool)


def unaided(sample, fit, features, prefitted, *rest, **options):
    return exact.judge_exactly(sample, fit, features, [], *rest, **options)


@dataclass(frozen=True)
class Part:
    """`patches` remove it. `studies` are those it can touch; without `refits`, one fit serves."""

    patches: dict[str, object]
    studies: str
    refits: bool = True


PARTS = {
    "critics' tests": Part({"leakage.exact._MAIN_SHARE": 1 - 1e-9}, "whole-test", False),
    "gamma tails": Part({"leakage.detection._gamma_tail": detection._gumbel_tail}, "test"),
    "sums of wide carriers": Part({"leakage.detection._WIDE_CARRIERS_WEIGHT": 1e-30}, "test"),
    "normal scores": Part({"leakage.features._normal_scores": lambda v, _: 0 * v}, "error"),
    "curves": Part({"leakage.features._derived": without(Block.CURVE)}, "test error"),
    "unique parts": Part({"leakage.features._derived": without(Block.UNIQUE)}, "test"),
    "crossed terms": Part({"leakage.features._derived": without(Block.OTHER_STATE)}, "test"),
    "whitened embeddings": Part({"leakage.features._whitened": unchanged}, "embedding"),
    "products as regressors": Part({f"{REGRESSORS}._screen": giving([])}, "error model"),
    "learned regressors": Part({f"{REGRESSORS}.with_learned_terms": unchanged}, "model"),
    "pairs in the baseline": Part({"leakage.baseline._screen_pairs": giving([])}, "error model"),
    "screening": Part({"leakage.linear_probe.prior_variances": plain_ridge}, "error"),
    "single weights in screening": Part({"leakage.screening._MANY_CLASSES": 10**6}, "classes"),
    "network probe": Part({"leakage.probe._FEWEST_FOR_NETWORK": 10**9}, "error model"),
    "entropy bound": Part({"leakage.bound._ENTROPY_ERRORS": 1e6}, "bound", False),
    "stacked network": Part({"leakage.stacking._network": no_logits}, "model"),
    "stacked forest": Part({"leakage.stacking._forest": no_logits}, "model"),
    "both discriminants": Part({"leakage.stacking.log_likelihoods": no_evidence}, "model"),
    "discriminant probe": Part({"leakage.estimate.discriminant_probe": adding_nothing}, "model"),
    "suspects": Part({"leakage.model_based.find_suspects": nobody}, "guard", False),
    "curvature tests": Part({"leakage.suspects._CURVED_Z": np.inf}, "guard", False),
    "directed tests": Part({"leakage.suspects._Tests._directed": giving([0.0])}, "guard", False),
    "matching": Part({"leakage.model_based.structure_share": giving(1.0)}, "guard", False),
    "refit beside suspects": Part({"leakage.model_based._beside_suspects": alone}, "guard", False),
    "cosine terms": Part({"leakage.sample._MOST_CURVES": 1}, "measured"),
    "priors from other paths": Part({"leakage.location._TELLING_Z": np.inf}, "paths"),
    "pools in paths": Part({"leakage.location._POOLED_SHARE": 1e-30}, "paths"),
    "the head as a probe": Part({"leakage.assessment.judge_exactly": unaided}, "head", False),
}


def coin_world(form: str, size: float, n_rows: int, seed: int) -> cl.ConceptData:
    """Six concepts, and a fair coin for a label, which reaches the scores' noise in one `form`."""
    rng = np.random.default_rng(seed)
    concepts, labels = rng.integers(2, size=(n_rows, 6)), rng.integers(2, size=n_rows)
    noise, shift, extra = rng.normal(size=concepts.shape), size * (2 * labels - 1), {}
    if form == "heavy":
        noise = rng.standard_t(2, concepts.shape)
    if form in ("one", "heavy", "skewed", "shared"):
        noise[:, 0] += shift
    if form == "shared":
        noise += 2 * rng.normal(size=(n_rows, 1))
    elif form == "all":
        noise += shift[:, None] / np.sqrt(6)
    elif form == "spread":
        noise[:, 0] *= np.exp(shift)
    elif form == "crossed":
        noise[:, 0] += shift * (2 * concepts[:, 1] - 1)
    elif form == "triple":
        noise[:, 0] = np.abs(noise[:, 0]) * np.sign(shift * noise[:, 1] * noise[:, 2])
    elif form in ("side", "embedding"):
        extra["side"] = rng.normal(size=(n_rows, 40)) + shift[:, None] / np.sqrt(40)
        if form == "embedding":
            extra["side"] += rng.normal(size=(n_rows, 5)) @ rng.normal(size=(5, 40))
    scores = 3.0 * concepts - 1.5 + noise
    scores = np.expm1(scores) if form == "skewed" else scores
    return cl.ConceptData.from_arrays(scores, labels, concepts=concepts, extra=extra, scale="logit")


def measured_world(shape: str, leak: float, seed: int) -> cl.ConceptData:
    """Three measurements, a function of which is in the first score and in the label."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(1200, 3))
    function = {
        "bend": np.tanh(3 * np.abs(values[:, 0]) - 2),
        "ring": np.sign(np.square(values).sum(axis=1) - 2.4),
        "saddle": np.tanh(values[:, 0] * values[:, 1]) / 2,
    }[shape]
    labels = (rng.random(1200) < 0.5 + 0.45 * function).astype(int)
    scores = values + 0.4 * rng.normal(size=values.shape)
    scores[:, 0] += 1.5 * function + leak * labels
    return cl.ConceptData.from_arrays(scores, labels, concepts=values, scale="raw")


def known(name: str, n_rows: int, seed: int) -> tuple[cl.ConceptData, float]:
    world = cl.datasets.make_world(name, n_rows, random_state=seed)
    return world.data, world.leakage_bits


def family(leak: str | None, seed: int, first_seed: int = 0) -> tuple[cl.ConceptData, float]:
    name = DEVELOPMENT_FAMILIES[seed % len(DEVELOPMENT_FAMILIES)]
    world = make_family_world(name, leak, n_rows=1500, random_state=first_seed + seed)
    return world.data, world.leakage_bits


def some_rows(path: Path, n_rows: int, seed: int) -> tuple[cl.ConceptData, None]:
    data = cl.read(path)
    return data.take(np.random.default_rng(seed).permutation(len(data))[:n_rows]), None


@dataclass(frozen=True)
class Case:
    """`draw` gives a seed's data, and its leakage: None if that is above 0 and unknown."""

    draw: Callable[[int], tuple[cl.ConceptData, float | None]]
    studies: str
    runs: int


def cases(folder: Path | None) -> dict[str, Case]:
    def coin(*recipe):
        return lambda seed: (coin_world(*recipe, seed), None)

    faint = {"one": 0.16, "all": 0.18, "heavy": 0.26, "skewed": 0.18, "shared": 0.22}
    faint |= {"spread": 0.15, "crossed": 0.22, "side": 0.26}
    found = {f"faint {k}": Case(coin(k, v, 400), "test whole-test", 30) for k, v in faint.items()}
    found["faint embedding"] = Case(coin("embedding", 0.28, 400), "test embedding", 40)
    for form in ("one", "all"):
        found[f"paths {form}"] = Case(coin(form, 0.3, 800), "paths", 10)
    sizes = {"small-leak": 650, "on-8": 1300, "entleak-10": 1300, "var-6": 1300, "xor-6": 1300}
    sizes |= {"heavy-6": 1200, "skewed-6": 1200, "patients-leak-6": 1200, "entx-8": 1200}
    for name, n_rows in sizes.items():
        found[name] = Case(partial(known, name, n_rows), "error bound", 4)
    found["triple"] = Case(coin("triple", 1.0, 3000), "error whole-test", 4)
    found["head"] = Case(coin("side", 0.6, 300), "head", 5)
    found["twins"] = Case(partial(known, "twins-30", 3000), "classes bound", 1)
    for leak, runs in ((None, 8), ("own", 6)):
        found[f"families, {leak or 'no'} leak"] = Case(partial(family, leak), "model guard", runs)
    for leak, runs in ((None, 28), ("entangled", 8)):
        draw = partial(family, leak, first_seed=100)
        found[f"more families, {leak or 'no'} leak"] = Case(draw, "guard", runs)
    found["deep-30"] = Case(partial(known, "deep-30", 2000), "model guard", 2)
    for shape, leak in (("bend", 0.0), ("ring", 0.0), ("saddle", 1.0)):
        draw = partial(measured_world, shape, leak)
        found[shape] = Case(
            lambda s, d=draw, k=leak: (d(s), None if k else 0.0), "model guard measured", 3
        )
    if folder:
        lenet = folder / "lenet-outputs/sequential/test.npz"
        icu = folder / "model-outputs/icu/plain.npz"
        found["lenet"] = Case(partial(some_rows, lenet, 2000), "error bound classes", 1)
        found["faint lenet"] = Case(partial(some_rows, lenet, 110), "test whole-test", 30)
        found["faint icu"] = Case(partial(some_rows, icu, 900), "test whole-test", 30)
    return found


@contextmanager
def remembered_networks() -> Iterator[None]:
    """Most removals leave most networks as they were, and those are not fitted again."""
    fitted, fit = {}, Network.fit

    def fit_once(network, *given):
        key, rng = joblib.hash(given), given[-1]
        if key not in fitted:
            fit(network, *given)
            fitted[key] = dict(vars(network)), rng.bit_generator.state
        state, rng.bit_generator.state = fitted[key]
        vars(network).update(state)

    with patch.object(Network, "fit", fit_once):
        yield


def measure(data: cl.ConceptData, study: str, fits: dict, seed: int) -> dict:
    """Only as much of an audit as the study reads."""
    rng = np.random.default_rng(seed)
    sample = Sample.of(data, data.concepts, np.unique(data.labels, return_inverse=True)[1], rng)
    if study in ("test", "embedding", "paths"):
        seen = features.build_features(sample, features.fit_regressors(sample, rng))
        evidence = detection.Evidence(sample, seen, None)
        if study != "paths":
            return {"found": float(detection.detect(evidence, rng, 1).p_value <= 0.04)}
        paths = location.locate(evidence, data.concepts[:, 3:] @ [1, 2, 4], 8, rng, 1)
        return {"found": np.mean([path.q_value <= 0.05 for path in paths])}

    if "fit" not in fits:
        fits["fit"] = estimate.fit_estimate(sample, np.random.default_rng([seed, 1]), 1)
    parts = {"bound": study in ("bound", "model", "guard", "head")}
    if study == "head":
        logits = np.outer(data.extra["side"].sum(axis=1), [-1, 1]) + 0.0
        parts["head"] = head_as_probe(replace(data, predictions=logits), sample)
    found = assessment.assess(sample, fits["fit"], rng, 1, **parts)
    figures = {"bits": found.bits, "lower": found.lower_bits} if study != "whole-test" else {}
    return {"found": float(found.rejects), **figures}


def run(case: Case, seed: int) -> dict:
    data, truth = case.draw(seed)
    shared, found = {}, {}
    with remembered_networks():
        for study in case.studies.split():
            found[f"{study}: whole"] = measure(data, study, shared, seed)
            for name, part in PARTS.items():
                if study in part.studies.split():
                    with ExitStack() as stack:
                        for target, value in part.patches.items():
                            stack.enter_context(patch(f"conceptleak.{target}", value))
                        fits = {} if part.refits else shared
                        found[f"{study}: {name}"] = measure(data, study, fits, seed)
    return {"truth": truth, "found": found}


def losses(runs: list[dict], study: str, name: str) -> Iterator[tuple[str, float, bool]]:
    """What a removal costs in one world, and whether the rule then keeps the part."""
    truth = runs[0]["truth"]

    runs = [run for run in runs if f"{study}: {name}" in run["found"]]

    def pair(figure: str) -> list[np.ndarray]:
        keys = (f"{study}: whole", f"{study}: {name}")
        return [np.array([run["found"][key].get(figure) or 0.0 for run in runs]) for key in keys]

    lost = np.subtract(*pair("found"))
    if truth == 0:
        yield "false leaks", -lost.sum(), lost.sum() < 0
    else:
        yield "points of power", 100 * lost.mean(), lost.mean() > 0.03 and lost.sum() >= 2
    if truth is None:
        for figure in ("bits", "lower"):
            gap = np.subtract(*pair(figure)).mean()
            yield figure, gap, figure == "bits" and gap > 0.01
    elif truth or study not in ("model", "guard"):
        both = np.logical_and(*pair("found")) | (study not in ("model", "guard"))
        if both.any():
            before, after = (np.sqrt(np.mean((bits - truth)[both] ** 2)) for bits in pair("bits"))
            yield "RMSE", after - before, after - before > 0.01
        before, after = (np.sum(lower > truth) for lower in pair("lower"))
        yield "bounds too high", after - before, after > before
        yield "lower", np.subtract(*pair("lower")).mean(), False


def main() -> int:
    options = make_parser(__doc__, "ablation", list(cases(Path()))).parse_args()
    chosen = {name: case for name, case in cases(options.data).items() if name in options.only}
    series = {name: Series(partial(run, case), case.runs) for name, case in chosen.items()}
    found, rows = collect(series, options), []
    for name, part in PARTS.items():
        costs = [
            (f"{world}: {amount:+.3g} {what}", keeps)
            for world, runs in found.items()
            for study in set(part.studies.split()) & set(chosen[world].studies.split())
            if f"{study}: {name}" in runs[0]["found"]
            for what, amount, keeps in losses(runs, study, name)
            if abs(amount) > 0.004
        ]
        reasons = [f"**{cost}**" if keeps else cost for cost, keeps in costs]
        stays = "yes" if any(keeps for _, keeps in costs) else "no"
        rows.append({"Part": name, "Stays": stays, "Its removal costs": "; ".join(reasons)})
    return report([rows], [])


if __name__ == "__main__":
    sys.exit(main())
