"""The real command, and what a person does in its page."""

import subprocess
import sys
from contextlib import contextmanager

import numpy as np
from playwright.sync_api import expect

from facekit.io.runs.decisions import read_log

expect.set_options(timeout=60_000)


@contextmanager
def serving(folder, *options):
    command = [sys.executable, "-m", "facekit", "review", str(folder), "--browser=false", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server, server.stdout.readline().split()[-1]
        finally:
            server.terminate()
            server.communicate()


def ready(tab, row):
    expect(tab.locator(f".live[data-ready=true][data-row='{row}']")).to_be_visible()


def centre(tab, selector):
    box = tab.locator(f".live {selector}").bounding_box()
    return np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2])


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
        expect(tab.locator(".live[data-ready=true]")).to_be_visible()
        return tab

    def press(self, *keys):
        for key in keys:
            self.tab.keyboard.press(key)

    def saved(self):
        """What the log has gained. A switch is flipped and awaited, so the server has answered all that came before."""
        switch = self.tab.locator(".key-i")
        for _ in range(2):
            flipped = "false" if switch.get_attribute("aria-pressed") == "true" else "true"
            self.press("i")
            expect(switch).to_have_attribute("aria-pressed", flipped)
        expect(self.tab.locator(".live[data-ready=true]")).to_be_visible()
        log = read_log(self.result.folder)
        new, self.read = log[self.read :], len(log)
        return new

    def point(self):
        row, column = (int(self.tab.locator(".live").get_attribute(f"data-{name}")) for name in ("row", "column"))
        return self.result.labels.items[row].id, self.result.labels.scheme.names[column]

    def search(self, name):
        self.tab.locator(".q-field.filter-item input").fill(name)
        self.press("Enter")
        expect(self.tab.locator(".q-field--focused")).to_have_count(0)


def named(decisions):
    return [(decision.action, decision.item, decision.landmark) for decision in decisions]
