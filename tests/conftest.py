import os
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from conceptleak.cli import main

if "PYTEST_XDIST_WORKER" in os.environ:
    # torch's threads spin while they wait, so workers that each take every core all but stall.
    os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = "1"

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI with the data has all that the tests need, so a skip would hide a broken set-up."""
    report = yield
    is_complete = os.environ.get("CI") and os.environ.get("CONCEPTLEAK_DATA")
    if is_complete and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"Skipped in CI: {report.longrepr[2]}"
    return report


def pytest_terminal_summary(terminalreporter):
    """Each reason for a skip once, with the folders that it touched."""
    folders = defaultdict(list)
    for report in terminalreporter.stats.get("skipped", ()):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        folders[reason].append(Path(report.nodeid.partition("::")[0]).parent.name)
    for reason, names in folders.items():
        where = ", ".join(sorted(set(names)))
        terminalreporter.write_line(f"Skipped {len(names)} in {where}: {reason}.", yellow=True)


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets."""
    folder = os.environ.get("CONCEPTLEAK_DATA")
    if not folder:
        pytest.skip("they need real data sets, in the folder that CONCEPTLEAK_DATA names")
    return Path(folder).resolve()


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """Keep tests out of the user's cache folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CONCEPTLEAK_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def run(capsys):
    """Run the command in this process: `run("audit", path)`."""

    def command(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return Outcome(status, *capsys.readouterr())

    return command
