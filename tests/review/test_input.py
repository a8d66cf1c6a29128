"""Ordinary input saves only what the person meant: in real browsers, also on a slow connection."""

import os
import shutil

import numpy as np
import pytest
import trimesh

from facekit.io.runs.result import Result, Suspects
from facekit.labels import Item, LabelSet, Scheme
from tests.pages import photo_transfer, summary, written
from tests.review.driving import Person, centre, drag, every, middle, named, ready, serving, wait
from tests.review.firefox import firefox

# Half of the delay lies on the way to the server, and half on the way back. `held` keeps a scan from loading.
SLOW = """
const { send } = WebSocket.prototype, { set } = Object.getOwnPropertyDescriptor(WebSocket.prototype, "onmessage");
const late = (run) => %d ? setTimeout(run, %d / 2) : run();
WebSocket.prototype.send = function (data) { late(() => send.call(this, data)); };
Object.defineProperty(WebSocket.prototype, "onmessage", { set(on) { set.call(this, (e) => late(() => on(e))); } });
const load = fetch;
window.fetch = async (...request) => (await window.held, load(...request));
"""
BALLS = [(0, 0, 0), (100, 0, 0)]
RADIUS = 30


def two_balls(folder):
    """The worst point lies on a ball, and faces another one. The second item's is 6 off; the third has no scan."""
    balls = [trimesh.creation.icosphere(3, RADIUS).apply_translation(middle) for middle in BALLS]
    trimesh.util.concatenate(balls).export(folder / "balls.ply")
    points = np.tile([(RADIUS, 0.0, 0), (-RADIUS, 0, 0), (100, RADIUS, 0), (100, 0, RADIUS)], (3, 1, 1))
    points[1, 0, 0] += 6
    items = [Item(name, folder / f"{file}.ply") for name, file in zip("abc", ("balls", "balls", "lost"), strict=True)]
    labels, score = LabelSet.build(Scheme(tuple("pqrs")), items, points), np.outer([3.0, 2, 1], [1, 0, 0, 0])
    ranking = Suspects(score, np.where(score > 0, "slip", "ok").astype(object), points)
    return Result(folder / "run", labels, points, summary("audit", labels), ranking)


@pytest.fixture(scope="module", params=[("chromium", 0), ("chromium", 200), ("firefox", 200)], ids=str)
def context(request, browser, tmp_path_factory):
    (name, delay), errors, viewport = request.param, [], {"width": 1100, "height": 640}
    if name == "chromium":
        (opened := browser.new_context(viewport=viewport)).set_default_timeout(90_000)
        opened.on("weberror", lambda event: errors.append(event.error.message))
    elif program := shutil.which("firefox-esr") or shutil.which("firefox"):
        opened = firefox(program, tmp_path_factory.mktemp("profile"), viewport, errors)
    else:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("No firefox on PATH.")
    with opened as context:
        context.add_init_script(f"{{ {SLOW % (delay, delay)} }}")
        yield context
    assert not errors


@pytest.fixture(scope="module")
def photo_run(tmp_path_factory):
    with serving((result := written(photo_transfer(tmp_path_factory.mktemp("photos"), 8))).folder) as (_, address):
        yield result, address


@pytest.fixture(scope="module")
def scan_run(tmp_path_factory):
    with serving((result := written(two_balls(tmp_path_factory.mktemp("scans")))).folder) as (_, address):
        yield result, address


@pytest.fixture(scope="module")
def photos(context, photo_run):
    return Person(context, *photo_run)


@pytest.fixture(scope="module")
def scans(context, scan_run):
    if not context.new_page().evaluate("Boolean(document.createElement('canvas').getContext('webgl2'))"):
        pytest.skip("This browser has no WebGL here.")
    return Person(context, *scan_run)


def test_enter_does_not_repeat_a_clicked_button(photos):
    first = photos.point()
    photos.click(".key-x")
    assert named(photos.saved()) == [("absent", *first)]
    photos.click(".key-n")
    photos.saved()
    second = photos.point()
    photos.click(".key-x")
    photos.press("ArrowLeft", "Enter")
    absent, move = photos.saved()
    assert named([absent]) == [("absent", *second)] and move.action == "move"
    assert len({second, (move.item, move.landmark), photos.point()}) == 3


@pytest.mark.parametrize(("key", "action"), [("a", "accept"), ("x", "absent")])
def test_a_double_click_is_one_decision(photos, key, action):
    point = photos.point()
    photos.tab.mouse.dblclick(*middle(photos.tab, f".key-{key}"), delay=60)
    assert named(photos.saved()) == [(action, *point)]


def test_an_arrow_straight_after_accepting_moves_the_next_point(photos):
    point = photos.point()
    photos.press("a", "ArrowRight", "ArrowRight")
    accept, move = photos.saved()
    assert named([accept, move]) == [("accept", *point), ("move", *photos.point())] and photos.point() != point
    wait(photos.tab, ".message", text=" px")


def test_a_click_that_closes_a_filter_or_misses_the_photo_places_nothing(photos):
    photos.press("n")
    photos.saved()
    photos.press(*"-" * 8)
    (box,) = every(photos.tab, ".live", "getBoundingClientRect().toJSON()")
    photos.tab.mouse.click(box["x"] + 5, box["y"] + 5)
    photos.press("f")
    place = centre(photos.tab, "image")
    photos.click(".q-field.filter-status")
    wait(photos.tab, ".q-menu")
    photos.tab.keyboard.down("Shift")
    photos.tab.mouse.click(*place)
    wait(photos.tab, ".q-menu, .q-field--focused", 0)
    photos.tab.keyboard.up("Shift")
    assert not photos.saved()
    photos.tab.keyboard.down("Shift")
    photos.tab.mouse.click(*place)
    photos.tab.keyboard.up("Shift")
    assert named(photos.saved()) == [("move", *photos.point())]


def test_with_an_empty_queue_no_key_decides(photos):
    photos.search("no such name")
    wait(photos.tab, ".waiting", text="No point is left here.")
    photos.press("a", "x", "k", "Shift+A", "ArrowLeft", "Enter")
    photos.tab.mouse.click(*centre(photos.tab, "image"))
    assert not photos.saved()
    photos.search("")
    wait(photos.tab, ".live .focus")


def test_what_another_tab_undoes_returns_to_both_queues(photos):
    other, item = photos.new_tab(), photos.point()[0]
    photos.search(item)
    wait(photos.tab, ".entry:not(.hidden)", 1)
    photos.saved()
    before = [every(tab, ".waiting")[0] for tab in (photos.tab, other)]
    photos.press("Shift+A")
    wait(photos.tab, ".waiting", text="No point is left here.")
    other.keyboard.press("u")
    for tab, text in zip((photos.tab, other), before, strict=True):
        wait(tab, ".waiting", text=text)
    actions = [decision.action for decision in photos.saved()]
    assert actions.count("accept") == actions.count("undo") == int(before[0].split()[0]) and photos.point()[0] == item
    other.close()


def test_a_nudge_or_a_drag_stays_on_its_own_surface_behind_another(scans):
    ready(scans.tab, 0)
    wait(scans.tab, ".live .focus:not(.covered)")
    scans.tab.evaluate(
        """((viewer) => { viewer.camera = viewer.camera.with({ axes: [[0, 0, -1], [0, -1, 0], [1, 0, 0]] }); })(
               getElement(document.querySelector(".live")))"""
    )
    wait(scans.tab, ".live .focus.covered")
    start = centre(scans.tab, ".focus")
    scans.press("ArrowLeft")
    nudged = np.array(scans.saved()[0].position)
    np.testing.assert_allclose(centre(scans.tab, ".focus") - start, (-2, 0), atol=0.3)
    assert 0.2 < np.linalg.norm(nudged - (RADIUS, 0, 0)) < 1
    drag(scans.tab, start, np.add(start, (30, 40)))
    assert np.linalg.norm(scans.saved()[0].position) == pytest.approx(RADIUS, abs=0.3)
    np.testing.assert_allclose(centre(scans.tab, ".focus") - start, (28, 40), atol=1)
    scans.press("u", "u")
    assert len(scans.saved()) == 2


def test_a_scan_that_is_loading_or_missing_takes_no_decision(scans):
    scans.tab.evaluate("void (window.held = new Promise((done) => (window.release = done)))")
    scans.press("n")
    wait(scans.tab, ".live[data-row='1'][data-ready=false]")
    beside = centre(scans.tab, ".focus") + 40
    scans.tab.mouse.click(*beside)
    scans.press("a", "x")
    scans.tab.evaluate("window.release()")
    assert not scans.saved()

    # A label that lies off the surface is not thrown onto it.
    scans.press("ArrowUp", "u")
    move, _ = scans.saved()
    assert 0.2 < np.linalg.norm(np.subtract(move.position, move.original)) < 1

    scans.press("n")
    ready(scans.tab, 2)
    scans.tab.mouse.click(*beside)
    assert not scans.saved()
