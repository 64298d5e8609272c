"""Damaged files and impossible outputs: one message, status 2, and nothing lost."""

import errno
import gzip
import os
from pathlib import Path

import numpy as np
import pytest

import conceptleak as cl
from tests.io.sample import FORMATS, LABELS, LOGITS, NAMES, TRUTH, frame, save, saved_as

CSV = frame().to_csv(index=False, lineterminator="\n").encode()
LINES = CSV.splitlines(keepends=True)
NOISE = np.random.default_rng(0).bytes(2000)

# The file's name, its content, and what the message must say.
BAD = {
    "empty": ("bad.csv", b"", "is empty"),
    "empty archive": ("bad.npz", b"", "is empty"),
    "blank lines": ("bad.csv", b"\xef\xbb\xbf \r\n\r\n", "is empty"),
    "header only": ("bad.csv", LINES[0], "no rows"),
    "cut in a row": ("bad.csv", CSV[: -len(LINES[-1]) + 5], "row 41"),
    "cut in a quote": ("bad.csv", CSV + b'"0,1,1', "row 42"),
    "cut gzip": ("bad.csv.gz", gzip.compress(CSV)[:-30], "cut short"),
    "short row": ("bad.csv", b"".join([*LINES[:9], b"1,0,1\n", *LINES[9:]]), "row 10: found 3"),
    "long row": ("bad.csv", CSV + b"1," + LINES[1], "row 42: found 8"),
    "noise": ("bad.csv", NOISE, "binary"),
    "picture": ("bad.png", b"\x89PNG\r\n\x1a\n" + NOISE, "binary"),
    "zeros": ("bad.csv", bytes(2000), "binary"),
    "misnamed": ("bad.parquet", NOISE, "damaged"),
    "web page": ("bad.csv", b"<!DOCTYPE html>\n<p>Sign in</p>", "web page"),
    "LFS pointer": ("bad.csv", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    "HDF5": ("bad.h5", b"\x89HDF\r\n\x1a\n" + NOISE, "numpy.savez"),
}
READERS = [
    "audit {} --json kept.json",
    "audit p.csv --truth {} --json kept.json",
    "fit {} --out kept.json",
    "evaluate m.json {} --json kept.json",
    "predict m.json {} --out kept.csv",
    "explain m.json {} --json kept.json",
]
WRITERS = [
    "audit p.csv --json {}",
    "fit p.csv --out {}",
    "evaluate m.json p.csv --json {}",
    "predict m.json p.csv --out {}",
    "explain m.json p.csv --json {}",
]


@pytest.fixture(scope="module")
def model():
    return cl.MixedTreeClassifier(names=NAMES).fit(LOGITS, LABELS, concepts=TRUTH)


@pytest.fixture
def refused(run, model):
    """Run a command that must fail without changing any file, and return its message."""
    save(frame())
    model.save("m.json")
    for name in ("kept.json", "kept.csv"):
        Path(name).write_bytes(b"an earlier output")

    def files():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    def command(template, name):
        before = files()
        outcome = run(*template.format(name).split(), "--force")
        assert outcome.status == 2, (template, outcome.err)
        assert outcome.err.count("Error:") == 1
        assert "Traceback" not in outcome.err
        assert files() == before
        message = outcome.err.partition("Error:")[2]
        assert str(Path(name)) in message
        return message

    return command


@pytest.mark.parametrize("kind", BAD)
def test_a_bad_file(refused, kind):
    name, content, cause = BAD[kind]
    Path(name).write_bytes(content)
    for command in READERS[:2]:
        assert cause in refused(command, name)


def test_a_repeated_column(refused):
    Path("bad.csv").write_bytes(CSV.replace(b"edema_logit", b"mass_logit"))
    assert 'more than one column named "mass_logit"' in refused(READERS[0], "bad.csv")


@pytest.mark.parametrize("suffix", [own for own in FORMATS if own != "csv"])
def test_half_a_file(refused, suffix):
    content = saved_as(suffix)
    Path(f"bad.{suffix}").write_bytes(content[: len(content) // 2 + 3])
    assert "cut short" in refused(READERS[0], f"bad.{suffix}")


@pytest.mark.parametrize("command", READERS)
def test_a_folder_or_no_file(refused, command):
    Path("runs").mkdir()
    save(frame(), "runs/test.csv")
    assert 'is a folder. Name the files in it, such as "test.csv"' in refused(command, "runs")
    assert "no file" in refused(command, "missing.csv")


def test_a_table_without_a_header_is_asked_for_one(refused):
    Path("bad.csv").write_bytes(b"".join(LINES[1:]))
    assert "no header" in refused(READERS[0], "bad.csv")


@pytest.mark.parametrize("command", WRITERS)
def test_an_output_that_cannot_be_written(refused, command, monkeypatch):
    Path("folder.csv").mkdir()
    assert "is a folder" in refused(command, "folder.csv")
    assert "not a writable folder" in refused(command, Path("p.csv/out.csv"))
    assert "Cannot write" in refused(command, "x" * 300 + ".csv")

    def full_disk(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    assert "No space left" in refused(command, "kept.csv")
    monkeypatch.setattr(os, "access", lambda *_: False)  # permissions do not bind a superuser
    assert "read-only" in refused(command, "kept.csv")


@pytest.mark.parametrize("command", WRITERS)
def test_a_users_file_is_replaced_only_by_force_and_a_rerun_needs_none(refused, run, command):
    name = "kept.csv" if "predict" in command else "kept.json"
    Path(name).write_text("id,mass\n1,0\n")
    words = command.format(name).split()
    outcome = run(*words)
    assert (outcome.status, Path(name).read_text()) == (2, "id,mass\n1,0\n")
    assert "--force" in outcome.err
    assert "Read 40 rows" not in outcome.err
    assert (run(*words, "--force").status, run(*words).status) == (0, 0)


@pytest.mark.parametrize("command", WRITERS)
def test_an_output_never_overwrites_an_input(refused, command):
    os.link("p.csv", "alias.csv")
    save(frame(), "other.csv")
    assert "also an input" in refused(command, Path("p.csv").resolve())
    assert "also an input" in refused(command, "alias.csv")
    for option in ("--truth other.csv", "--truth oth*.csv", "--label other.csv:label"):
        assert "also an input" in refused(f"{command} {option}", "other.csv")


def test_an_interrupted_run_leaves_the_earlier_output(run, refused, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", interrupt)
    before = set(Path().iterdir())
    try:
        status = run("predict", "m.json", "p.csv", "--out", "kept.csv", "--force").status
    except SystemExit as stop:
        status = stop.code
    assert status == 130
    assert (Path("kept.csv").read_bytes(), set(Path().iterdir())) == (b"an earlier output", before)
