"""The real command, and what a person does in its page."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
from playwright.sync_api import expect

from facekit.io.runs.decisions import read_log

PATIENCE = 60  # seconds
expect.set_options(timeout=1000 * PATIENCE)


@contextmanager
def serving(folder, *options, job="review"):
    command = [sys.executable, "-m", "facekit", job, str(folder), "--browser=false", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server, server.stdout.readline().split()[-1]
        finally:
            server.terminate()
            server.communicate()


def every(tab, selector, what="innerText"):
    """A property of each element that fits."""
    return tab.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})].map((found) => found.{what})")


def wait(tab, selector, count=1, text=""):
    """Until so many elements fit and hold the text. Unlike Playwright's `expect`, this works in Firefox too."""
    end = time.monotonic() + PATIENCE
    while sum(text in one for one in every(tab, selector, "textContent")) != count:
        assert time.monotonic() < end, f"{selector} holds {every(tab, selector)}"
        time.sleep(0.05)


def ready(tab, row):
    wait(tab, f".live[data-ready=true][data-row='{row}']")


def middle(tab, selector):
    (box,) = every(tab, selector, "getBoundingClientRect().toJSON()")
    return np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2])


def centre(tab, selector):
    return middle(tab, f".live {selector}")


def reviewed(tab, count):
    expect(tab.locator(".progress")).to_have_text(f"{count} point{'s' * (count != 1)} reviewed")


def drag(tab, start, end):
    tab.mouse.move(*start)
    tab.mouse.down()
    tab.mouse.move(*end, steps=2)
    tab.mouse.up()


class Person:
    """A tab on a run. Each test goes on where the last one stopped, which saves loading the page."""

    def __init__(self, context, result, address):
        self.context, self.result, self.address, self.read = context, result, address, 0
        self.tab = self.new_tab()
        self.saved()

    def new_tab(self):
        (tab := self.context.new_page()).goto(self.address)
        wait(tab, ".live[data-ready=true]")
        return tab

    def press(self, *keys):
        for key in keys:
            self.tab.keyboard.press(key)

    def click(self, selector):
        self.tab.mouse.click(*middle(self.tab, selector))

    def saved(self):
        """What the log has gained. A switch is flipped and awaited, so the server has answered all that came before."""
        for _ in range(2):
            (state,) = every(self.tab, ".key-i", "getAttribute('aria-pressed')")
            self.press("i")
            wait(self.tab, f".key-i[aria-pressed={state}]", 0)
        wait(self.tab, ".live[data-ready=true]")
        log = read_log(self.result.folder)
        new, self.read = log[self.read :], len(log)
        return new

    def point(self):
        row, column = (int(*every(self.tab, ".live", f"dataset.{name}")) for name in ("row", "column"))
        return self.result.labels.items[row].id, self.result.labels.scheme.names[column]

    def search(self, name):
        self.press("/", *name or ["Backspace"], "Enter")
        wait(self.tab, ".q-field--focused", 0)


def named(decisions):
    return [(decision.action, decision.item, decision.landmark) for decision in decisions]
