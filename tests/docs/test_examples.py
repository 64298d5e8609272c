"""Every page's `python` and `bash` blocks run, in order, and its links lead somewhere."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from conceptleak.cli import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^(<!-- not run -->\n+)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def text_of(page):
    return page.read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def demo_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs") / "conceptleak-demo"
    assert main(["demo", "--out", str(folder)]) == 0
    return folder


def run_shell(script):
    """Plain conceptleak commands run in this process, which spares an import of seconds each."""
    lines = [line.strip() for line in script.replace("\\\n", " ").splitlines()]
    commands = [line for line in lines if line and not line.startswith("#")]
    if all(re.fullmatch(r"conceptleak [^|&;<>$*`]*(#.*)?", command) for command in commands):
        for command in commands:
            assert main(shlex.split(command, comments=True)[1:]) == 0, command
        return
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    subprocess.run(["bash", "-ec", script], env={**os.environ, "PATH": path}, check=True)


@each_page
def test_examples_run(page, demo_folder, tmp_path, monkeypatch):
    shutil.copytree(demo_folder, tmp_path / "conceptleak-demo")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    for block in BLOCK.finditer(text_of(page)):
        not_run, language, code = block.groups()
        if language == "python":
            # Padding makes a traceback give the page's own line numbers.
            padding = "\n" * block.string.count("\n", 0, block.start(3))
            compiled = compile(padding + code, str(page), "exec", dont_inherit=True)
            if not not_run:
                exec(compiled, namespace)
        elif language == "bash" and not not_run:
            run_shell(code)


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", BLOCK.sub("", text_of(page)), re.MULTILINE)
    entries = re.findall(r"^::: (.*)$", text_of(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", h.lower()).replace(" ", "-") for h in headings} | {*entries}


@each_page
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", BLOCK.sub("", text_of(page))):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    readme = text_of(PAGES[0])
    unlisted = [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme]
    assert unlisted == ["index.md"]
