"""What depends on the browser's engine, in Chromium and in Firefox."""

import shutil
import subprocess
import time
from functools import cache

import numpy as np
import pytest

import conceptleak as cl
from tests.report import results

OPEN_PATHS = "[...document.querySelectorAll('dialog[open]')].map((dialog) => dialog.id)"
HEBREW, ARABIC = "חום גבוה", "مريض"


@cache
def audit_page():
    return cl.render(results.audit()).html()


def settled(page, expression, expected):
    """History and dialogs report their events a moment later."""
    for _ in range(100):
        if page.run(expression) == expected:
            return True
        time.sleep(0.05)
    return False


def test_the_address_follows_the_open_path(in_browser):
    page = in_browser(audit_page())
    first, second = page.run("[...document.querySelectorAll('.worst h3 a')].map((a) => a.hash)")[:2]
    state = f"[location.hash, {OPEN_PATHS}]"

    page.click(".worst h3 a")
    assert page.run(state) == [first, [first[1:]]]
    page.go("reload")
    assert settled(page, state, [first, [first[1:]]])
    page.run(f"void (location.hash = '{second}')")
    assert settled(page, state, [second, [second[1:]]])
    page.click("dialog[open] .close")
    assert settled(page, state, ["", []])
    page.go("back")
    assert settled(page, state, [second, [second[1:]]])


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="no pdftotext on the PATH")
def test_print_starts_with_the_verdict_and_shows_the_filter_and_the_open_path(in_browser):
    page = in_browser(audit_page())
    minor = min(results.audit()["paths"], key=lambda path: path["share_bits"])["id"]
    page.type("#paths input", f"path {minor}")
    page.click(f"#paths a[href='#path-{minor}']")

    printed = subprocess.run(["pdftotext", "-", "-"], input=page.pdf(), capture_output=True)
    sheets = [" ".join(sheet.split()) for sheet in printed.stdout.decode().split("\f")]
    assert "tell more about the label" in sheets[0]
    assert "The commonest classes" not in sheets[0]
    assert f"1 of {len(results.audit()['paths'])} paths match “path {minor}”" in " ".join(sheets)
    assert " ".join(sheets).count("The commonest classes") == 3 + 1


def test_right_to_left_names_leave_the_figures_in_their_order(in_browser):
    data = results.world("on-6", 600)
    names = [f"{HEBREW}{'א' * index}" for index in range(6)]
    labels = np.array([ARABIC + "ا" * index for index in range(4)])[data.labels]
    model = cl.MixedTreeClassifier(names=names, min_samples_leaf=40, significance=None)
    page = in_browser(cl.render(model.fit(data.scores, labels, concepts=data.concepts)).html())
    page.click(".worst h3 a")

    # For each text: the line and the place at which its name, and each of its figures, is drawn.
    places = page.run(r"""
        [...document.querySelectorAll(".finding, .cases p, .contrast p, .leaky > text, .answer")]
        .filter((element) => element.getClientRects().length && !element.closest("#open-path"))
        .flatMap((element) => [...element.childNodes])
        .filter((node) => node.nodeType === 3 && /[\u0590-\u06ff].*\d/.test(node.data))
        .map((node) => [...node.data.matchAll(/[\u0590-\u06ff][\u0590-\u06ff ]*|\d+/g)]
            .map(({ index }) => {
                const { parentNode: text } = node, range = new Range();
                if (text.getExtentOfChar) return [0, text.getExtentOfChar(index).x];
                range.setStart(node, index);
                range.setEnd(node, index + 1);
                const box = range.getBoundingClientRect();
                return [Math.round(box.bottom / 8), box.left];
            }))
    """)
    assert len(places) > 10
    assert all(parts == sorted(parts) for parts in places)


def test_on_a_phone_words_stay_whole_and_every_figure_is_on_screen(in_browser):
    data = results.world("on-6", 600)
    labels = np.array(["malignant", "benign", "indeterminate", "inflammatory"])[data.labels]
    audit = cl.audit(data.scores, labels, concepts=data.concepts, predictions=labels, n_jobs=1)
    page = in_browser(cl.render(audit).html(), width=390)
    page.run("document.querySelector('.worst h3 a').click()")

    cells = "[...document.querySelectorAll('td')].filter((cell) => cell.offsetWidth)"
    assert page.run(f"{cells}.length") > 50
    assert (
        page.run(f"Math.max(...{cells}.map((cell) => cell.getBoundingClientRect().right))") <= 390
    )
    assert page.run("document.documentElement.scrollWidth") <= 390
    lines_of_words = page.run(rf"""
        {cells}.flatMap((cell) => [...cell.childNodes]).filter((node) => node.nodeType === 3)
        .flatMap((node) => [...node.data.matchAll(/[a-z]{{6,}}/g)].map((word) => {{
            const range = new Range();
            range.setStart(node, word.index);
            range.setEnd(node, word.index + word[0].length);
            return range.getClientRects().length;
        }}))
    """)
    assert set(lines_of_words) == {1}


def test_drawn_text_fits_in_a_font_far_wider_than_arial(in_browser):
    wide = "<style>svg { font-family: 'DejaVu Sans Mono', monospace !important }</style></head>"
    page = in_browser(results.model_report().html().replace("</head>", wide))

    overflows = page.run("""
        [...document.querySelectorAll("svg text")]
        .filter((text) => text.getClientRects().length).map((text) => {
            const frame = text.previousElementSibling?.closest(".pill, .handle")
                ? text.parentNode.querySelector(".pill") : text.ownerSVGElement;
            return text.getBoundingClientRect().right - frame.getBoundingClientRect().right;
        })
    """)
    assert len(overflows) > 100
    assert max(overflows) < 2
