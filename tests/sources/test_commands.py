import shlex
from dataclasses import replace

import pandas as pd
import pytest

import conceptleak as cl
from conceptleak.io.write import write_predictions
from conceptleak.report import remedy_text, source_text
from tests.sources.worlds import names, ward_world


@pytest.mark.parametrize("is_apart", [False, True])
def test_the_steps_after_a_source_run_as_printed(run, tmp_path, monkeypatch, is_apart):
    monkeypatch.chdir(tmp_path)
    data = ward_world(600, leak=1.5, exact_truth=True, ids=[f"stay {row}" for row in range(600)])
    write_predictions("rows.csv", replace(data, metadata={}) if is_apart else data)
    pd.DataFrame({"id": data.ids, **data.metadata})[::-1].to_csv("wards.csv")
    flags = ["--exact-truth", *["--metadata", "wards.csv"] * is_apart]
    assert run("audit", "rows.csv", *flags, "--json", "audit.json").status == 0
    audit = cl.load("audit.json")
    assert (names(audit.sources), audit.n_candidates) == (["ward"], 5)

    commands = [shlex.split(step.command)[1:] for step in source_text.steps(audit, audit)]
    commands = {words[0]: words for words in commands}
    assert run(*commands["audit"], "--json", "given.json").status == 0
    assert cl.load("given.json").verdict != "leak"
    assert run(*commands["refine"]).status == 0
    refinement = cl.load("proposals.json")
    assert refinement.proposals[0].name == "ward in {A, C}"
    *_, steps = remedy_text.refinement_outline(refinement, full=False)
    assert run(*shlex.split(steps.steps[0].command)[1:]).status == 0
    assert (
        run("evaluate", "model.json", "rows.csv", *["--features", "wards.csv"] * is_apart).status
        == 0
    )
