"""Whole items and objects, raters, classes and touch, in Chromium."""

from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

from facekit.io.formats import read_labels
from facekit.io.reading.empty_photos import with_empty_photos
from facekit.io.runs.result import Result, Suspects
from facekit.io.runs.rows import joined_labels
from tests.label_files import zoo
from tests.pages import summary, written
from tests.review.driving import Person, centre, drag, named, ready, serving, wait


def shifted_cat(folder):
    """The first cat's points all lie 4 px to the right, and two other raters have marked it. A paw has a slip."""
    truth = read_labels(zoo(folder))
    raters = tuple(replace(truth.items[0], rater=name) for name in ("Ann", "Bo"))
    others = replace(truth.select([0]), items=raters[:1]), replace(truth.select([0]), items=raters[1:])
    truth = joined_labels(joined_labels(truth, others[0]), others[1])
    empty = replace(truth.items[0], media=truth.items[0].media.copy(folder / "empty.png"), extra={})
    truth, points = with_empty_photos(truth, [empty]), truth.points.copy()
    points[0, :, 0] += 4
    points[5, truth.scheme.index["toe"], 1] += 2
    score = np.linalg.norm(points - truth.points, axis=-1)
    ranking = Suspects(score, np.where(score > 0, "slip", "ok").astype(object), truth.points)
    labels = replace(truth, points=points)
    return Result(folder / "run", labels, points, summary("audit", labels), ranking)


@pytest.fixture(scope="module")
def person(browser, tmp_path_factory):
    result, errors = written(shifted_cat(tmp_path_factory.mktemp("zoo"))), []
    with serving(result.folder) as (_, address):
        context = browser.new_context(viewport={"width": 1100, "height": 640}, has_touch=True)
        context.on("weberror", lambda event: errors.append(event.error.message))
        yield Person(context, result, address)
        context.close()
    assert not errors


def choose(tab, menu, choice):
    tab.locator(f".q-field.{menu}").click()
    tab.locator(".q-menu .q-item", has_text=choice).click()
    expect(tab.locator(".q-menu, .q-field--focused")).to_have_count(0)


def test_all_suggestions_are_seen_together_and_then_accepted_and_undone_at_once(person):
    tab = person.tab
    expect(tab.locator(".live .offer")).to_have_count(5)
    person.press("v")
    expect(tab.locator(".live :is(.mark, .focus).suggested")).to_have_count(5)
    assert not person.saved()
    tab.locator(".key-shift-a").click()
    accepted = person.saved()
    np.testing.assert_array_equal([one.position for one in accepted], person.result.ranking.suggested[0, :5])
    expect(tab.locator(".waiting")).to_have_text("1 of 42 checked labels looks wrong")
    person.press("u")
    assert [one.undoes for one in person.saved()] == [one.id for one in accepted]


def test_a_person_stays_on_an_item_and_sees_the_other_raters(person):
    person.press("o")
    expect(person.tab.locator(".live .rater")).to_have_text(["Ann", "Bo"])
    for _ in range(5):
        assert person.point()[0] == "1"
        person.press("n")
        person.saved()
    assert person.point() == ("6", "toe")


def test_two_fingers_zoom_and_place_nothing(person):
    tab, start = person.tab, centre(person.tab, ".focus")
    width, touch = tab.locator(".live image").bounding_box()["width"], person.context.new_cdp_session(tab)
    for kind, gap in (("touchStart", 40), ("touchMove", 60), ("touchMove", 80), ("touchEnd", 0)):
        fingers = [{"x": start[0] + step, "y": start[1]} for step in (0, gap) if gap]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    assert not person.saved()
    assert tab.locator(".live image").bounding_box()["width"] == pytest.approx(2 * width, rel=0.01)


def test_an_object_is_deleted_and_one_of_another_class_is_drawn_and_clicked(person):
    tab, count = person.tab, len(person.result.labels)
    tab.locator(".key-d").dblclick(delay=60)
    assert named(person.saved()) == [("delete", "6", "")]
    expect(tab.locator(".waiting")).to_have_text("5 of 39 checked labels look wrong")
    person.search("5")
    ready(tab, 4)
    expect(tab.locator(".live .box")).to_have_count(2)
    choose(tab, "new-class", "paw")
    person.press("b")
    photo = tab.locator(".live image").bounding_box()

    def at(x, y):
        return photo["x"] + (x + 0.5) * photo["width"] / 80, photo["y"] + (y + 0.5) * photo["height"] / 60

    drag(tab, at(75, 30), at(55, 10))
    (added,) = person.saved()
    ready(tab, count)
    assert (added.action, added.object_class) == ("add", "paw")
    np.testing.assert_allclose(added.box, (55, 10, 20, 20), atol=0.3)
    photo = tab.locator(".live image").bounding_box()
    for name, place in (("toe", (60, 15)), ("nose", (70, 15)), ("heel", (65, 25))):
        expect(tab.locator(".live .note")).to_contain_text(f"Click {name}.")
        tab.mouse.click(*at(*place))
        (move,) = person.saved()
        assert (move.item, move.landmark) == (added.item, name)
        np.testing.assert_allclose(move.position, place, atol=0.3)
    expect(tab.locator(".progress")).to_have_text("3 points reviewed, 1 added, 1 deleted")


def test_the_second_half_of_a_double_click_places_nothing(person):
    """Its first half may have pressed a button that is gone by now, or placed the point before."""
    person.tab.mouse.move(*centre(person.tab, ".focus") - (30, 0))
    for count, expected in ((2, []), (1, ["move"])):
        person.tab.mouse.down(click_count=count)
        person.tab.mouse.up(click_count=count)
        assert [decision.action for decision in person.saved()] == expected


def test_the_queue_is_filtered_by_class_and_by_rater(person):
    person.search("")
    choose(person.tab, "filter-object_class", "cat")
    expect(person.tab.locator(".entry:visible")).to_have_count(6)
    choose(person.tab, "filter-rater", "Bo")
    expect(person.tab.locator(".entry:visible .entry-item")).to_have_text(["1 (rater Bo) · cat"])


def test_an_object_is_drawn_on_an_empty_photo(person):
    choose(tab := person.tab, "empty-photo", "empty.png")
    wait(tab, ".live[data-ready=true][data-row^='-']")
    person.press("a", "d", "b")
    drag(tab, centre(tab, "image"), centre(tab, "image") + 60)
    assert [(decision.action, decision.media) for decision in person.saved()] == [("add", "empty.png")]
    expect(tab.locator(".live .note")).to_contain_text("Click toe.")
