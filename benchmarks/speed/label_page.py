"""The delay from confirming an item in `facekit label` until the next one is drawn, in Chromium.

    python -m benchmarks.speed.label_page FOLDER --source LABELS

The source gives proposals from the start. Each confirmed item is learnt from, as a person's would be.
"""

import argparse
import shutil
import subprocess
import sys
from collections import defaultdict
from tempfile import TemporaryDirectory

import numpy as np
from playwright.sync_api import Page, sync_playwright

from benchmarks.speed.pages import READY, STOPWATCH

SECONDS_FOR_AN_ITEM = 2


def delays(page: Page, items: int) -> dict[str, list[float]]:
    """In milliseconds, by what the background was doing."""
    found = defaultdict(list)
    for _ in range(items):
        page.wait_for_selector(".key-enter:has-text('Confirm')")
        page.wait_for_selector(READY)
        page.wait_for_timeout(1000 * SECONDS_FOR_AN_ITEM)
        activity = "busy" if page.locator(".activity").text_content() else "idle"
        page.evaluate(STOPWATCH, ["keydown", ".item-name"])
        page.keyboard.press("Enter")
        found[activity].append(page.evaluate("window.elapsed"))
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder")
    parser.add_argument("--source", required=True)
    parser.add_argument("--items", type=int, default=8)
    arguments = parser.parse_args()
    with TemporaryDirectory() as out, sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--enable-unsafe-swiftshader"]
        )
        (page := browser.new_page(viewport={"width": 1360, "height": 820})).set_default_timeout(900_000)
        options = [f"--out={out}", f"--source={arguments.source}", "--browser=false"]
        command = [sys.executable, "-m", "facekit", "label", arguments.folder, *options]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                page.goto(server.stdout.readline().split()[-1])
                for activity, times in delays(page, arguments.items).items():
                    print(f"{activity}: median {np.median(times):.0f} ms, at most {max(times):.0f}, of {len(times)}")
            finally:
                server.kill()
