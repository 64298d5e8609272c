"""Saved pages and drawings."""

import io
import json
import os
import re
import shutil
import subprocess
import sys
from itertools import pairwise
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import conceptleak as cl
from conceptleak.data.errors import MissingExtraError
from conceptleak.findings.concepts import ReliabilityBin
from conceptleak.findings.tree import Histogram
from conceptleak.report import quality, words
from conceptleak.report.drawing import charts
from conceptleak.report.drawing.scene import HEATS, asset, print_colours
from conceptleak.report.splits import SplitView
from conceptleak.report.tree import TreeView
from conceptleak.studies.frontier import frontier
from conceptleak.studies.interventions import intervention_curves
from tests.report import results

SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture
def saved(tmp_path):
    def save(result, suffix, **options):
        file = tmp_path / f"saved.{suffix}"
        (result if hasattr(result, "markdown") else cl.render(result)).save(file, **options)
        return file.read_bytes()

    return save


def texts_of(svg):
    return [text.text for text in ElementTree.fromstring(svg).iter(f"{SVG}text")]


def test_another_process_writes_the_same_bytes(saved, tmp_path):
    (tmp_path / "audit.json").write_text(json.dumps(results.audit()), encoding="utf-8")
    suffixes = ("html", "md", "svg", "dot", "pdf")
    script = (
        "import json, conceptleak\n"
        "rendering = conceptleak.render(json.load(open('audit.json')))\n"
        f"for suffix in {suffixes}: rendering.save('again.' + suffix)"
    )
    elsewhere = {**os.environ, "PYTHONHASHSEED": "7", "LC_ALL": "C", "TZ": "Asia/Tokyo"}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=elsewhere, check=True)
    for suffix in suffixes:
        assert (tmp_path / f"again.{suffix}").read_bytes() == saved(results.audit(), suffix)


def test_a_terminal_summary_imports_nothing_heavy():
    script = "import sys, conceptleak.report.rendering; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert "rich" in loaded.split()
    assert not {"jinja2", "matplotlib", "sklearn", "numba", "pandas"} & set(loaded.split())


def test_the_svg_tree_draws_leaky_splits_dashed_and_shades_their_paths(saved):
    model = results.model().describe()
    drawing = ElementTree.fromstring(saved(model, "svg"))
    rows = drawing.findall(f"{SVG}g")[1:]
    heats = [print_colours()[name] for name in HEATS]
    ends = {path["node"]: path for path in model["paths"] if path["leaky_splits"]}
    shades = []

    for row, node in zip(rows, model["nodes"], strict=True):
        band, *boxes = row.findall(f"{SVG}rect")
        condition = node["condition"] or {"text": "all rows", "kind": "hard"}
        pill = next(box for box in boxes if box.get("height") == "20")
        assert row.find(f"{SVG}text").text == condition["text"]
        assert ("stroke-dasharray" in pill.attrib) == (condition["kind"] == "leaky")
        assert (band.get("fill") in heats) == (node["id"] in ends)
        if node["id"] in ends:
            shades.append((ends[node["id"]]["tree_gain_bits"], heats.index(band.get("fill"))))
    assert [shade for _, shade in sorted(shades)] == sorted(shade for _, shade in shades)
    assert max(shades)[1] == len(heats) - 1


def test_an_audits_tree_shows_each_threshold_as_a_leaky_subtree():
    audit = results.audit()
    tree = TreeView.of(cl.AuditResult.from_dict(audit))
    assert any(path["split"] for path in audit["paths"])
    for path in audit["paths"]:
        drawn = [(node.is_leaky, node.finding.n_rows) for node in tree.ends[path["id"]].children]
        sides = ("below", "above") if path["split"] else ()
        assert drawn == [(True, path["split"][side]["n_rows"]) for side in sides]


def test_one_path_can_be_drawn_alone(saved):
    path = next(path for path in results.model().describe()["paths"] if path["leaky_splits"])
    texts = texts_of(saved(results.model(), "svg", path=path["id"]))
    assert [text for text in texts if text.startswith("Path ")] == [f"Path {path['id']}"]
    assert {part["text"] for part in path["conditions"] + path["leaky_splits"]} <= set(texts)


def test_names_stay_text_in_svg(saved):
    drawing = saved(results.awkward_model(), "svg")
    tags = {element.tag.removeprefix(SVG) for element in ElementTree.fromstring(drawing).iter()}
    assert tags <= {"svg", "desc", "title", "g", "rect", "path", "text"}
    assert f"{results.SCRIPT} = absent" in texts_of(drawing)


@pytest.mark.skipif(
    not (shutil.which("dot") or os.environ.get("CI")), reason="Graphviz is not installed"
)
def test_graphviz_shows_names_as_they_are(saved):
    model = results.awkward_model().describe()
    drawn = subprocess.run(["dot", "-Tsvg"], input=saved(model, "dot"), capture_output=True)
    assert (drawn.returncode, drawn.stderr) == (0, b"")
    conditions = {words.visible(node["condition"]["text"]) for node in model["nodes"][1:]}
    assert conditions <= set(texts_of(drawn.stdout))


def test_dot_has_the_trees_edges_and_dashes_the_leaky_ones(saved):
    model = results.model().describe()
    source = saved(model, "dot").decode()
    edges = [tuple(map(int, edge)) for edge in re.findall(r"n(\d+) -> n(\d+)", source)]
    assert edges == [(node["parent"], node["id"]) for node in model["nodes"][1:]]
    assert source.count("dashed") == 2 * results.model().n_leaky_splits_


def test_a_png_is_the_svg_at_300_dpi_and_dollars_are_not_mathematics(saved):
    path = next(p["id"] for p in results.awkward_model().describe()["paths"] if "$" in p["rule"])
    image = Image.open(io.BytesIO(saved(results.awkward_model(), "png", path=path))).convert("RGB")
    drawing = ElementTree.fromstring(saved(results.awkward_model(), "svg", path=path))

    assert image.width == pytest.approx(float(drawing.get("width")) * 300 / 96, abs=1)
    colours = {"#{:02x}{:02x}{:02x}".format(*colour) for _, colour in image.getcolors(2**24)}
    assert {box.get("fill") for box in drawing.iter(f"{SVG}rect")} - {"none"} <= colours


def test_every_other_result_has_a_chart_a_page_and_json(saved):
    data = results.world("on-6")
    charts = {
        "Admitted tree gain, bits": frontier(results.model(), data, train=data),
        "Hard CBM": frontier(results.model().prune(max_tree_gain=0), data),
        "Concepts corrected": intervention_curves(data, model=results.model()),
        "All rows": results.evaluation(),
        "Leaf size": results.sweep(),
        "audit 2": cl.compare([results.audit(), results.audit_without_truth()]),
    }
    for label, result in charts.items():
        assert label in texts_of(saved(result, "svg"))
        assert f">{label}</text>" in saved(result, "html").decode()
        assert saved(result, "pdf").startswith(b"%PDF")
        assert json.loads(saved(result, "json"))["format_version"] >= 1


def test_a_models_page_holds_its_frontier_and_its_intervention_curves():
    page = results.model_report().html()
    assert page.count(">Admitted tree gain, bits</text>") == 3
    assert ">Concepts corrected</text>" in page
    assert "Mixed accuracy" in page


def test_a_histogram_has_each_bins_share_and_the_threshold_in_its_bin():
    histogram = Histogram(edges=[0.0, 0.1, 0.5, 1.0], classes=[0], counts=[[6, 2, 0]])
    drawn = SimpleNamespace(histogram=histogram, threshold=0.3)
    steps, cut = SplitView("P(a)", "0.3", None, None, ["yes"], drawn=drawn).chart.curves
    assert steps.points == [(0, 0.75), (1, 0.25), (2, 0), (3, 0)]
    assert [x for x, _ in cut.points] == pytest.approx([1.5, 1.5])


def test_a_reliability_line_passes_by_bins_of_a_few_rows():
    bins = [(0.1, 0.2, 500), (0.5, 0.0, 2), (0.9, 0.8, 400)]
    reliability = [ReliabilityBin(score=s, frequency=f, n_rows=n) for s, f, n in bins]
    concept = SimpleNamespace(name="a", calibration_error=0, reliability=reliability)
    ((_, chart),), _ = quality.reliability([concept]).content
    assert chart.curves[0].points == [(0.1, 0.2), (0.9, 0.8)]


@given(st.floats(0, 1), st.floats(0, 1))
def test_ticks_are_few_and_even_and_enclose_the_range(low, span):
    marks = charts.ticks(low, low + span)
    assert 2 <= len(marks) <= 8
    assert marks[0] <= low + 1e-8 <= low + span + 1e-8 <= marks[-1] + 2e-8
    assert np.ptp(np.diff(marks)) < 1e-9


def _luminance(colour):
    channels = np.array([int(colour[at : at + 2], 16) for at in (1, 3, 5)]) / 255
    linear = np.where(channels <= 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4)
    return linear @ [0.2126, 0.7152, 0.0722]


@pytest.mark.parametrize("theme", [0, 1], ids=["light", "dark"])
def test_colours_differ_in_lightness_so_that_no_hue_need_be_seen(theme):
    block = asset("palette.css").split("@media")[theme]
    light = {name: _luminance(own) for name, own in re.findall(r"--([\w-]+): (#\w+)", block)}

    def contrast(first, second):
        low, high = sorted([light[first], light[second]])
        return (high + 0.05) / (low + 0.05)

    assert light.keys() == print_colours().keys()
    assert all(contrast("ink", ground) >= 4.5 for ground in (*HEATS, "hard-wash", "faint"))
    for text in ("muted", "hard", "leak"):
        assert all(contrast(text, ground) >= 4.5 for ground in ("paper", "wash", "leak-wash"))
    assert all(contrast(a, "paper") < contrast(b, "paper") for a, b in pairwise(HEATS))
    assert min(contrast("hard", "leak-soft"), contrast("leak", "leak-soft")) > 2


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda save: save(results.audit(), "docx"), r"End it in \.html"),
        (lambda save: save(results.audit(), "svg", path=99), "no path 99. Use one from 0 to"),
        (lambda save: save(results.audit(), "html", path=0), "would hold every path"),
        (lambda save: save(results.evaluation(), "dot"), "Only an audit or a model has a tree"),
        (lambda save: save(results.audit_without_truth(), "svg"), "no tree to draw"),
        (lambda save: save(results.large_model(), "png"), "too much for a PNG"),
        (lambda save: cl.render("audit.json"), "conceptleak.load"),
        (lambda save: cl.render({**results.audit(), "format_version": 99}), "newer"),
        (lambda save: cl.render(results.audit(), evaluation=results.evaluation()), "fitted model"),
        (lambda save: cl.render(results.audit(), data=results.fresh()), "data= goes with"),
        (lambda save: cl.render(results.model(), data=results.fresh().scores), "ConceptData"),
        (lambda save: cl.render(results.model(), frontier=results.audit()), 'kind "frontier"'),
        (
            lambda save: cl.render(results.awkward_model(), evaluation=results.evaluation()),
            "other paths",
        ),
    ],
)
def test_what_cannot_be_rendered_is_refused_and_nothing_is_written(
    saved, tmp_path, attempt, message
):
    with pytest.raises(cl.InputError, match=message):
        attempt(saved)
    assert list(tmp_path.iterdir()) == []


def test_figures_name_the_extra_that_they_need(saved, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(MissingExtraError, match=r"conceptleak\[plots\]"):
        saved(results.audit(), "pdf")
