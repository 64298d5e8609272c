"""Tables, plots and sentences for a paper."""

import csv
import re

import numpy as np
import pytest
from matplotlib.figure import Figure

import conceptleak as cl
from tests.report import results

AWKWARD = "=penalised_50% & $λ$"


def new_axes():
    return Figure().add_subplot()


def main_difference(comparison):
    measure = f"reliance.{comparison.leading_metric}"
    return next(found for found in comparison.differences if found.measure == measure)


def test_a_comparison_leads_with_its_tested_difference():
    comparison = results.comparison()
    found = main_difference(comparison)
    text = comparison.text(width=300)
    assert (
        f"{AWKWARD} relies on leakage less than plain does, by {-100 * found.estimate:.0f} p"
        in text
    )
    assert f"95% interval {-100 * found.high:.1f} to {-100 * found.low:.1f}" in text
    assert "speaks of these models" in text
    assert "paired on the same 600 rows" in comparison.method()


def test_latex_has_the_figures_and_names_stay_text(tmp_path):
    comparison = results.comparison()
    comparison.save(tmp_path / "table.tex")
    lines = (tmp_path / "table.tex").read_text(encoding="utf-8").splitlines()
    rows = [re.split(r"(?<!\\)&", line) for line in lines if line.endswith(r"\\")]

    assert {len(row) for row in rows} == {1, 6}
    assert rows[2][0].strip() == r"=penalised\_50\% \& \$$\lambda$\$"
    assert rows[1][4].strip() == f"{comparison.audits[0].leakage.bits:.3f}"
    assert rows[3][3].strip().startswith(f"$-${-100 * main_difference(comparison).estimate:.1f}")
    assert all(line.isascii() for line in lines)


def test_csv_has_every_difference_in_full_and_no_formula(tmp_path):
    comparison = results.comparison()
    comparison.save(tmp_path / "table.csv")
    with (tmp_path / "table.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert {row["method"] for row in rows} == {"plain", f"'{AWKWARD}"}
    written = [(row["measure"], float(row["low"])) for row in rows if row["baseline"]]
    assert written == [(found.measure, found.low) for found in comparison.differences]
    with pytest.raises(cl.InputError, match="End it in"):
        results.relying_audit().save(tmp_path / "audit.csv")


def test_a_difference_is_plotted_on_the_given_axis_in_its_own_units():
    comparison, axes = results.comparison(), new_axes()
    found = main_difference(comparison)
    assert comparison.plot(axes) is axes
    assert axes.lines[0].get_xdata() == pytest.approx([found.estimate])
    assert axes.collections[0].get_segments()[0][:, 0] == pytest.approx([found.low, found.high])
    axes.figure.draw_without_rendering()
    with pytest.raises(cl.InputError, match='"named_share"'):
        comparison.plot(new_axes(), "nothing")


def test_intervention_curves_have_their_bands_on_an_axis_and_on_the_page():
    curves = cl.intervention_curves(results.fresh(), model=results.model(), n_repeats=1)
    axes = curves.plot(new_axes())
    for line, band, name in zip(axes.lines, axes.collections, curves.accuracy, strict=True):
        assert list(line.get_ydata()) == curves.accuracy[name]
        drawn = band.get_paths()[0].vertices[:, 1]
        assert np.unique(drawn) == pytest.approx(np.unique(curves.low[name] + curves.high[name]))
    page = cl.render(curves).html()
    assert page.count("fill-opacity") == len(curves.accuracy)
    assert "corrected in random order" in page


def test_an_audit_plots_its_leading_answer_and_names_its_method():
    audit = results.relying_audit()
    assert audit.plot(new_axes()).lines[0].get_xdata() == pytest.approx(
        [audit.head.leading.reliance]
    )
    assert results.class_level_audit().plot(new_axes()).get_xlabel() == "Named share"
    assert re.fullmatch(r"With conceptleak .*600 rows.*exact permutation test.*\.", audit.method())
