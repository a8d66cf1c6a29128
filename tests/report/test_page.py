import base64
import io
import re
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from PIL import Image

from facekit.io.media.meshes import read_mesh
from facekit.io.runs.result import Result, Suspects
from facekit.jobs.consistency import measure_consistency
from facekit.labels import Item, LabelSet
from facekit.options.consistency import ConsistencyOptions
from facekit.report.gallery import cards
from facekit.report.page import write_report
from facekit.report.shading import BACKDROP
from tests.pages import MARKUP, photo_transfer, scan_audit, summary


def html(result, folder, **options):
    write_report(result, folder / "report.html", **options)
    return (folder / "report.html").read_text("utf-8")


def with_consistency(result):
    """Two raters mark each scan."""
    rows = np.tile(np.arange(len(result.labels)), 2)
    items = [replace(result.labels.items[row], rater=f"Rater{'XY'[n // 4]}") for n, row in enumerate(rows)]
    points = result.labels.points[rows] + np.random.default_rng(0).normal(size=(len(rows), 11, 3))
    labels = LabelSet.build(result.labels.scheme, items, points)
    found = measure_consistency(labels, ConsistencyOptions())
    suspects = Suspects(*(values[rows] for values in vars(result.ranking).values()))
    return Result(result.folder, labels, points, result.summary | found.summary, suspects, result.tables | found.tables)


@pytest.mark.parametrize("kind", ["photos", "scans"])
def test_it_opens_offline_keeps_names_as_text_and_fits_a_phone(tmp_path, tab, kind):
    result = photo_transfer(tmp_path) if kind == "photos" else scan_audit(tmp_path)
    truth = replace(result.labels, points=result.labels.points + 1)
    result = result if kind == "photos" else with_consistency(result)
    html(replace(result, summary=result.summary | {"warnings": [MARKUP]}), tmp_path, truth=truth)
    requests = []
    tab.on("request", lambda request: requests.append(request.url))
    tab.set_viewport_size({"width": 380, "height": 700})
    tab.goto((tmp_path / "report.html").as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [tab.url]
    headline = {
        "photos": "125 points added to 5 faces.",
        "scans": "4 of 88 labels (4.55%) look wrong, on 4 of 8 markups.",
    }
    assert tab.inner_text("h1") == headline[kind]
    assert tab.inner_text(".notes li") == MARKUP and MARKUP in tab.inner_text(".card figcaption")
    assert tab.locator(".card image").count() == len(result.labels)
    drawn = tab.evaluate("[...document.images].map(image => image.naturalWidth > 0)")
    assert drawn == [True] * (2 if kind == "photos" else 4)
    assert tab.evaluate("document.documentElement.scrollWidth") <= 380
    titles = tab.locator("h2").all_inner_texts()
    assert titles[-1] == "Methods" and ("Rater agreement" in titles) == (kind == "scans")


def test_the_figures_are_the_results_own(tmp_path):
    result = scan_audit(tmp_path)
    truth = replace(result.labels, points=result.ranking.suggested)
    page = html(replace(result, labels=truth), tmp_path, truth=truth)
    assert f"went from {(15 + 8) / 44:.3f} to 0 units" in page
    assert "moved 2 points, typically by 11.5 units and at most by 15.0 units" in page
    assert "typically off by 1.25 units" in page


def picture(card):
    return np.array(Image.open(io.BytesIO(base64.b64decode(card.picture.partition(",")[2])))).astype(int)


@pytest.mark.parametrize("scale", [1, 10])
def test_a_mark_lies_on_its_pixel(tmp_path, scale):
    result = photo_transfer(tmp_path, 2)
    items = tuple(replace(item, size=None) for item in result.labels.items)
    labels = replace(result.labels, items=items, points=(result.labels.points * scale).round())
    x, y = labels.points[0, 0].astype(int)
    pixels = np.zeros((160 * scale, 160 * scale), np.uint8)
    pixels[y - scale : y + scale + 1, x - scale : x + scale + 1] = 255
    Image.fromarray(pixels).save(labels.items[0].media, "PNG")
    card = cards(replace(result, labels=labels, old_points=labels.points), True)[0]
    np.testing.assert_allclose(
        np.argwhere(picture(card)[..., 0] > 128).mean(0)[::-1] + 0.5, card.marks[0].new, atol=0.7
    )


@pytest.mark.parametrize("variant", ["mixed winding", "cloud"])
def test_a_scan_looks_alike_however_it_is_stored(tmp_path, variant):
    result = scan_audit(tmp_path)
    clean = cards(result, True)[0]
    mesh = read_mesh(result.labels.items[0].media)
    mesh.faces[::2] = mesh.faces[::2, ::-1]
    other = trimesh.PointCloud(mesh.vertices) if variant == "cloud" else trimesh.Trimesh(mesh.vertices, mesh.faces)
    other.export(result.labels.items[0].media)
    assert np.abs(picture(cards(result, True)[0]) - picture(clean)).mean() < (20 if variant == "cloud" else 1)
    x, y = map(int, clean.marks[0].new)
    assert picture(clean)[y, x, 0] > BACKDROP[0] + 60


def test_an_anonymous_report_names_and_shows_nobody(tmp_path):
    result = with_consistency(scan_audit(tmp_path / "private"))
    items = [replace(i, id=f"secret{i.id}", subject=f"secret{i.subject}") for i in result.labels.items]
    labels = replace(result.labels, items=tuple(items))
    found, path = measure_consistency(labels, ConsistencyOptions()), str(tmp_path / "private")
    result.ranking.reason[0, 0] = f"copy of {items[1].id}"
    more = {
        "warnings": [path],
        "flagged": [{"item": items[0].id, "reason": f"duplicate of {items[1].id}"}],
        "skipped": [{"item": "secret", "reason": path}],
        "statistics": {path: 1},
        "settings": {"data": path, "source": [path], "seed": 7, "heatmap": {"weights": path}},
        "review": {"conflicts": [{"item": "secret", "landmark": "n", "cause": "changed"}]},
    }
    result = replace(
        result, folder=tmp_path / "private", labels=labels, summary=result.summary | more, tables=found.tables
    )
    leaks = ("secret", "private", "RaterX", "image/jpeg", "<circle", items[1].media.stem)
    page = html(result, tmp_path)
    assert all(leak in page for leak in leaks)
    page = html(result, tmp_path, anonymous=True, truth=labels)
    charts = [base64.b64decode(code).decode() for code in re.findall(r'base64,([^"]+)', page)]
    page = re.sub(r'base64,[^"]+', "", page)
    assert [leak for leak in leaks if any(leak in text for text in (page, *charts))] == []
    assert "Rater agreement" in page and "seed was 7" in page


@pytest.mark.parametrize("make", [photo_transfer, scan_audit])
@pytest.mark.parametrize("odd", ["no media", "broken media", "one item", "one point", "no points", "one spot"])
def test_odd_results_still_get_a_report(tmp_path, make, odd):
    result = make(tmp_path)
    labels, rows = result.labels, [0] if odd == "one item" else slice(None)
    if odd == "no media":
        labels = replace(labels, items=tuple(replace(item, media=None) for item in labels.items))
    elif odd == "broken media":
        labels.items[0].media.write_text("rubbish")
        labels.items[1].media.unlink()
    elif odd == "one item":
        labels = labels.select(rows)
    elif odd == "one spot":
        labels = replace(labels, points=np.zeros_like(labels.points))
    else:
        labels = labels.keep(np.arange(labels.placed.size).reshape(labels.placed.shape) < (odd == "one point"))
    suspects = result.ranking and Suspects(*(values[rows] for values in vars(result.ranking).values()))
    result = replace(result, labels=labels, old_points=labels.points, ranking=suspects)
    for anonymous in (False, True):
        text = re.sub(r'base64,[^"]+', "", html(result, tmp_path, anonymous=anonymous))
        assert "Methods" in text and not re.search(r"\b(nan|None)\b(?! of)", text)


def test_it_stays_small_at_25000_items(tmp_path):
    small = photo_transfer(tmp_path).labels
    rows = np.arange(25_000) % len(small)
    items = [Item(str(n), small.items[row].media) for n, row in enumerate(rows)]
    labels = LabelSet.build(small.scheme, items, small.points[rows])
    score = np.random.default_rng(0).random(labels.placed.shape)
    suspects = Suspects(score, np.full(score.shape, "slip", object), labels.points + 5)
    notes = [{"item": item.id, "reason": "a long reason " * 30} for item in items]
    result = Result(tmp_path, labels, labels.points, summary("audit", labels, flagged=notes, skipped=notes), suspects)
    assert len(html(result, tmp_path)) < 1_000_000
