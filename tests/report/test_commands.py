"""Every command and every line of Python that is advised runs as it is printed."""

import html
import math
import re
import shlex
import shutil
import subprocess
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import conceptleak as cl
from conceptleak.cli import main
from conceptleak.report.blocks import Paragraph
from conceptleak.report.commands import for_reader
from tests.report import situations
from tests.report.situations import LABEL, PATIENT, WARD
from tests.report.test_text import Terminal

FILE = "run (1)/קובץ  [a]'s.csv"
READING = ["--label", LABEL, "--id", PATIENT]
USERS_OWN = {
    "<TABLE>": "more.csv",
    "<FOLDER>": "images",
    "<DATA.toml>": "data.toml",
    "<ROWS>": shlex.join([FILE, *READING]),
    "<HEAD>": "head.npz",
    "<FILE>": shlex.quote(FILE),
}


def printed(text):
    """Commands on a terminal or in Markdown, each on one line again."""
    return re.findall(r"(?m)(?:^ *|: )(conceptleak [a-z]+ .*)", re.sub(r"\\\n +", "", text))


def on_page(page):
    codes = re.findall(r"<code>(<span>.*?)</code>", page, re.DOTALL)
    return [html.unescape(re.sub("</?span>", "", code)) for code in codes]


def as_bash_reads(line):
    for placeholder, own in USERS_OWN.items():
        line = line.replace(placeholder, own)
    script = f"conceptleak() {{ printf '%s\\0' \"$@\"; }}; {line}"
    words = subprocess.run(["bash", "-c", script], capture_output=True, check=True).stdout
    return words.decode().split("\0")[:-1]


def filled(sheet):
    """By an annotator who makes no mistake. Its index holds the ids."""
    truth = situations.table(3000).set_index(PATIENT).loc[sheet.index]
    return sheet.assign(**{name: truth[f"{name.removesuffix('_true')}_true"] for name in sheet})


def follow(lines, run, deeper=("annotate", "refine")):
    """Run each line, and what those of the commands `deeper` print in turn. Gives their names."""
    names = set()
    for line in lines:
        assert line.isprintable()
        words = as_bash_reads(line)
        outcome = run(*words)
        assert outcome.status == 0, (line, outcome.err)
        if words[0] == "annotate":
            filled(pd.read_csv(words[-1], index_col=0)).to_csv(words[-1])
        if words[0] in deeper and words[0] not in names:
            lines += [more for more in printed(outcome.out) if more not in lines]
        names.add(words[0])
    return names


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """With what the placeholders stand for."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CONCEPTLEAK_QUIET", "1")
    for name in ("run (1)", "images"):
        Path(name).mkdir()
    Image.new("L", (8, 8)).save("images/p0.png")
    rows = situations.table(300)[[LABEL, "cough_true", "cough_logit"]]
    rows.set_axis(["label", "cough", "x"], axis=1).to_csv("raw.csv", index=False)
    recipe = 'table = "raw.csv"\nlabel = "label"\nconcepts = ["cough"]\nepochs = 1\n'
    Path("data.toml").write_text(recipe)


@pytest.mark.parametrize("name", [*situations.SITUATIONS, "unnamed"])
def test_every_printed_command_runs(name, folder, run):
    table = situations.table(**situations.SITUATIONS.get(name, {}))
    table[[PATIENT, WARD]].to_csv("more.csv", index=False)
    table.drop(columns=[WARD] * (name == "unnamed")).to_csv(FILE, index=False)
    reading = ["--label", situations.label_of(name), "--id", PATIENT]
    first = run("audit", FILE, *reading, "--out", "page.html", "--json", "audit.json")
    assert (first.out + first.err).count("\n") <= 25

    rendering = cl.render(cl.load("audit.json"), shell=True)
    lines = on_page(Path("page.html").read_text(encoding="utf-8"))
    assert lines == printed(rendering.text(full=True, width=60)) == printed(rendering.markdown())
    assert printed(first.out) == lines[: len(printed(first.out))] != []
    follow(lines, run)


def test_the_commands_after_a_model_and_a_comparison_run(folder, run):
    situations.table().to_csv(FILE, index=False)
    np.savez("head.npz", weight=[[0.0, 0, 0], [-1, -0.2, -0.2]], bias=[0.0, 0])
    lines = printed(run("fit", FILE, *READING, "--out", "run (1)/מודל [a].json").out)
    lines += printed(run("evaluate", "run (1)/מודל [a].json", FILE, *READING, "--frontier").out)
    assert {"evaluate", "revise", "export"} <= follow(lines, run, ("revise",))

    for file, leak in (("a.csv", 2.0), ("b.csv", 0.0)):
        table = situations.table(400, leak=leak).drop(columns=[WARD])
        table.rename(columns={LABEL: "label", PATIENT: "id"}).to_csv(file, index=False)
    (line,) = printed(run("compare", "a.csv", "b.csv").out)
    for seed, file in enumerate(["a.csv", "a.csv", "b.csv", "b.csv"]):
        line = line.replace("<FILE>", shutil.copy(file, f"{seed}.csv"), 1)
    assert follow([line], run) == {"compare"}


@pytest.mark.parametrize("name", situations.SITUATIONS)
def test_python_users_get_python_that_runs(name, folder):
    audit = situations.audit(name)
    assert not re.search(r"conceptleak [a-z]+ [<']|(?<!\S)--[a-z]", audit.text(full=True))
    data = situations.data(name)
    scope = {"cl": cl, "DATA": data, "FOLDER": "images", "SOURCE": "data.toml"}
    scope["METADATA"] = scope["FRAME"] = situations.table(**situations.SITUATIONS[name])[[WARD]]
    lines = on_page(audit.html())
    assert lines
    for line in lines:
        exec(re.sub(r"<([A-Z]+)>", r"\1", line).replace("(...", "(DATA"), scope)
        if line.startswith("sheet"):
            scope["sheet"] = filled(scope["sheet"])


@pytest.mark.filterwarnings("ignore::conceptleak.ConceptLeakWarning")
def test_the_python_after_a_model_and_a_refinement_runs(folder):
    data, head = situations.data("leak"), cl.LinearHead([[0, 0, 0], [-1, -0.2, -0.2]], [0, 0])
    model, refinement = cl.MixedTreeClassifier().fit(data), cl.refine(data)
    scope = {"cl": cl, "DATA": data, "ROWS": data, "HEAD": head, "REFINEMENT": refinement}
    for shown in (model, model.admit(data, head=head, max_share=0.5), refinement):
        lines = on_page(cl.render(shown).html())
        assert lines
        for line in lines:
            exec(re.sub(r"<([A-Z]+)>", r"\1", line), scope | {"model": shown})


def test_a_flag_in_a_sentence_becomes_a_keyword_and_a_name_stays():
    text = 'Give "a --b" its head (--head), or state --exact-truth.'
    wanted = 'Give "a --b" its head (head=), or state exact_truth=True.'
    assert for_reader(Paragraph(text), shell=False).text == wanted


def test_the_sheet_is_asked_for_with_flags_that_annotate_takes(folder, run):
    rng = np.random.default_rng(0)
    labels = rng.integers(8, size=480)
    truth = (labels[:, None] >> np.arange(3)) & 1
    logits = 8.0 * truth - 4 + rng.normal(size=(8, 3))[labels] + rng.normal(size=(480, 3)) / 3
    np.savez("rows.npz", logits=logits, labels=labels, gold=truth)
    lines = printed(run("audit", "rows.npz", "--concepts", "gold", "--verbose").out)
    assert any(" annotate " in line for line in lines)
    assert [run(*as_bash_reads(line)).status for line in lines] == [0] * len(lines)


def test_an_audit_with_every_gate_fits_a_small_terminal(folder, monkeypatch):
    situations.table(**situations.SITUATIONS["disputed"]).to_csv(FILE, index=False)
    screen = Terminal()
    for name, value in {"COLUMNS": "80", "TERM": "xterm"}.items():
        monkeypatch.setenv(name, value)
    gates = ["--fail-above", "0.005", "--max-reliance", "0.02", "--min-named-share", "0.999"]
    with redirect_stdout(screen), redirect_stderr(screen):
        status = main(["audit", FILE, *READING, *gates, "--out", "a.html", "--json", "a.json"])
    lines = re.sub("\x1b\\[[0-9;]*m", "", screen.getvalue()).splitlines()
    assert status == 3
    assert sum(max(1, math.ceil(len(line) / 80)) for line in lines) <= 25
    assert any("--disputed" in line for line in lines)


def test_the_commands_after_training_and_the_demo_run(folder, run, monkeypatch):
    monkeypatch.setitem(USERS_OWN, "<FILE>", "raw.csv")
    trained = run("train", "data.toml", "--out", "run (1)/ריצה [a]")
    assert follow(printed(trained.out + trained.err), run) == {"audit", "fit", "predict", "export"}
    demo = run("demo", "--out", "run (1)/הדגמה [a]")
    assert {"refine", "fit"} <= follow(printed(demo.out + demo.err), run, deeper=())
