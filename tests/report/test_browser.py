"""The page in headless Chromium. `visit` fails a test on any console message or request."""

import re

import numpy as np
import pytest

import conceptleak as cl
from tests.report import results, situations

CUT_TABLES = """[...document.querySelectorAll(".scroll:has(> table)")]
    .filter((box) => box.scrollWidth > box.clientWidth).length"""


def page_of(result):
    return cl.render(result).html()


def rows_of_tree(page):
    return page.locator("#tree .drawing .node")


def column(page, section, title):
    """The texts under a title, in the rows that are on show."""
    titles = page.locator(f"{section} > .sortable th").all_text_contents()
    cells = f"{section} > .sortable tbody tr:visible td:nth-child({titles.index(title) + 1})"
    return page.locator(cells).all_text_contents()


def n_nodes(audit):
    """Those of the hard tree, and two for each threshold that shows a leak."""
    return len(audit["tree"]["nodes"]) + 2 * sum(bool(path["split"]) for path in audit["paths"])


def worst_path(audit):
    return max((p for p in audit["paths"] if p["detected"]), key=lambda p: p["share_bits"])


def shipped():
    data = situations.data("leak")
    model = cl.MixedTreeClassifier().fit(data).admit(data, max_share=0.5)
    return cl.render(model, evaluation=model.evaluate(data), shell=True)


@pytest.mark.filterwarnings("ignore::conceptleak.ConceptLeakWarning")
@pytest.mark.parametrize("name", [*situations.SITUATIONS, "shipped", "comparison"])
def test_the_answer_and_the_next_step_are_on_the_first_screen(visit, name):
    others = {"shipped": shipped, "comparison": results.comparison}
    shown = others[name]() if name in others else cl.render(situations.audit(name), shell=True)
    page = visit(shown.html())
    for width in (1366, 375):
        page.set_viewport_size({"width": width, "height": 650})
        assert page.locator("#answer .next code").count()
        box = page.locator("#answer .short").bounding_box()
        assert box["y"] + box["height"] <= 650
        assert page.evaluate(CUT_TABLES) == 0


def test_a_caution_has_room_between_its_text_and_the_edge_of_its_background(visit):
    model = results.fit(results.world("on-6"), class_weight="balanced", min_samples_leaf=200)
    caution = visit(page_of(model)).locator("#answer > p.unsure")
    assert caution.evaluate("p => parseFloat(getComputedStyle(p).paddingLeft)") >= 8


def test_where_shows_the_three_worst_paths(visit):
    audit = results.audit()
    page = visit(page_of(audit))
    assert page.locator(".worst > li").count() == page.locator(".worst .contrast").count() == 3
    assert page.locator(".worst a").first.inner_text() == f"Path {worst_path(audit)['id']}"


def test_folding_hides_a_branch_and_closes_the_gap(visit):
    nodes = results.audit("null-6")["tree"]["nodes"]
    page = visit(page_of(results.audit("null-6")))
    rows = rows_of_tree(page)
    places = [row.get_attribute("transform") for row in rows.all()]
    drawn = page.inner_html("#tree .drawing svg")
    assert rows.count() == len(nodes)

    rows.nth(1).locator(".pill").click(force=True)
    # Nodes come in reading order, so the root's second child follows all below its first.
    n_hidden = nodes[0]["children"][1] - 2
    assert n_hidden > 0
    assert rows.nth(1).get_attribute("aria-expanded") == "false"
    assert [row.get_attribute("transform") for row in rows.all()] == places[:-n_hidden]

    rows.nth(1).locator(".pill").click(force=True)
    rows.first.locator(".pill").click(force=True, click_count=2)
    assert len(page.inner_html("#tree .drawing svg")) == len(drawn)
    page.get_by_role("button", name="Fold all", exact=True).click()
    assert rows.count() == 3
    page.get_by_role("button", name="Unfold all").click()
    assert rows.count() == len(nodes)


def test_the_script_puts_rows_and_edges_where_the_still_page_has_them(visit):
    def geometry(page):
        shapes = page.locator("#tree .drawing").locator(".edge")
        return shapes.evaluate_all("all => all.map(s => s.getAttribute('d'))")

    html = page_of(results.model())
    page = visit(html)
    page.get_by_role("button", name="Fold all", exact=True).click()
    page.get_by_role("button", name="Unfold all").click()
    assert geometry(page) == geometry(visit(html, java_script_enabled=False))


def test_search_finds_every_split_on_a_concept_and_clearing_it_restores_the_tree(visit):
    nodes = results.model().describe()["nodes"]
    page = visit(page_of(results.model()))
    before = rows_of_tree(page).count()

    page.get_by_label("Search the tree").fill("C1")
    expected = [n for n in nodes[1:] if n["condition"]["concept"] == "c1"]
    found = page.locator("#tree .found > text:first-of-type").all_text_contents()
    assert sorted(found) == sorted(node["condition"]["text"] for node in expected) != []
    assert page.inner_text("#tree output") == f"{len(expected)} matches for “C1”"

    page.get_by_label("Search the tree").fill("no such thing")
    assert page.inner_text("#tree output").startswith("0 matches")
    assert rows_of_tree(page).count() == 1
    page.get_by_label("Search the tree").fill("")
    assert rows_of_tree(page).count() == before


def test_search_by_class_finds_the_paths_where_it_is_common(visit):
    audit = results.audit("null-6")
    page = visit(page_of(audit))
    expected = {p["id"] for p in audit["paths"] if p["class_counts"][3] >= 0.1 * p["n_rows"]}
    assert 0 < len(expected) < len(audit["paths"])

    page.get_by_label("Search the tree").fill("3")
    page.get_by_label("Search the paths").fill("3")
    in_tree = {int(row.get_attribute("data-path")) for row in page.locator(".found").all()}
    assert in_tree == set(map(int, column(page, "#paths", "Path"))) == expected


def test_zoom_scales_the_drawing(visit):
    page = visit(page_of(results.audit()))

    def width():
        return page.locator("#tree .drawing svg").bounding_box()["width"]

    before = width()
    page.get_by_label("Zoom in").click()
    assert width() == pytest.approx(1.2 * before, abs=1)
    page.get_by_role("button", name="Fit").click()
    assert width() == pytest.approx(page.locator(".drawing").bounding_box()["width"], abs=1)


def test_sorting_orders_figures_by_value_and_text_by_alphabet(visit):
    audit = results.audit()
    page = visit(page_of(audit))
    sizes = sorted(path["n_rows"] for path in audit["paths"])
    rows = page.locator("#paths").get_by_role("button", name="Rows")

    rows.click()
    assert column(page, "#paths", "Rows") == [f"{n:,}" for n in reversed(sizes)]
    rows.press("Enter")
    assert column(page, "#paths", "Rows") == [f"{n:,}" for n in sizes]
    page.locator("#paths").get_by_role("button", name="Path", exact=True).click()
    assert column(page, "#paths", "Path") == [str(n) for n in range(len(sizes))]
    page.locator("#concepts").get_by_role("button", name="Concept").click()
    assert column(page, "#concepts", "Concept") == [f"c{n}" for n in range(6)]


def test_an_opened_path_shows_its_rule_its_histogram_and_example_ids(visit):
    path = worst_path(results.audit())
    page = visit(page_of(results.audit()))
    link = page.get_by_label(f"Open path {path['id']}", exact=True)

    link.click()
    dialog = page.locator("dialog[open]")
    split = path["split"]
    assert " and ".join(dialog.locator(".rule li").all_inner_texts()) == path["rule"]
    caption = dialog.locator(".pair svg text", has_text="threshold").text_content()
    assert float(caption.removeprefix("threshold ")) == split["threshold"]
    assert dialog.locator(".alone .node.leaky").count() == 2
    for side, cases in zip(("below", "above"), dialog.locator(".cases").all(), strict=True):
        ids = cases.locator("code").all_inner_texts()
        assert ids == [f"position {row}" for row in split[side]["example_ids"]]

    page.keyboard.press("Escape")
    assert dialog.count() == 0
    assert link.evaluate("link => link === document.activeElement")


def test_a_link_to_a_models_path_draws_it_alone_with_its_subtree(visit):
    model = results.model().describe()
    path = max(model["paths"], key=lambda path: len(path["leaky_splits"]))
    page = visit(page_of(model), f"#path-{path['id']}")

    below = [node for node in model["nodes"] if node["path"] == path["id"]][1:]
    texts = page.locator("dialog[open] .alone .node > text:first-of-type").all_text_contents()
    assert texts[0] == "all rows"
    assert texts[-len(below) :] == [node["condition"]["text"] for node in below]
    assert page.locator("dialog[open] .alone .node.leaky").count() == 2 * len(path["leaky_splits"])
    page.get_by_role("link", name="Close").click()
    assert page.locator("dialog:visible").count() == 0


def test_the_tree_works_by_keyboard(visit):
    audit = results.audit()
    page = visit(page_of(audit))
    page.get_by_role("button", name="Fit").focus()

    for key in ("Tab", "ArrowDown", "ArrowLeft"):
        page.keyboard.press(key)
    assert rows_of_tree(page).nth(1).get_attribute("aria-expanded") == "false"
    for key in ("ArrowRight", "End", "Enter"):
        page.keyboard.press(key)
    assert rows_of_tree(page).count() == n_nodes(audit)
    assert page.inner_text("dialog[open] h2") == f"Path {len(audit['paths']) - 1}"


@pytest.mark.parametrize("result", [results.awkward_audit, results.awkward_model])
def test_names_that_look_like_markup_stay_text(visit, result):
    page = visit(page_of(result()))
    page.get_by_label("Search the tree").fill("<script>")
    assert results.SCRIPT in page.locator("#tree .found").first.text_content()
    assert results.SCRIPT in column(page, "#concepts", "Concept")
    page.locator(".worst a").first.click()

    assert "<b>bold</b>" in page.inner_text("dialog[open]")
    assert page.evaluate("window.ran") is None
    assert (page.locator("script").count(), page.locator("img, i").count()) == (1, 0)


def test_without_javascript_everything_is_there_and_a_path_opens(visit):
    audit = results.audit()
    page = visit(page_of(audit), java_script_enabled=False)

    assert page.locator("#tree .node:visible").count() == n_nodes(audit)
    assert page.locator("#paths tr[data-path]:visible").count() == len(audit["paths"])
    assert page.locator("button:visible, input:visible").count() == 0
    page.locator(".worst a").first.click()
    assert page.inner_text("dialog:visible h2") == f"Path {worst_path(audit)['id']}"
    page.get_by_role("link", name="Close").click()
    assert page.locator("dialog:visible").count() == 0


def test_dark_screens_are_dark_but_paper_is_white_and_shows_the_worst_paths(visit):
    page = visit(page_of(results.audit()), color_scheme="dark")

    def brightness():
        colour = page.locator("#answer").evaluate("card => getComputedStyle(card).backgroundColor")
        return int(colour.removeprefix("rgb(").split(",")[0])

    assert brightness() < 50
    page.emulate_media(media="print")
    assert brightness() == 255
    assert page.locator("dialog:visible").count() == 3
    assert page.locator("input:visible").count() == 0


@pytest.mark.parametrize(
    "html",
    [
        lambda: page_of(results.awkward_audit()),
        lambda: page_of(results.audit("const")),
        lambda: page_of(results.audit_without_truth()),
        lambda: results.model_report().html(),
        lambda: page_of(results.evaluation()),
        lambda: page_of(results.sweep()),
        lambda: cl.compare([results.audit(), results.awkward_audit()]).html(),
    ],
    ids=["audit", "one leaf", "no truth", "model", "evaluation", "sweep", "comparison"],
)
def test_no_page_is_wider_than_a_phone(visit, html):
    page = visit(html(), viewport={"width": 360, "height": 740})
    assert page.locator("h1").is_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_notebook_and_its_report_do_not_restyle_each_other(visit):
    view = cl.render(results.audit())._repr_html_()
    page = visit(f"<style>h1 {{ color: red !important }}</style><h1>Notebook</h1>{view}{view}")
    report = page.frame_locator("iframe >> nth=1")

    def style(heading):
        return heading.evaluate("h => [getComputedStyle(h).color, getComputedStyle(h).fontSize]")

    assert style(page.locator("h1")) == ["rgb(255, 0, 0)", "32px"]
    assert style(report.locator("h1"))[0] != "rgb(255, 0, 0)"
    report.get_by_role("link", name="Paths", exact=True).click()
    report.locator("#paths td a").first.click()
    assert report.locator("dialog[open]").count() == 1


def test_a_large_result_is_a_small_page_that_starts_folded_and_keeps_whole_rules(visit):
    model = results.large_model().describe()
    assert len(model["nodes"]) >= 2500
    path = max(model["paths"][300:], key=lambda path: len(path["conditions"]))
    html = page_of(model)
    assert len(html.encode()) < 5_000_000
    page = visit(html, f"#path-{path['id']}")
    dialog = page.locator("dialog[open]")
    assert dialog.locator(".rule li").count() < len(path["conditions"])
    drawn = dialog.locator(".alone .node > text:first-of-type").all_text_contents()
    assert " and ".join(drawn[1:]) == path["rule"]

    page.keyboard.press("Escape")
    assert 10 < rows_of_tree(page).count() <= 60
    assert page.locator("#paths tr[data-path]:not(.beyond)").count() == 25
    page.fill("#paths input", "Red_bellied_Woodpecker_7")
    page.locator("#paths tr:not([hidden]) a").first.click()
    assert re.search(r"Red_bellied_Woodpecker_7\b", page.inner_text("dialog[open]"))


def test_a_large_audit_is_a_small_page_that_starts_folded(visit):
    html = page_of(results.large_audit())
    assert len(html.encode()) < 5_000_000
    page = visit(html)
    assert 10 < rows_of_tree(page).count() <= 60
    assert page.locator("#paths tr[data-path]:not(.beyond)").count() == 25
    assert page.evaluate(CUT_TABLES) == 0


def test_a_tree_of_middling_size_starts_with_every_path_in_view(visit):
    model = results.fit(results.world("on-6"), min_samples_leaf=45, subtree_min_samples_leaf=8)
    assert model.n_paths_ <= 30 and model.n_nodes_ > 100
    page = visit(page_of(model))

    assert page.locator("#tree .drawing .node[data-path]").count() == model.n_paths_
    assert 0 < page.locator("#tree .drawing .leaky").count() < 2 * model.n_leaky_splits_


def test_search_finds_what_the_page_shows_and_shows_what_it_found(visit):
    data = results.world("on-6")
    labels = np.where(np.arange(len(data)) % 500, data.labels.astype(str), "Mélanome rare")
    names = ["has_loop", "œdème", "height", "c3", "c4", "c5"]
    model = cl.MixedTreeClassifier(names=names, min_samples_leaf=60, significance=None)
    described = model.fit(data.scores, labels, concepts=data.concepts).describe()
    page = visit(page_of(described))

    def found(query):
        page.get_by_label("Search the paths").fill(query)
        page.get_by_label("Search the tree").fill(query)
        assert page.locator("#tree .found").count()
        assert page.locator("#paths .match").count() == len(column(page, "#paths", "Path"))
        return set(map(int, column(page, "#paths", "Path")))

    score = next(split["column"] for path in described["paths"] for split in path["leaky_splits"])
    assert found("path 5") == {5}
    assert found("class 3") == found("3")
    assert found("has loop") == found("has_loop")
    assert found("has_loop_logit") == found("true_has_loop") == found("has_loop")
    assert found("œdeme") == found("œdème")
    assert found(f"P({score})") <= found(score)
    rare = described["classes"].index("Mélanome rare")
    assert found("melanome") == {p["id"] for p in described["paths"] if p["class_counts"][rare]}
    assert "Mélanome rare" in page.locator("#tree .match").first.text_content()
    assert page.locator("#tree .node:has(.match) .answer").first.is_visible()
    assert "Mélanome rare" in page.locator("#paths .match").first.get_attribute("data-match")


def test_a_comparison_finds_a_concept_in_every_rule_that_has_it(visit):
    audit = results.audit()
    carrier = worst_path(audit)["conditions"][-1]["concept"]
    page = visit(cl.compare([audit, audit]).html())
    page.get_by_label("Search the paths").fill(carrier)
    expected = {p["rule"] for p in audit["paths"] if carrier in p["rule"].split()}
    assert set(column(page, "#paths", "Rule")) == expected != set()
