"""Are the right sources named, and is `if_broken` right? For docs/sources.md.

    python benchmarks/validation_sources.py --jobs 4

Only the naming is run, not the whole audit. Runs are kept, so a stopped study resumes; give --fresh
after a change. The ICU stays need PyTorch, and physionet-2012/ in --data or $CONCEPTLEAK_DATA.
"""

from __future__ import annotations

import sys
from dataclasses import replace
from functools import cache, partial
from itertools import starmap
from zlib import crc32

import numpy as np
from sklearn.metrics import accuracy_score, r2_score, roc_auc_score
from study import Bar, Series, collect, explained_by_chance, make_parser, mean, report
from worlds.source_worlds import SourceWorld, trained_world

import conceptleak as cl
from conceptleak.data.targets import single_targets
from conceptleak.design import Design
from conceptleak.reliance.outcomes import Outcomes
from conceptleak.sources.gathering import gather_candidates
from conceptleak.sources.naming import name_leak, start_search

RUNS, HARM_RUNS = 100, 12
# At 2,000 rows the model's own accuracy is already uncertain by a point.
HARM_ROWS, SHIFTED_ROWS = 8000, 100_000
COSTLY = ("11 concepts", "20 concepts", "no predictions")
PLANTED = {
    "a measurement": SourceWorld(),
    "yes or no": SourceWorld(form="binary"),
    "text": SourceWorld(form="text"),
    "skewed": SourceWorld(form="skewed"),
    "U-shaped": SourceWorld(form="bent"),
    "dates with gaps": SourceWorld(form="dates"),
    "follows concepts": SourceWorld(form="entangled"),
    "weak": SourceWorld(on_label=0.6, on_scores=0.4),
    "five classes": SourceWorld(n_classes=5),
    "a rare class": SourceWorld(rarity=2.5),
    "a numeric target": SourceWorld(n_classes=1),
    "four visits each": SourceWorld(visits=4),
    "10 % wrong annotations": SourceWorld(error=0.1),
    "11 concepts": SourceWorld(n_concepts=11),
    "20 concepts": SourceWorld(n_concepts=20),
    "no predictions": SourceWorld(has_predictions=False),
}
HIDDEN = {
    f"cause unlisted, {name}": replace(PLANTED[name], is_hidden=True)
    for name in list(PLANTED)[:1] + list(PLANTED)[8:]
} | {
    "no leak": SourceWorld(on_scores=0.0),
    "no leak, 10 % wrong annotations": SourceWorld(on_scores=0.0, error=0.1),
    "no leak, 20 % wrong, 10,000 rows": SourceWorld(10_000, on_scores=0.0, error=0.2),
}
HIDDEN |= {"cause unlisted, trained network": partial(trained_world, is_hidden=True)}
NAMED = PLANTED | HIDDEN | {"trained network": trained_world}
BROKEN = {
    f"broken: {name}": replace(world, n_rows=HARM_ROWS, n_candidates=5)
    for name, world in PLANTED.items()
    if world.has_predictions
} | {"broken: trained network": partial(trained_world, n_rows=HARM_ROWS)}
ICU = ("broken: ICU, a planted ward", "broken: ICU, age")


def own_seed(name, seed):
    """Worlds with one seed would share their luck."""
    return crc32(f"{name} {seed}".encode())


def prepared(data, seed):
    design = Design.of(single_targets(data)[0], seed, n_jobs=1)
    return design, gather_candidates(data, design.rows)[0]


def run_named(name, seed):
    search = start_search(*prepared(NAMED[name](own_seed(name, seed)), seed))[1]
    shares = {link.terms.candidate.name: link.share.value for link in search.sources()}
    dormant = [link.terms.candidate.name for link in search.dormant()]
    cause = None if name in HIDDEN else "source"
    return {
        "shares": shares,
        "dormant": dormant,
        "is_first": list(shares)[:1] == [cause],
        "is_wrong": any(one != cause for one in shares),
        "is_dormant_found": "scores only" in dormant,
        "is_dormant_wrong": any(one not in ("scores only", "source") for one in dormant),
    }


def figure(data, labels, predictions):
    """The leading metric of `data`, on other rows, by scikit-learn."""
    metric = Outcomes.of(data).leading_metric
    if metric == "r2":
        return r2_score(labels, predictions)
    if metric == "accuracy":
        return accuracy_score(labels, predictions.argmax(axis=1))
    ranked = predictions[:, 1] if predictions.shape[1] == 2 else predictions
    return roc_auc_score(labels, ranked, multi_class="ovr")


def harm_of(data, cause, shifted, seed):
    """In points. `if_broken` shares the sampling error of the model's own figure."""
    sources = {one.name: one for one in name_leak(*prepared(data, seed)).sources}
    if cause not in sources or sources[cause].if_broken is None:
        return {}
    own, real = figure(data, data.labels, data.predictions), figure(data, *shifted)
    return {"fall": 100 * (own - real), "error": 100 * (sources[cause].if_broken - real)}


def run_broken(name, seed):
    data, *shifted = BROKEN[name](own_seed(name, seed), SHIFTED_ROWS)
    return harm_of(data, "source", shifted, seed)


@cache
def icu_stays(folder):
    return cl.datasets.load("physionet-2012", folder / "physionet-2012", features="all")


def run_icu(name, folder, seed):
    """A joint model reads the cause among its inputs. In the shift, stays with the same true
    concepts trade that one input, and the model is run again."""
    from conceptleak import nn

    stays, rng = icu_stays(folder), np.random.default_rng(seed)

    def inputs(split):
        ward = rng.random(len(split)) < np.where(split.labels, 0.7, 0.25)
        return np.column_stack([split.inputs, 2 * ward]) if "ward" in name else split.inputs

    def predict(table):
        return head.predict_proba(nn.collect_scores(encoder, nn.Examples(table, names=stays.names)))

    train, test = inputs(stays.train), inputs(stays.test)
    cause = "ward" if "ward" in name else "Age"
    columns = dict(zip([*stays.features, "ward"], test.T, strict=False))
    encoder = nn.MLP(train.shape[1], len(stays.names), hidden=(32,), seed=seed)
    rows = nn.Examples(train, stays.train.labels, concepts=stays.train.concepts, names=stays.names)
    schedule = nn.Schedule(epochs=8, batch_size=200, learning_rate=0.01, seed=seed)
    head = nn.train_joint(encoder, rows, None, schedule, concept_weight=0.1, reads="logit")
    data = cl.ConceptData.from_arrays(
        nn.collect_scores(encoder, nn.Examples(test, names=stays.names)).scores,
        stays.test.labels,
        concepts=stays.test.concepts,
        names=stays.names,
        predictions=predict(test),
        metadata=columns if cause == "ward" else {cause: columns[cause]},
        exact_truth=True,
    )
    strata = np.unique(data.concepts, axis=0, return_inverse=True)[1].ravel()
    copies = np.tile(np.arange(len(test)), 10)
    shifted, column = test[copies], list(columns).index(cause)
    first, second = (np.lexsort((rng.random(len(copies)), strata[copies])) for _ in range(2))
    shifted[first, column] = shifted[second, column]
    return harm_of(data, cause, (data.labels[copies], predict(shifted)), seed)


def naming_row(name, runs):
    shares = [run["shares"]["source"] for run in runs if run["is_first"]]
    counts = {
        "First": "is_first",
        "A wrong name": "is_wrong",
        "Dormant found": "is_dormant_found",
        "Dormant wrong": "is_dormant_wrong",
    }
    return {
        "World": name,
        "Runs": str(len(runs)),
        **{title: str(sum(run[key] for run in runs)) for title, key in counts.items()},
        "Median share": f"{np.median(shares):.2f}" if shares else "",
    }


def harm_row(name, runs):
    errors = np.array([run["error"] for run in runs])
    return {
        "World": name,
        "Runs with a figure": str(len(runs)),
        "Real fall": f"{mean(runs, 'fall'):.1f}",
        "Mean error": f"{errors.mean():+.1f}",
        "Mean size": f"{np.abs(errors).mean():.1f}",
        "Largest": f"{np.abs(errors).max():.1f}",
    }


def bars_of(named, broken):
    for name, runs in named.items():
        if name not in HIDDEN:
            yield Bar(name, "first", mean(runs, "is_first"), "≥", 0.9)
        wrong = sum(run["is_wrong"] for run in runs)
        yield Bar(name, "runs with a wrong name", wrong, "≤", explained_by_chance(len(runs)))
    for name, runs in broken.items():
        yield Bar(
            name, "mean size of error", np.mean([abs(run["error"]) for run in runs]), "≤", 1.5
        )


if __name__ == "__main__":
    options = make_parser(__doc__, "validation-sources", [*NAMED, *BROKEN, *ICU]).parse_args()
    counts = {name: RUNS // 3 if any(map(name.endswith, COSTLY)) else RUNS for name in NAMED}
    counts["a measurement"] *= 2
    series = {name: Series(partial(run_named, name), count) for name, count in counts.items()}
    series |= {name: Series(partial(run_broken, name), HARM_RUNS) for name in BROKEN}
    if options.data:
        series |= {name: Series(partial(run_icu, name, options.data), HARM_RUNS) for name in ICU}
    found = collect({name: series[name] for name in options.only if name in series}, options)
    named = {name: runs for name, runs in found.items() if name in NAMED}
    judged = {name: [run for run in runs if "error" in run] for name, runs in found.items()}
    broken = {name: runs for name, runs in judged.items() if runs}
    tables = [list(starmap(naming_row, named.items())), list(starmap(harm_row, broken.items()))]
    sys.exit(report(tables, list(bars_of(named, broken))))
