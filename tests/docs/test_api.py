"""The API reference is the list of promises, so it must say what the package really offers."""

import inspect
import re
from operator import attrgetter
from pathlib import Path

import pytest

import conceptleak as cl

PAGE = (Path(__file__).parents[2] / "docs" / "api.md").read_text(encoding="utf-8")


def test_every_public_name_is_listed():
    names = []
    for name in dir(cl):
        value = getattr(cl, name)
        names += [f"{name}.{own}" for own in value.__all__] if inspect.ismodule(value) else [name]
    assert [name for name in names if not re.search(rf"`{name}[`(]", PAGE)] == []


def test_every_command_is_listed(run):
    from conceptleak.cli.app import _COMMANDS

    for command in _COMMANDS:
        assert f"`{command}`" in PAGE.partition("## Commands")[2]
        assert run(command, "--help").status == 0


@pytest.mark.parametrize(("name", "listed"), re.findall(r"^\| `([\w.]+)(\(.*?\))`", PAGE, re.M))
def test_the_listed_arguments_are_the_real_ones(name, listed):
    parameters = inspect.signature(attrgetter(name)(cl)).parameters.values()
    bare = [own.replace(annotation=own.empty, default=own.empty) for own in parameters]
    assert str(inspect.Signature([own for own in bare if own.name != "self"])) == listed
