"""What is said, on a terminal and in Markdown."""

import html
import io
import re
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from scipy.special import expit

import conceptleak as cl
from conceptleak.findings.tree import HardCondition, threshold_text
from conceptleak.report import markdown, terminal, words
from conceptleak.report.blocks import Bullets, Paragraph, Table, TableColumn
from conceptleak.report.path_view import PathView
from tests.report import results

CASES = {
    "leak": (results.audit, "Leak. ", "It shows most in the scores of"),
    "not detected": (lambda: results.audit("null-6"), "Not detected. ", "can go unseen"),
    "weak test": (
        lambda: results.audit("null-6", 100),
        "Inconclusive. ",
        "not read this as a pass",
    ),
    "too few rows": (lambda: results.audit("null-6", 8), "Inconclusive. These", "only 8"),
    "no truth": (results.audit_without_truth, "Inconclusive. Without", "Record the true concepts"),
    "one leaf": (lambda: results.audit("const"), "Leak. ", "It has no name"),
}


class Terminal(io.StringIO):
    def isatty(self):
        return True


def flowing(text):
    return " ".join(text.split())


@pytest.mark.parametrize(("audit", "start", "phrase"), CASES.values(), ids=CASES)
def test_every_format_gives_the_verdict_and_never_clears_a_model(audit, start, phrase):
    rendering = cl.render(audit())
    assert rendering.text().startswith(start)
    body = rendering.html().partition("<body>")[2]
    for text in map(flowing, (rendering.text(), rendering.markdown(), html.unescape(body))):
        assert phrase in text
        assert not re.search(r"no leak|\bNone\b|\bnan\b", text)


def test_the_full_text_gives_the_audits_own_figures_and_notes():
    audit = {**results.audit(), "warnings": [{"code": "any", "message": "Mind the scale."}]}
    text = cl.render(audit).text(full=True, width=250)

    assert f"a leakage of {words.bits(audit['leakage']['bits'])}" in text
    assert f"at least {words.bits(audit['leakage']['lower_bits'])}" in text
    for path in audit["paths"]:
        figures = rf"{path['n_rows']} +{path['bits']:.3f} "
        assert re.search(rf"^ *{path['id']} +{path['rule']} +{figures}", text, re.MULTILINE)
    assert "Mind the scale." in text
    assert "Mind the scale." in cl.render(audit).text()


def test_a_models_full_text_has_a_line_for_each_node_and_never_calls_its_gain_leakage():
    model = results.model().describe()
    text = cl.render(model).text(full=True)
    lines = text.partition("\nTree\n")[2].partition("\n\n")[0].splitlines()

    assert len(lines) == len(model["nodes"])
    for line, node in zip(lines[1:], model["nodes"][1:], strict=True):
        assert node["condition"]["text"] in line
        assert ("[leaky]" in line) == (node["condition"]["kind"] == "leaky")
    assert "leakage" not in flowing(text).lower().replace("not an estimate of leakage", "")


@pytest.mark.parametrize(
    ("model", "phrase"),
    [
        (lambda: results.model().prune(max_tree_gain=0), "hard rules alone"),
        (lambda: results.fit(results.world("const"), calibration=None), "a single leaf"),
        (lambda: results.model().veto(concepts="c0"), "vetoed"),
    ],
)
def test_plain_and_revised_models_say_what_they_are(model, phrase):
    rendering = cl.render(model())
    assert phrase in rendering.markdown()
    assert phrase in rendering.html()


def test_a_model_fitted_without_the_truth_says_so():
    data = results.world("on-6")
    with pytest.warns(cl.ConceptLeakWarning):
        rendering = cl.render(cl.MixedTreeClassifier().fit(data.scores, data.labels))
    assert "say nothing about leakage" in flowing(rendering.text())
    assert "say nothing about leakage" in rendering.html()


@pytest.mark.parametrize("result", [results.awkward_audit, results.awkward_model])
def test_names_do_nothing_to_a_terminal(result, monkeypatch):
    monkeypatch.setenv("TERM", "xterm-256color")
    monkeypatch.delenv("NO_COLOR", raising=False)
    screen = Terminal()
    cl.render(result()).print(full=True, file=screen)
    shown = screen.getvalue()

    assert "\x1b[1m" in shown
    assert not re.search("\x1b\\[31m|\x07|\u202e", shown)
    plain = cl.render(result()).text(full=True, width=2000)
    assert "[bold red]a|b[/] :smile:" in plain
    assert r"bell\x07\x1b[31m\nline" in plain


def test_an_ascii_stream_gets_ascii():
    stream = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    results.model_report().print(full=True, file=stream)
    stream.seek(0)
    assert "| | " in stream.read()


@pytest.mark.parametrize("width", [60, 80])
def test_a_narrow_terminal_wraps_rules_and_keeps_figures_whole(width):
    audit = results.audit()
    text = cl.render(audit).text(full=True, width=width)
    assert max(map(len, text.splitlines())) <= width
    assert re.search(r"(?m)^Concept ", text)
    for path in audit["paths"]:
        assert re.search(rf"(?m)^ *{path['id']} .* {path['n_rows']} +{path['bits']:.3f} ", text)


def test_a_finding_gives_the_shares_that_the_rows_have():
    data, audit = results.world("local-6"), results.audit()
    found = re.findall(
        r"Path (\d+)\. The share of class (\d) is (\d+)% where P\(c(\d)\) (<=|>) ([\d.]+), "
        r"and (\d+)% in the rest",
        flowing(cl.render(audit).text(full=True)),
    )
    assert found
    for path, label, share, concept, sign, threshold, rest in found:
        rows = np.ones(len(data), dtype=bool)
        for condition in audit["paths"][int(path)]["conditions"]:
            truth = data.concepts[:, data.names.index(condition["concept"])]
            rows &= truth == (condition["levels"] == ["present"])
        side = (expit(data.scores[:, int(concept)]) > float(threshold)) == (sign == ">")
        for own, stated in ((side, share), (~side, rest)):
            assert f"{100 * np.mean(data.labels[rows & own] == int(label)):.0f}" == stated


def test_of_two_classes_the_rarer_is_reported_whichever_comes_first():
    data = results.world("small-leak")
    for names in (["alive", "died"], ["survived", "died"]):
        audit = cl.audit(data.scores, np.array(names)[data.labels], concepts=data.concepts)
        text = cl.render(audit).markdown()
        assert 'The share of "died" is' in text
        assert text.count("| died (") == len(audit.paths)


def test_a_long_rule_is_cut_to_its_present_concepts_in_their_order():
    conditions = [
        HardCondition(concept=str(at), text=f"{'x' * 25}{at} = {level}", levels=[level])
        for at, level in enumerate(["absent", "present", "absent", "absent", "present", "absent"])
    ]
    texts = [condition.text for condition in conditions]
    path = SimpleNamespace(conditions=conditions, rule=" and ".join(texts))
    assert PathView(path, [], "").rule == [texts[1], texts[4], "4 concepts absent"]


def test_an_audit_of_a_models_paths_renders_though_some_have_no_rows():
    rows = results.fresh()
    rows = rows.take(rows.concepts[:, 0] == 1)
    audit = cl.audit(rows, model=results.model(), n_jobs=1)
    assert any(not path.n_rows for path in audit.paths)

    rendering = cl.render(audit)
    assert rendering.html().count("<dialog") == len(audit.paths)
    assert not re.search(r"\bNone\b|\bnan\b", rendering.markdown())


def test_a_sweep_names_its_best_size_and_gives_every_row():
    table = results.sweep().assign(auc=np.nan)
    text = cl.render(table).text()
    best = table.loc[table["accuracy"].idxmax(), "min_samples_leaf"]

    assert f"most accurate at leaf size {best}:" in text
    assert "AUC" not in text
    for row in table.itertuples():
        assert re.search(
            rf"^ +{row.min_samples_leaf} +{row.n_paths} .* {row.accuracy:.1%} ", text, re.M
        )


@pytest.mark.parametrize(
    ("value", "text"), [(5.1e-05, "0.000051"), (0.99955, "0.99955"), (-0.0, "0"), (3e-12, "3e-12")]
)
def test_thresholds_keep_their_digits_and_avoid_exponents(value, text):
    assert threshold_text(value) == text


@given(
    st.text("ab1 .)-+=>#*_`~[]()!<&;|\\:/$@{}\n", min_size=1)
    | st.sampled_from(results.AWKWARD_CONCEPTS)
)
def test_markdown_renders_any_text_as_itself(text):
    text = f"{text}x"
    table = Table([TableColumn("Name", lambda record: text)], [{}])
    source = markdown.to_markdown("Title", [Paragraph(text), Bullets([text]), table])
    rendered = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(source)

    expected = html.escape(words.visible(text).strip()).replace("&#x27;", "'")
    assert re.findall(r"<(?:p|li|td[^>]*)>(.*)</", rendered) == [expected] * 3


def test_a_models_markdown_holds_no_element_from_its_names():
    rendered = MarkdownIt().enable("table").render(cl.render(results.awkward_model()).markdown())
    ours = set("h1 h2 p strong br ul ol li pre code table thead tbody tr th td".split())  # noqa: SIM905
    assert set(re.findall(r"<(\w+)", rendered)) <= ours


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0.5, "0.5"),
        (0.0123, "0.012"),
        (0.9996, "0.9996"),
        (1 - 2e-8, "1 - 2e-08"),
        (1234.5, "1230"),
    ],
)
def test_a_score_near_one_is_not_written_as_one(value, text):
    assert words.score(value) == text


def test_a_narrow_table_breaks_no_word():
    names = ["sequential model, seed 1", "joint model with a penalty"]
    table = Table.of(
        names,
        TableColumn("Audit", str),
        TableColumn("Verdict", lambda _name: "Inconclusive"),
        *(TableColumn(f"Figure {at}", len, words.decimal) for at in range(4)),
    )
    shown = terminal.to_text([table], 58).split()
    assert {word for name in [*names, "Inconclusive"] for word in name.split()} <= set(shown)
