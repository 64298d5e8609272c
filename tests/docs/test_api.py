"""The reference is the list of promises, so it must say what the package really offers."""

import doctest
import inspect
import re
from operator import attrgetter
from pathlib import Path

import pytest

import conceptleak as cl

PAGE = (Path(__file__).parents[2] / "docs" / "api.md").read_text(encoding="utf-8")
LISTED = re.findall(r"^::: conceptleak\.([\w.]+)$", PAGE, re.MULTILINE)


def test_every_public_name_is_listed():
    names = []
    for name in set(dir(cl)) - {"__version__"}:
        value = getattr(cl, name)
        names += [f"{name}.{own}" for own in value.__all__] if inspect.ismodule(value) else [name]
    assert sorted(names) == sorted(LISTED)


def test_every_command_is_listed(run):
    from conceptleak.cli.app import _COMMANDS

    for command in _COMMANDS:
        assert f"`{command}`" in PAGE.partition("## Commands")[2]
        assert run(command, "--help").status == 0


@pytest.mark.parametrize("name", [name for name in LISTED if not name.endswith("NAMES")])
def test_every_public_name_has_an_example_that_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for example in doctest.DocTestFinder().find(attrgetter(name)(cl), name, globs={}):
        runner.run(example)
    assert runner.tries > 0
    assert runner.failures == 0
