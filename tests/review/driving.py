"""The real command, and what a person does in its page."""

import subprocess
import sys
from contextlib import contextmanager

import numpy as np
from playwright.sync_api import expect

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
