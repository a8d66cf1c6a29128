"""`facekit label` from nothing, in Chromium: two sittings with a kill between them."""

import json

import numpy as np
import pytest
from playwright.sync_api import expect

from facekit.cli.main import main
from facekit.io.formats import read_labels
from facekit.io.runs.decisions import read_log
from facekit.labels import Status
from facekit.review.labelling.app import stop
from facekit.synthetic import make_photos, make_scans
from tests import tiny_jobs
from tests.review.driving import every, serving, wait
from tests.review.test_labelling import sitting

COUNT, NAMES = 4, 5
# Where the live viewer draws a position of the item.
PROJECT = """(point) => {
  const element = document.querySelector(".live"), box = element.getBoundingClientRect();
  const [x, y] = getElement(element).camera.project(point);
  return [box.x + x, box.y + y];
}"""


def photos(folder):
    return make_photos(folder, COUNT, 0), tiny_jobs.HEATMAP


def scans(folder):
    return make_scans(folder, COUNT, 1, 0, pitch=4.0)[0], tiny_jobs.CONSENSUS


def shown(tab, truth):
    """The truth's row for the item on show."""
    wait(tab, ".live[data-ready=true]")
    (title,) = every(tab, ".item-name")
    return next(row for row, item in enumerate(truth.items) if title.endswith(item.media.name))


def click(tab, point, name):
    tab.keyboard.down("Shift")
    tab.mouse.click(*tab.evaluate(PROJECT, list(point)))
    tab.keyboard.up("Shift")
    wait(tab, ".message", text=f"Saved: {name} on")


@pytest.mark.parametrize("make", [photos, scans])
def test_a_set_is_labelled_from_nothing_across_a_kill(tmp_path, tab, make):
    truth, settings = make(tmp_path / "bare")
    columns = np.linspace(0, len(truth.scheme) - 1, NAMES).astype(int)
    names, out = [truth.scheme.names[column] for column in columns], tmp_path / "run"
    options = [f"--out={out}", *(f"--{group}={json.dumps(values)}" for group, values in settings.items())]

    with serving(tmp_path / "bare", *options, job="label") as (server, address):
        tab.goto(address)
        first = shown(tab, truth)
        expect(tab.locator(".landmark")).to_have_text("Name the landmarks")
        tab.locator(".names input").fill(", ".join(names))
        tab.keyboard.press("Enter")
        for name, column in zip(names, columns, strict=True):
            expect(tab.locator(".live[data-ready=true] .note")).to_contain_text(f"Click {name}.")
            click(tab, truth.points[first, column], name)
        assert shown(tab, truth) == first
        tab.keyboard.press("Enter")
        expect(tab.locator(".key-enter")).to_contain_text(f"Confirm {NAMES} proposals", timeout=300_000)
        second = shown(tab, truth)
        tab.keyboard.press("f")
        click(tab, truth.points[second, columns[0]], names[0])
        expect(tab.locator(".key-enter")).to_contain_text(f"Confirm {NAMES - 1} proposals")
        tab.keyboard.press("Enter")
        expect(tab.locator(".recent")).to_contain_text(f"you moved 1 of {NAMES}")
        server.kill()

    if make is scans:
        with serving(tmp_path / "bare", *options, job="label") as (server, address):
            tab.goto(address)
            expect(tab.locator(".progress")).to_have_text(f"2 of {COUNT} items done")
            assert shown(tab, truth) not in (first, second)
        assert server.returncode == 0
    else:  # A second server would import torch twice more, to show the same.
        with sitting(truth, out, scheme=[], **settings) as person:
            stop(person.session)
    assert (out / "model.ckpt").exists()

    assert main(["convert", str(out), "--out", str(tmp_path / "export"), "--to", "csv"]) == 0
    exported = read_labels(tmp_path / "export")
    rows = [[item.media for item in exported.items].index(item.media) for item in truth.items]
    expected = np.full((COUNT, NAMES), Status.ESTIMATED)
    expected[second] = Status.REVIEWED
    expected[first] = expected[second, 0] = Status.GIVEN
    assert exported.scheme.names == tuple(names) and (exported.status[rows] == expected).all()
    clicks = [decision.position for decision in read_log(out) if decision.action == "click"]
    np.testing.assert_array_equal(exported.points[rows[first]], clicks[:NAMES])
    assert np.median(np.linalg.norm(clicks[:NAMES] - truth.points[first, columns], axis=1)) < 3
