import base64
import io
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from facekit.io.media.meshes import read_mesh
from facekit.judge.reasons import Reason
from facekit.report.camera import framing
from facekit.report.close_up import INSET, NEAREST, SIDE
from facekit.report.doubt import review_order
from facekit.report.gallery import cards
from facekit.report.shading import BACKDROP
from tests.pages import photo_transfer, scan_audit
from tests.report.made_up import html, judged


def cards_of(result):
    return cards(result, review_order(result), True)


def pixels(url):
    return np.array(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))).astype(int)


def test_every_item_with_a_fault_gets_a_card_and_no_sound_one_does():
    sound = {(row, 0): (Reason.OK, 40) for row in range(4)}
    faults = {(7, 1): (Reason.SLIP, 3), (7, 2): (Reason.SLIP, 2), (8, 3): (Reason.OFF_SURFACE, 4)}
    second, first = reversed(cards_of(judged(reasons=sound | faults)))
    assert (first.name, first.finding) == ("s8 (rater A)", "en_r: off the surface")
    assert (second.finding, second.detail) == ("ex_r: slip", "Suggested move 15.0 units. Also wrong here: en_l.")


def test_a_rare_fault_and_a_flagged_item_are_not_crowded_out():
    reasons = {(row, 0): (Reason.SLIP, 50 - row) for row in range(30)} | {(25, 0): (Reason.OFF_SURFACE, 5)}
    shown = cards_of(judged(count=30, reasons=reasons, flagged=[{"item": "s20", "reason": "duplicate"}]))
    assert [card.name.split()[0] for card in shown] == [f"s{n}" for n in (*range(7), 20, 25)]


def test_a_card_is_a_close_up_of_one_labelled_point_with_the_whole_as_an_inset():
    result = judged(reasons={(0, column): (Reason.SLIP, 9 - column) for column in range(4)})
    view, page = cards_of(result)[0].view, html(result)
    assert view.label == "ex_l" and len(view.others) == 3 and view.inset.window[2] < INSET / 2
    assert all(0 < value < SIDE for value in (*view.old, *view.new))
    assert [page.count(mark) for mark in ('class="new"', 'class="old"', 'class="inset"', ">ex_l</text>")] == [1] * 4


@given(st.integers(0, 99))
def test_a_move_is_never_seen_end_on(seed):
    result = judged(reasons={(0, seed % 21): (Reason.SLIP, 9)})
    step = np.random.default_rng(seed).normal(size=3)
    result.ranking.suggested[0, seed % 21] = result.old_points[0, seed % 21] + 15 * step / np.linalg.norm(step)
    view = cards_of(result)[0].view
    span = framing(np.concatenate([result.ranking.suggested[0], result.old_points[0]]))[1]
    assert np.linalg.norm(np.subtract(view.new, view.old)) / SIDE * NEAREST * span > 0.79 * 15


@pytest.mark.parametrize("scale", [1, 10])
def test_a_mark_lies_on_its_pixel(tmp_path, scale):
    result = photo_transfer(tmp_path, 2)
    items = tuple(replace(item, size=None) for item in result.labels.items)
    labels = replace(result.labels, items=items, points=(result.labels.points * scale).round())
    x, y = labels.points[0, 0].astype(int)
    photo = np.zeros((160 * scale, 160 * scale), np.uint8)
    photo[y - scale : y + scale + 1, x - scale : x + scale + 1] = 255
    Image.fromarray(photo).save(labels.items[0].media, "PNG")
    view = cards(replace(result, labels=labels, old_points=labels.points), [(0, 0)], True)[0].view
    spots = [np.argwhere(pixels(url)[..., 0] > 128).mean(0)[::-1] + 0.5 for url in (view.picture, view.inset.picture)]
    left, top, side = view.inset.window
    np.testing.assert_allclose(spots, [view.new, (left + side / 2, top + side / 2)], atol=0.7)


@pytest.mark.parametrize("variant", ["mixed winding", "cloud"])
def test_a_scan_looks_alike_however_it_is_stored(tmp_path, variant):
    result = scan_audit(tmp_path)
    clean = cards_of(result)[0].view
    mesh = read_mesh(result.labels.items[0].media)
    mesh.faces[::2] = mesh.faces[::2, ::-1]
    other = trimesh.PointCloud(mesh.vertices) if variant == "cloud" else trimesh.Trimesh(mesh.vertices, mesh.faces)
    other.export(result.labels.items[0].media)
    difference = np.abs(pixels(cards_of(result)[0].view.picture) - pixels(clean.picture)).mean()
    assert difference < (20 if variant == "cloud" else 1)
    x, y = map(int, clean.new)
    assert pixels(clean.picture)[y, x, 0] > BACKDROP[0] + 60
