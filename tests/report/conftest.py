import base64
import html as markup
import os
import shutil
import socket

import pytest

_OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    """The system's Chromium, or else Playwright's own."""
    from playwright.sync_api import Error, sync_playwright

    with sync_playwright() as playwright:
        try:
            chromium = playwright.chromium.launch(
                executable_path=shutil.which("chromium"), args=_OFFLINE
            )
        except Error:
            if os.environ.get("CI"):
                raise
            pytest.skip("no Chromium: install it, or run `playwright install chromium`")
        yield chromium
        chromium.close()


@pytest.fixture
def visit(browser, tmp_path):
    """Open HTML from a file. The test fails if the page logs anything or makes a request."""
    contexts, complaints = [], []

    def open_page(html, fragment="", **options):
        file = tmp_path / f"page-{len(contexts)}.html"
        file.write_text(html, encoding="utf-8")
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.on("request", lambda asked: asked.url == file.as_uri() or complaints.append(asked.url))
        page.goto(file.as_uri() + fragment)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert complaints == []


class ChromiumPage:
    """What the tests of both engines need of a page."""

    def __init__(self, visit, html, width):
        self._page = visit(html, viewport={"width": width, "height": 800})

    def run(self, expression):
        return self._page.evaluate(expression)

    def click(self, selector):
        self._page.locator(selector).first.click()

    def type(self, selector, text):
        self._page.fill(selector, text)

    def go(self, where):
        {"back": self._page.go_back, "reload": self._page.reload}[where]()

    def pdf(self):
        return self._page.pdf()


class FirefoxPage:
    """The same, through Marionette. Firefox has no window as narrow as a phone, but a frame is."""

    def __init__(self, firefox, file, html, width):
        self._firefox = firefox
        if width < 1000:
            html = f'<iframe width={width} height=800 srcdoc="{markup.escape(html)}"></iframe>'
        file.write_text(f'<meta charset="utf-8">{html}' if width < 1000 else html, encoding="utf-8")
        firefox.navigate(file.as_uri())
        if width < 1000:
            firefox.switch_to_frame(0)

    def run(self, expression):
        return self._firefox.execute_script(f"return {expression.strip()}", sandbox=None)

    def click(self, selector):
        self._firefox.find_element("css selector", selector).click()

    def type(self, selector, text):
        self._firefox.find_element("css selector", selector).send_keys(text)

    def go(self, where):
        {"back": self._firefox.go_back, "reload": self._firefox.refresh}[where]()

    def pdf(self):
        printed = self._firefox._send_message("WebDriver:Print", {}, key="value")
        return base64.b64decode(printed)


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    """The system's Firefox. Playwright drives only a build of its own."""
    binary = shutil.which("firefox-esr") or shutil.which("firefox")
    if binary is None:
        pytest.skip("no Firefox on the PATH")
    from marionette_driver.marionette import Marionette

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    folder = tmp_path_factory.mktemp("firefox")
    driver = Marionette(
        bin=binary, port=port, headless=True, workspace=str(folder), gecko_log=str(folder / "log")
    )
    driver.start_session()
    driver.set_window_rect(width=1280, height=900)
    yield driver
    driver.cleanup()


@pytest.fixture(params=["chromium", "firefox"])
def in_browser(request, tmp_path):
    """Open HTML in each engine in turn."""

    def open_page(html, width=1280):
        if request.param == "chromium":
            return ChromiumPage(request.getfixturevalue("visit"), html, width)
        file = tmp_path / f"{len(list(tmp_path.iterdir()))}.html"
        return FirefoxPage(request.getfixturevalue("firefox"), file, html, width)

    return open_page
