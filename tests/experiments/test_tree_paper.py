import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from conceptleak import ConceptData
from conceptleak.cli import main
from conceptleak.experiments.context import Context
from conceptleak.experiments.findings import Table, rises
from conceptleak.experiments.networks import Run
from conceptleak.experiments.tree_paper import baselines, birds, models, rules, tasks
from conceptleak.nn.formulas import fires
from tests.datasets.made_mimic import event, write_tables
from tests.nn.helpers import tiny_backbone

pytestmark = pytest.mark.usefixtures("_offline_backbone")


@pytest.fixture(scope="module")
def _offline_backbone(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tasks, "BACKBONE", str(tiny_backbone(tmp_path_factory.mktemp("backbone"))))
        yield


class Results:
    def __init__(self, folder):
        self.content = json.loads((folder / "results.json").read_text(encoding="utf-8"))
        self.files = [file["path"] for file in self.content["files"]]
        assert all((folder / file).stat().st_size > 1000 for file in self.files)
        assert self.content["claims"]
        assert all(cell["paper"] is None for cell in self.content["results"]), "a slice is no match"

    def column(self, name, table=""):
        """The column's value in each row, in the tables whose title holds `table`."""
        cells = self.content["results"]
        return {
            c["row"]: c["measured"] for c in cells if c["column"] == name and table in c["table"]
        }


@pytest.fixture
def reproduce(real_data, tmp_path):
    def run(name, *options, data=real_data):
        arguments = ["--quick", "--jobs", "1", "--data", str(data), "--out", str(tmp_path)]
        assert main(["reproduce", name, *arguments, *options]) == 0
        return Results(tmp_path)

    return run


def test_baselines(reproduce):
    results = reproduce("baselines")
    for task in ("Morpho-MNIST", "CUB (12 species, frozen backbone)", "PhysioNet 2012"):
        accuracy = results.column("Task", task)
        assert accuracy.keys() >= baselines._TABLE_2.keys()
        assert (
            results.column("Tree gain", task).keys() == results.column(models.LEAKAGE, task).keys()
        )
        explained, fidelity = (
            results.column(c, task) for c in ("Explanation accuracy", "Fidelity")
        )
        for row in ("MCBM-Seq", "Sequential, tree"):
            assert (explained[row], fidelity[row]) == (pytest.approx(accuracy[row]), 100)
    digits = results.column("Task", "Morpho-MNIST")
    assert 20 < digits["Hard, tree"] < digits["Sequential, tree"] < digits["Black box"]
    available = results.column(models.LEAKAGE, "Morpho-MNIST")["MCBM-Seq"]
    let_through = results.column("Leakage in the output", "Morpho-MNIST")
    assert let_through["Hard, tree"] < let_through["Sequential, tree"] < available
    assert available > 0.5


def test_recipes(reproduce):
    results = reproduce("recipes", "--dataset", "cub")
    task, corrected = results.column("Task"), results.column("Corrected")
    assert len(task) == 9
    # A quick encoder learns next to nothing, but these heads learn from the true concepts.
    assert all(corrected[row] > task[row] for row in ("hard", "independent", "autoregressive"))
    concepts = results.column("Concepts")
    assert concepts["hard"] == concepts["independent"] == concepts["sequential"]


def test_paths_add_up_to_the_whole(reproduce):
    results = reproduce("paths")
    n_rows = results.column("Test rows")
    assert sum(n_rows.values()) == 1200
    for method, total in results.column("Accuracy").items():
        by_path = results.column(method, "Table 3")
        right = sum(n * by_path[path] for path, n in n_rows.items() if n)
        assert right / 1200 == pytest.approx(total)
    hard = results.column("Hard")
    for method in ("MCBM-Seq", "MCBM-Joint"):
        gains, mixed = results.column(f"{method}, tree gain"), results.column(method)
        assert all(mixed[path] == hard[path] for path in hard if gains[path] == 0)
        assert any(mixed[path] != hard[path] for path in hard)
    assert {"merged-tree.png", "hard-and-soft.png"} <= set(results.files)


def test_completeness(reproduce):
    results = reproduce("completeness")
    ceiling, gain = results.column("H(y | c)"), results.column("Tree gain")
    assert list(ceiling) == [f"{count} concepts" for count in (22, 29, 45, 59, 112)]
    assert ceiling["22 concepts"] > 0.2
    assert gain["22 concepts"] > 0
    assert ceiling["112 concepts"] == pytest.approx(0) == gain["112 concepts"]
    assert results.column("Paths")["112 concepts"] == 12


def test_leaf_size(reproduce):
    results = reproduce("leaf-size")
    for task, sizes in (("Morpho-MNIST", (150, 20, 5)), ("PhysioNet", (150, 30))):
        nodes = [results.column("Nodes", task)[f"MCBM-Seq, leaf size {size}"] for size in sizes]
        assert (np.diff(nodes) > 0).all()
    assert {"digit-tree.pdf", "physionet-2012-tree-70.svg"} <= set(results.files)


def test_mimic_iv_is_taken_but_not_its_demo(reproduce, run, real_data, tmp_path):
    stays = [{"rows": event("hosp/labevents", 1, 51265, 5 + stay)} for stay in range(200)]
    made = write_tables(tmp_path / "made", stays)
    results = reproduce("leaf-size", "--dataset", "mimic-iv", data=made)
    assert len(results.column("Task", "MIMIC-IV")) == 8

    options = ["--dataset", "mimic-iv", "--data", real_data, "--out", tmp_path]
    outcome = run("reproduce", "baselines", *options)
    assert outcome.status == 2
    assert "cohort is too small" in outcome.err


@pytest.fixture(scope="module")
def koh_concepts(real_data):
    table = pd.read_csv(
        real_data / "cub/derived/koh_class_concepts_112.csv", index_col="class_name"
    )
    return table.filter(like="::").rename(lambda name: name[4:].replace("_", " "))


@pytest.mark.parametrize("options", [[], ["--fine-tune"]])
def test_birds(reproduce, koh_concepts, options):
    results = reproduce("birds", *options)
    *rows, total = results.column("Hard, true concepts", "fine-tuned" if options else "frozen")
    first = koh_concepts.iloc[:12, : birds._N_CONCEPTS]
    twins = [own.index for _, own in first.groupby(list(first)) if len(own) > 1]
    assert {row.partition(": ")[0] for row in rows} == set(map(", ".join, twins))
    assert total == "All of these"
    assert {"splits.png", "examples.png"} <= set(results.files)
    assert [claim["confirmed"] for claim in results.content["claims"]][1] is None


def test_the_papers_woodpeckers_are_twins_in_these_concepts_and_no_more(koh_concepts):
    one, other = koh_concepts.loc[sorted(birds._WOODPECKERS)].to_numpy()
    assert np.flatnonzero(one != other)[0] == birds._N_CONCEPTS


def test_all_200_species_with_fine_tuning_are_the_papers_task(real_data, monkeypatch):
    is_file = Path.is_file
    monkeypatch.setattr(Path, "is_file", lambda path: path.suffix == ".jpg" or is_file(path))
    task = tasks.load_task(Context(real_data, fine_tune=True), "cub")
    assert (len(task.dataset.train), len(task.dataset.names)) == (4796, 45)
    tables = baselines._Tables(task, Table("2"), Table("1"))
    tables.add("Black box", [{"task_accuracy": 0.5}])
    assert tables.accuracy["Black box", "Task"].paper == 84.35


def test_the_papers_figures_go_only_beside_its_own_tasks(real_data):
    context = Context(real_data)
    icu = tasks.load_task(context, "physionet-2012")
    mimic = replace(icu, dataset=replace(icu.dataset, name="mimic-iv"), is_papers=True)
    metrics = [{"task_accuracy": 0.5, "balanced_accuracy": 0.5}]
    quoted = []
    for task in (icu, mimic):
        tables = baselines._Tables(task, Table("2"), Table("1"))
        tables.add("Black box", metrics)
        quoted.append(tables.accuracy["Black box", "Task"].paper)
    assert quoted == [None, 92.74]


def test_a_joint_encoder_starts_from_the_cached_sequential_one(
    real_data, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(Context, "runs", tmp_path)
    context = Context(real_data, quick=True, n_seeds=2)
    task = tasks.load_task(context, "physionet-2012")
    first, second = task.train(context)
    joint = task.train(replace(context, cpu_seconds={}), 0.1)
    assert capsys.readouterr().err.count("Encoder: trained already") == 2
    assert not np.allclose(first["test"].scores, second["test"].scores)
    assert not np.allclose(first["test"].scores, joint[0]["test"].scores)


@pytest.mark.parametrize("algorithm", ["cart", "chaid"])
def test_the_printed_rules_predict_as_the_tree_does(real_data, algorithm):
    files = {
        split: np.load(real_data / f"lenet-outputs/sequential/{split}.npz")
        for split in ("train", "validation", "test")
    }
    # The last two columns lack their third level, and so are binary concepts.
    splits = {
        split: ConceptData.from_arrays(
            file["logits"][:3000, :17],
            file["labels"][:3000],
            concepts=file["concepts"][:3000, :17],
            names=file["names"][:17],
            scale="logit",
            exact_truth=True,
        )
        for split, file in files.items()
    }
    scores = Run(splits, {"settings": {"mode": "sequential"}}, {}, {})
    model = models.fit_mixed(scores, 10, algorithm)
    assert model.n_leaky_splits_ > 20

    fired = np.array([fires(own, rules.rule_inputs(scores)) for own in rules.formulas(model)])
    assert (fired.sum(axis=0) == 1).all()
    np.testing.assert_array_equal(
        model.classes_[fired.argmax(axis=0)], model.predict(scores["test"])
    )


def test_an_order_counts_only_if_every_seed_shows_it():
    low, high, mixed = (
        Table("table").measure(row, "column", values)
        for row, values in (("low", [1, 2]), ("high", [2, 3]), ("mixed", [9, 2]))
    )
    assert rises(low, high)
    assert not rises(low, mixed)
    assert not rises(high, low)
