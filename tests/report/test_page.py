import base64
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

from facekit.io.runs.result import Result, Suspects
from facekit.jobs.consistency import measure_consistency
from facekit.labels import Item, LabelSet
from facekit.options.consistency import ConsistencyOptions
from facekit.report import charts
from facekit.report.page import write_report
from tests.pages import MARKUP, photo_transfer, scan_audit, summary
from tests.report.made_up import html, text


def rows_of(ranking, rows):
    return Suspects(ranking.score[rows], ranking.reason[rows], ranking.suggested[rows])


def with_consistency(result):
    """Two raters mark each scan."""
    rows = np.tile(np.arange(len(result.labels)), 2)
    items = [replace(result.labels.items[row], rater=f"Rater{'XY'[n // 4]}") for n, row in enumerate(rows)]
    points = result.labels.points[rows] + np.random.default_rng(0).normal(size=(len(rows), 11, 3))
    labels = LabelSet.build(result.labels.scheme, items, points)
    found = measure_consistency(labels, ConsistencyOptions())
    suspects = rows_of(result.ranking, rows)
    return Result(result.folder, labels, points, result.summary | found.summary, suspects, result.tables | found.tables)


@pytest.mark.parametrize("kind", ["photos", "scans"])
def test_it_opens_offline_keeps_names_as_text_and_fits_a_phone(tmp_path, tab, kind):
    result = photo_transfer(tmp_path) if kind == "photos" else scan_audit(tmp_path)
    truth = replace(result.labels, points=result.labels.points + 1)
    result = result if kind == "photos" else with_consistency(result)
    write_report(replace(result, summary=result.summary | {"warnings": [MARKUP]}), tmp_path / "report.html", truth)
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
    assert tab.locator(".card > svg > image").count() == (5 if kind == "photos" else 4)
    drawn = tab.evaluate("[...document.images].map(image => image.naturalWidth > 0)")
    assert drawn == [True] * (2 if kind == "photos" else 4)
    assert tab.evaluate("document.documentElement.scrollWidth") <= 380
    titles = tab.locator("h2").all_inner_texts()
    assert titles[-1] == "Methods" and ("Rater agreement" in titles) == (kind == "scans")


def test_the_figures_are_the_results_own(tmp_path):
    result = scan_audit(tmp_path)
    truth = replace(result.labels, points=result.ranking.suggested)
    page = text(replace(result, labels=truth), truth=truth)
    assert f"went from {(15 + 8) / 44:.3f} to 0 units" in page
    assert "moved 2 points, typically by 11.5 units and at most by 15.0 units" in page
    assert "typically off by 1.25 units" in page


def test_a_chart_shows_names_as_they_are():
    names = ["$x$", r"$\frac$", "<b>&", "鼻", "a\x01b"]
    chart = charts.heat_map(np.ones((5, 5)), names, 1, "$unit$")
    texts = set(ElementTree.fromstring(base64.b64decode(chart.partition(",")[2])).itertext())
    assert {*names[:4], "ab", "$unit$"} <= texts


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
    page = html(result)
    assert all(leak in page for leak in leaks)
    page = html(result, anonymous=True, truth=labels)
    charts = [base64.b64decode(code).decode() for code in re.findall(r'base64,([^"]+)', page)]
    page = re.sub(r'base64,[^"]+', "", page)
    assert [leak for leak in leaks if any(leak in text for text in (page, *charts))] == []
    assert "Rater agreement" in page and "seed was 7" in page


@pytest.mark.parametrize("make", [photo_transfer, scan_audit])
@pytest.mark.parametrize("odd", ["no media", "broken media", "one item", "one point", "no points", "one spot"])
def test_odd_results_still_get_a_report(tmp_path, make, odd):
    result = make(tmp_path)
    result = replace(result, summary=result.summary | {"job": "correct"}) if result.ranking else result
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
    suspects = result.ranking and rows_of(result.ranking, rows)
    result = replace(result, labels=labels, old_points=labels.points, ranking=suspects)
    for anonymous in (False, True):
        page = re.sub(r'base64,[^"]+', "", html(result, anonymous=anonymous))
        assert "Methods" in page and not re.search(r"\b(nan|None)\b(?! of)", page)


def test_it_stays_small_at_25000_items(tmp_path):
    small = photo_transfer(tmp_path).labels
    rows = np.arange(25_000) % len(small)
    items = [Item(str(n), small.items[row].media) for n, row in enumerate(rows)]
    labels = LabelSet.build(small.scheme, items, small.points[rows])
    score = np.random.default_rng(0).random(labels.placed.shape)
    suspects = Suspects(score, np.full(score.shape, "slip", object), labels.points + 5)
    notes = [{"item": item.id, "reason": "a long reason " * 30} for item in items]
    result = Result(tmp_path, labels, labels.points, summary("audit", labels, flagged=notes, skipped=notes), suspects)
    assert len(html(result)) < 1_000_000
