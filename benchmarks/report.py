"""Size of the report's page for large results, and the time that Chromium takes to open it.

    python benchmarks/report.py [--out DIR]

With --out, the pages and a screenshot of each are kept there. Needs Playwright, and `chromium` on
the PATH or Playwright's own.
"""

import argparse
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

import conceptleak as cl
from conceptleak.datasets.worlds import make_world

LIMIT_BYTES, LIMIT_SECONDS = 5_000_000, 2.0
N_OPENINGS = 5
NAMES = [f"has_upperparts_pattern_{index}" for index in range(112)]
# The second callback runs once the page has been painted, folded and ready for input.
PAINTED = """() => new Promise((done) =>
    requestAnimationFrame(() => requestAnimationFrame(() => done(performance.now()))))"""


def named(scores, labels, concepts):
    species = [f"Red_bellied_Woodpecker_{label}" for label in labels]
    return cl.ConceptData.from_arrays(scores, species, concepts=concepts, names=NAMES)


def large_audit():
    """Twin species that only the scores tell apart, with a purity matrix."""
    world = make_world("twins-112").data
    found = cl.audit(named(world.scores, world.labels, world.concepts)).to_dict()
    matrix = cl.leakage.purity_matrix(world.scores, world.concepts).tolist()
    scores = dict.fromkeys(("ctl", "icl", "ois", "nis"))
    purity = {"names": NAMES, "matrix": matrix}
    return cl.render({**found, "other_scores": {**scores, "purity": purity}})


def hard_model():
    """The heaviest page for its number of nodes: the tree is deep, and every leaf is a path."""
    rng = np.random.default_rng(0)
    concepts = rng.random((10_000, len(NAMES))) < 0.2
    data = named(concepts.astype(float), rng.integers(200, size=len(concepts)), concepts)
    return cl.render(
        cl.MixedTreeClassifier(min_samples_leaf=6, significance=None, calibration=None).fit(data)
    )


def leaky_model():
    """Most nodes are leaky, and the rows come along for the histograms."""
    world = make_world("twins-112", 9000).data
    data = named(world.scores, world.labels, world.concepts)
    return cl.render(
        cl.MixedTreeClassifier(min_samples_leaf=3, significance=None).fit(data), data=data
    )


def cpu_by_process(browser):
    session = browser.new_browser_cdp_session()
    processes = session.send("SystemInfo.getProcessInfo")["processInfo"]
    session.detach()
    return {process["id"]: process["cpuTime"] for process in processes}


def open_once(window, file, screenshot=None):
    """Seconds until the ready page is painted: by the clock, and of all Chromium's CPU."""
    browser, page = window.browser, window.new_page()
    page.wait_for_timeout(3000)  # a new tab has work of its own
    before = cpu_by_process(browser)
    page.goto(file.as_uri())
    seconds = page.evaluate(PAINTED) / 1000
    cpu_seconds = sum(spent - before.get(pid, 0) for pid, spent in cpu_by_process(browser).items())
    if screenshot:
        page.screenshot(path=screenshot)
    page.close()
    return seconds, cpu_seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path)
    out = parser.parse_args().out
    within_limits = True
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        folder = (out or Path(scratch)).resolve()
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        window = browser.new_context(viewport={"width": 1280, "height": 800})
        for case in (large_audit, hard_model, leaky_model):
            rendering, file = case(), folder / f"{case.__name__}.html"
            started = time.process_time()
            rendering.save(file)
            writing, size = time.process_time() - started, file.stat().st_size
            n_nodes = file.read_text(encoding="utf-8").count('<g class="node')
            open_once(window, file, out and file.with_suffix(".png"))
            openings = [open_once(window, file) for _ in range(N_OPENINGS)]
            seconds, cpu_seconds = map(statistics.median, zip(*openings, strict=True))
            print(
                f"{case.__name__:12} {n_nodes:5,} nodes  {size / 1e6:.2f} MB  written in "
                f"{writing:.1f} s of CPU  opens in {seconds:.2f} s ({cpu_seconds:.2f} s of CPU)"
            )
            within_limits &= size < LIMIT_BYTES and seconds < LIMIT_SECONDS
    return int(not within_limits)


if __name__ == "__main__":
    sys.exit(main())
