"""The real command, driven in Chromium."""

import http.client
from contextlib import ExitStack
from dataclasses import replace
from urllib.parse import urlsplit

import numpy as np
import pytest
import trimesh
from PIL import Image
from playwright.sync_api import expect

from facekit.cli.main import main
from facekit.io.formats import read_labels
from facekit.io.media.meshes import read_mesh
from facekit.io.run_folder import read_written
from facekit.io.runs.decisions import append_log, read_log
from facekit.io.runs.reviewed import Reviewed
from facekit.labels import Status
from tests.pages import MARKUP, photo_transfer, scan_audit, written
from tests.review.driving import centre, drag, ready, reviewed, serving


@pytest.fixture
def serve():
    with ExitStack() as servers:
        yield lambda folder, *options: servers.enter_context(serving(folder, *options))


@pytest.mark.parametrize("make", [photo_transfer, scan_audit])
def test_a_fix_survives_a_kill_and_reaches_the_export(tmp_path, tab, serve, make):
    result = written(make(tmp_path))
    server, address = serve(result.folder)
    requests = []
    tab.on("request", lambda request: requests.append(request.url))
    tab.goto(address)
    ready(tab, 0)
    expect(tab.locator(".landmark")).to_have_text(MARKUP)
    assert tab.locator("b").count() == 0
    expect(tab.locator(".typical .viewer[data-ready=true] .focus")).to_be_visible()

    # After a zoom and a turn, the point is dropped on a place whose position is known.
    tab.keyboard.press("f")
    tab.keyboard.press("q")
    tab.mouse.move(500, 300)
    tab.mouse.wheel(0, -100)
    tab.wait_for_timeout(300)
    target, expected = "[data-column='3']", result.labels.points[0, 3]
    if result.ranking:
        target, expected = ".suggested", result.ranking.suggested[0, 0]
    drag(tab, centre(tab, ".focus"), centre(tab, target))
    expect(tab.locator(".message")).to_contain_text("Saved")
    server.kill()
    server.wait()
    assert all(url.startswith((address, "blob:", "data:")) for url in requests)

    assert main(["convert", str(result.folder), "--out", str(tmp_path / "export"), "--to", "csv"]) == 0
    exported = read_labels(tmp_path / "export").in_scheme(result.labels.scheme)
    np.testing.assert_allclose(exported.points[0, 0], expected, atol=1 if result.ranking else 0.3)
    followed = (exported.points[0, 1:-1] != result.labels.points[0, 1:-1]).any(-1)
    assert followed.all() if result.ranking is None else not followed.any()

    server, address = serve(result.folder)
    tab.goto(address)
    reviewed(tab, 1)
    server.terminate()
    assert server.wait() == 0
    saved = read_written(result.folder).labels
    assert saved.status[0, 0] == Status.REVIEWED and (saved.points[0] == exported.points[0]).all()
    assert "A person reviewed 1 point" in (result.folder / "report.html").read_text("utf-8")


def test_the_keyboard_filters_conflicts_and_a_second_tab(tmp_path, tab, serve):
    result = written(photo_transfer(tmp_path))
    stale = replace(Reviewed(result, []).draft("move", 3, 5, result.labels.points[3, 5] + 1), original=(1, 1))
    append_log(result.folder, [stale])
    _, address = serve(result.folder)
    other = tab.context.new_page()
    other.goto(address)
    tab.goto(address)
    ready(tab, 3)
    expect(tab.locator(".details .conflict")).to_contain_text("the input label has changed")
    tab.keyboard.press("r")
    ready(tab, 0)
    reviewed(other, 1)
    for key in ("ArrowRight", "ArrowRight", "Enter"):
        tab.keyboard.press(key)
    ready(tab, 1)
    tab.keyboard.press("x")
    reviewed(tab, 3)
    other.keyboard.press("u")
    reviewed(tab, 2)
    tab.reload()
    ready(tab, 1)
    tab.keyboard.press("a")
    reviewed(tab, 3)
    for name, choice in (("status", "given"), ("landmark", result.labels.scheme.names[-1])):
        tab.locator(f".q-field.filter-{name}").click()
        expect(tab.locator(".q-menu")).to_be_visible()
        tab.keyboard.type(choice)
        tab.keyboard.press("Enter")
        expect(tab.locator(".q-menu")).to_have_count(0)
        expect(tab.locator(".waiting")).to_contain_text("5 points")
    expect(tab.locator(".q-field--focused")).to_have_count(0)
    tab.keyboard.press("k")
    reviewed(tab, 4)
    log = read_log(result.folder)[1:]
    assert [decision.action for decision in log] == ["move", "move", "absent", "undo", "accept", "keep"]
    assert log[0].position == stale.position and log[-1].position == tuple(result.labels.points[0, -1])
    step = log[1].position - result.labels.points[0, 0]
    assert step[0] > 0.1 and abs(step[1]) < 0.01


def test_scans_show_their_colours_and_take_clicks_on_their_surface(tmp_path, tab, serve):
    result = scan_audit(tmp_path)
    meshes = [read_mesh(item.media) for item in result.labels.items]
    blue = trimesh.visual.TextureVisuals(np.zeros((len(meshes[0].vertices), 2)), image=Image.new("RGB", (8, 8), "blue"))
    paths = [tmp_path / "textured.glb", tmp_path / "cloud.ply"]
    trimesh.Trimesh(meshes[0].vertices, meshes[0].faces, visual=blue, process=False).export(paths[0])
    trimesh.PointCloud(meshes[1].vertices, colors=np.tile([220, 0, 0], (len(meshes[1].vertices), 1))).export(paths[1])
    items = [replace(item, media=path) for item, path in zip(result.labels.items, [*paths, None, None], strict=True)]
    written(replace(result, labels=replace(result.labels, items=tuple(items))))
    tab.goto(serve(result.folder)[1])
    for row, channel in enumerate((2, 0)):
        ready(tab, row)
        tab.keyboard.press("f")
        place = centre(tab, ".suggested") + np.array([0, 25])
        tab.screenshot(
            path=tmp_path / "shot.png", clip={"x": place[0] - 20, "y": place[1] - 20, "width": 40, "height": 40}
        )
        assert np.array(Image.open(tmp_path / "shot.png").convert("RGB")).mean((0, 1)).argmax() == channel
        tab.keyboard.down("Shift")
        tab.mouse.click(*place)
        tab.keyboard.up("Shift")
        reviewed(tab, row + 1)
        gaps = np.linalg.norm(meshes[row].vertices - read_log(result.folder)[-1].position, axis=1)
        assert gaps.min() < 2.5
        tab.keyboard.press("n")
    tab.locator(".entry", has_text=items[2].id).click()
    expect(tab.locator(".live .note")).to_have_text("This item has no scan.")


def test_the_server_answers_only_its_own_page(tmp_path, serve, capsys):
    folder = written(photo_transfer(tmp_path)).folder
    url = urlsplit(serve(folder)[1])
    assert url.hostname == "127.0.0.1"

    def status(path, method="GET", **headers):
        connection = http.client.HTTPConnection(url.hostname, url.port)
        connection.request(method, path, headers={name.replace("_", "-"): value for name, value in headers.items()})
        with connection.getresponse() as response:
            return response.status

    assert status(url.path) == status(f"{url.path}media/0") == 200
    assert {status(path) for path in ("/", "/media/0", "/wrong/media/0", "/%C3%A9/", url.path[:-2] + "/")} == {403}
    assert status(url.path, Host=f"other.invalid:{url.port}") == 403
    assert status(url.path, Origin="http://other.invalid") == status(url.path, Origin="null") == 403
    assert status(f"{url.path}_nicegui_ws/socket.io/", "POST") == 403
    for path in ("media/5", "media/-1", "media/..%2Fsummary.json", "summary.json", "../summary.json"):
        assert status(url.path + path) in (404, 422)
    socket = f"{url.path}_nicegui_ws/socket.io/?EIO=4&transport=websocket"
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec_WebSocket_Version": "13"}
    upgrade["Sec_WebSocket_Key"] = "A" * 22 + "=="
    assert status(socket, Origin=f"http://{url.netloc}", **upgrade) == 101
    assert status(socket, Origin="http://other.invalid", **upgrade) == status(socket, **upgrade) == 403

    assert main(["review", str(folder)]) == main(["review", str(tmp_path)]) == 2
    errors = capsys.readouterr().err
    assert "in use by a review" in errors and "not a run folder" in errors
