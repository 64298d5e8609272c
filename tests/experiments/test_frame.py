import json
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from conceptleak.experiments import context as contexts
from conceptleak.experiments import runner
from conceptleak.experiments.context import Context
from conceptleak.experiments.figures import curve, figure
from conceptleak.experiments.registry import EXPERIMENTS

CALLS = []


def _shift(values, seed, stop_at=None):
    if seed == stop_at and seed not in CALLS:
        CALLS.append(seed)
        raise KeyboardInterrupt
    CALLS.append(seed)
    return {"nested": [{"sum": values + seed}], "seed": np.int64(seed), "none": float("nan")}


@pytest.fixture
def context(tmp_path, monkeypatch):
    CALLS.clear()
    monkeypatch.setenv("CONCEPTLEAK_CACHE", str(tmp_path / "cache"))
    return Context()


def once(context, step, **arguments):
    return context.map(step, [arguments])[0]


def test_a_step_runs_once_for_the_same_content(context):
    first = once(context, _shift, values=np.arange(3.0), seed=2)
    again = once(context, _shift, seed=2, values=np.arange(3.0))
    assert CALLS == [2]
    for result in (first, again):
        assert result["nested"][0]["sum"].tolist() == [2, 3, 4]
        assert result["seed"] == 2
        assert np.isnan(result["none"])
    once(context, _shift, values=np.arange(3.0) + 1e-9, seed=2)
    assert CALLS == [2, 2]


def test_a_stopped_run_resumes(context):
    cases = [{"seed": seed} for seed in range(4)]
    with pytest.raises(KeyboardInterrupt):
        context.map(_shift, cases, values=np.zeros(1), stop_at=2)
    results = context.map(_shift, cases, values=np.zeros(1), stop_at=2)
    assert CALLS == [0, 1, 2, 2, 3]
    assert [result["seed"] for result in results] == [0, 1, 2, 3]


@pytest.mark.parametrize("kept", [0, 40, -30])
def test_a_damaged_step_runs_again(context, tmp_path, kept):
    once(context, _shift, values=np.ones(2), seed=1)
    (path,) = tmp_path.rglob("*.pkl")
    path.write_bytes(path.read_bytes()[:kept])
    assert once(context, _shift, values=np.ones(2), seed=1)["nested"][0]["sum"].tolist() == [2, 2]
    assert CALLS == [1, 1]


def test_fresh_ignores_earlier_runs_but_not_its_own(context):
    once(context, _shift, values=np.ones(2), seed=1)
    fresh = Context(fresh=True)
    for _ in range(2):
        once(fresh, _shift, values=np.ones(2), seed=1)
    assert CALLS == [1, 1]


@pytest.mark.parametrize(
    ("edited", "n_calls", "n_checkpoint_folders"),
    [("leakage/bound.py", 2, 1), ("nn/loop.py", 2, 2), ("report/page.py", 1, 1)],
)
def test_a_change_to_the_library_reruns_what_depends_on_it(
    context, tmp_path, monkeypatch, edited, n_calls, n_checkpoint_folders
):
    file, folders = tmp_path / "library" / edited, set()
    file.parent.mkdir(parents=True)
    monkeypatch.setattr(contexts, "_LIBRARY", tmp_path / "library")
    for text in ("before", "after"):
        file.write_text(text)
        contexts._code.cache_clear()
        once(context, _shift, values=np.ones(2), seed=1)
        folders.add(context.runs)
    contexts._code.cache_clear()
    assert (len(CALLS), len(folders)) == (n_calls, n_checkpoint_folders)


def test_workers_return_results_in_order(context):
    parallel = Context(n_jobs=2)
    results = parallel.map(_shift, [{"seed": seed} for seed in (3, 1, 3, 2)], values=np.zeros(1))
    assert [result["seed"] for result in results] == [3, 1, 3, 2]
    assert CALLS == []


def _small_experiment(context, findings):
    accuracy = findings.table("Task").measure("a|b", "accuracy", [0.5, 0.7], paper=69, unit="%")
    findings.table("Task").measure("a|b", "leakage", [None, float("nan")], unit="bits")
    findings.claim("It reaches the paper.", accuracy.mean >= 69, f"{accuracy}")
    with figure(findings, "curve.png", "A curve.") as (axes,):
        curve(axes, [1], [accuracy], "soft", "red")
    return findings


def test_the_command_writes_results_table_and_figure(run, tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "import_module", lambda _: SimpleNamespace(run=_small_experiment))
    outcome = run("reproduce", "parity", "--out", tmp_path, "--seeds", 2)
    assert outcome.status == 0, outcome.err
    saved = json.loads((tmp_path / "results.json").read_text(encoding="utf-8"))
    accuracy, leakage = saved["results"]
    assert saved["format_version"] == 1
    assert (accuracy["name"], accuracy["paper"]) == ("Task / a|b / accuracy", 69)
    assert (accuracy["measured"], accuracy["spread"]) == pytest.approx((60, 200**0.5))
    assert leakage["measured"] is None
    assert saved["claims"][0]["confirmed"] is False
    assert saved["command"] == "conceptleak reproduce parity --seeds 2 --out OUT"
    assert outcome.out == (tmp_path / "results.md").read_text(encoding="utf-8")
    assert r"| a\|b | 60.0 ± 14.1 % (paper: 69) | undefined |" in outcome.out
    assert "NOT confirmed" in outcome.out
    assert (tmp_path / "curve.png").read_bytes().startswith(b"\x89PNG")
    assert run("reproduce", "parity", "--out", tmp_path).status == 0


@pytest.mark.parametrize("name", ["results.json", "results.md", "curve.png"])
def test_a_users_file_is_replaced_only_by_force(run, tmp_path, monkeypatch, name):
    monkeypatch.setattr(runner, "import_module", lambda _: SimpleNamespace(run=_small_experiment))
    (tmp_path / name).write_text("mine")
    outcome = run("reproduce", "parity", "--out", tmp_path)
    assert (outcome.status, (tmp_path / name).read_text()) == (2, "mine")
    assert name in outcome.err and len(list(tmp_path.iterdir())) == 1
    assert run("reproduce", "parity", "--out", tmp_path, "--force").status == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Name an experiment"),
        (["parity"], "--out"),
        (["partiy", "--out", "out"], 'Did you mean "parity"'),
        (["parity", "--out", "out", "--data", "nowhere"], "not a folder"),
        (["parity", "--out", "out", "--seeds", "0"], "1 or more"),
        (["parity", "--out", "out", "--jobs", "0"], "every core"),
        (["parity", "--out", "out", "--dataset", "cub"], "leave --dataset out"),
        (["baselines", "--out", "out", "--dataset", "cob"], '"cub"'),
        (["parity", "--out", "file"], "not a writable folder"),
    ],
)
def test_bad_choices_are_refused_before_any_work(run, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    outcome = run("reproduce", *arguments)
    assert outcome.status == 2
    assert message in outcome.err
    assert not (tmp_path / "out").exists()


def test_without_torch_the_list_works_and_a_run_gives_the_install_line(tmp_path):
    script = (
        "import sys; sys.modules['torch'] = None; from conceptleak.cli import main\n"
        "assert main(['reproduce', '--list']) == 0\n"
        "sys.exit(main(['reproduce', 'parity', '--out', sys.argv[1]]))"
    )
    done = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)
    assert done.returncode == 2
    assert all(experiment.name in done.stdout for experiment in EXPERIMENTS)
    assert "conceptleak[torch]" in done.stderr
