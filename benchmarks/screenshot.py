"""Draw the top of a page, as the README and the docs show it.

conceptleak demo
python benchmarks/screenshot.py conceptleak-demo/report.html docs/images/report.png
"""

import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

WIDTH = 1100

if __name__ == "__main__":
    report, picture = map(Path, sys.argv[1:])
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": WIDTH, "height": 900}, device_scale_factor=1.5)
        page.goto(report.resolve().as_uri())
        last = page.locator("#answer, #sources table").last.bounding_box()
        height = last["y"] + last["height"] + 8
        page.screenshot(path=picture, clip={"x": 0, "y": 0, "width": WIDTH, "height": height})
