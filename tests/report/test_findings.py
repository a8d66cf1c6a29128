"""The report says what the run found and did, and agrees with the terminal, the summary and the review."""

import re
from dataclasses import replace

import numpy as np
import pytest

from facekit.io.runs.reviewed import Reviewed
from facekit.judge.reasons import KEPT, Reason
from facekit.labels import Status
from facekit.report.doubt import review_order
from facekit.report.methods import METHODS, methods
from facekit.report.overview import overview
from facekit.review.queue import Filter, Queue
from tests.pages import photo_transfer
from tests.report.made_up import judged, moved, text

SLIPS = {(3, 0): (Reason.SLIP, 5), (3, 4): (Reason.SLIP, 4), (6, 2): (Reason.SLIP, 9)}


def reviewed(result, places):
    review = Reviewed(result, [])
    for row, column in places:
        review.add(row, review.draft("accept", row, column, result.ranking.suggested[row, column]))
    return review


@pytest.mark.parametrize(
    ("decided", "headline"),
    [
        (0, "3 of 210 labels (1.43%) look wrong, on 2 of 10 scans."),
        (2, "1 of 210 labels (0.476%) still looks wrong, on 1 of 10 scans."),
        (3, "No suspect is left: a person reviewed all 3."),
    ],
)
def test_the_counts_follow_a_review(decided, headline):
    result = reviewed(judged(reasons=SLIPS), list(SLIPS)[:decided]).result()
    top = overview(result)
    assert top.headline == headline
    assert top.figures["look wrong"] == result.summary["counts"]["suspects"] == 3 - decided
    assert top.figures["reviewed"] == decided and f"{3 - decided} of 210" in result.describe()
    assert ("Start with" in text(result)) == (decided < 3)


@pytest.mark.parametrize("job", ["audit", "transfer"])
def test_the_report_starts_where_the_review_does(tmp_path, job):
    if job == "audit":
        review = reviewed(judged(reasons=SLIPS | {(1, 1): (Reason.UNUSUAL_ANATOMY, 50)}), [(3, 0)])
    else:
        result = photo_transfer(tmp_path)
        radii = result.labels.radius90 * np.random.default_rng(0).uniform(1, 4, result.labels.radius90.shape)
        review = Reviewed(replace(result, labels=replace(result.labels, radius90=radii)), [])
    entries = Queue(review).head(Filter(), 100)[0]
    assert review_order(review.result()) == [(entry.row, entry.column) for entry in entries]
    if job == "audit":
        assert "Start with s6 (rater A), s3 (rater B), s1 (rater B)." in text(review.result())


@pytest.mark.parametrize("reason", KEPT)
def test_a_kept_label_is_no_fault(reason):
    top = overview(judged(reasons={(2, 3): (reason, 9)}))
    assert top.headline == "No fault was found in the 210 labels on 10 scans. 1 is unusual, and was kept."
    assert top.figures["look wrong"] == 0 and "faults" not in top.advice


def test_what_was_not_checked_is_not_called_sound():
    none = judged(reasons={...: (Reason.UNCHECKED, 0)})
    assert overview(none).headline == "None of the 210 labels could be checked."
    assert not re.search("look wrong|No fault|typically off|judged 0", text(none))
    some = overview(judged(reasons={4: (Reason.UNCHECKED, 0)})).headline
    assert some == "No fault was found in the 189 checked labels on 10 scans. 21 labels could not be checked."


@pytest.mark.parametrize("settings", [{"denoise": True}, {}], ids=["asked", "an earlier release"])
def test_the_headline_tells_of_a_sound_label_that_moved(settings):
    result = judged("correct")
    points = result.labels.points.copy()
    points[5, 7, 0] += 15.7
    page = text(moved(replace(result, summary=result.summary | {"settings": settings}), points))
    assert "in the 210 labels on 10 scans. Denoising moved 1, by up to 15.7 units. |" in page
    assert "al_r: the longest move of a sound label" in page
    assert "This run denoised the labels" in page and "1 were not judged wrong" in page


def test_a_repair_is_told_from_a_fault_that_was_left():
    result = judged("correct", reasons=SLIPS)
    result = moved(result, np.where(np.arange(10)[:, None, None] == 3, result.ranking.suggested, result.labels.points))
    assert overview(result).headline == "2 of 210 labels (0.952%) looked wrong and were moved. 1 more looks wrong."
    assert "judged 3 to be wrong. It moved 2 labels. It moved none that it did not judge wrong." in methods(result)[0]


def test_estimates_that_follow_a_decision_are_not_the_jobs_moves():
    result = judged(reasons=SLIPS)
    result.labels.status[3, 5:], result.labels.radius90[3, 5:], result.ranking.score[3, 5:] = (
        Status.ESTIMATED,
        3,
        np.nan,
    )
    result = reviewed(result, [(3, 0)]).result()
    top = overview(result)
    assert result.summary["review"]["solved_again"] and "Denoising" not in top.headline
    assert "The job moved no label" in top.changes and "Not judged: 16 estimated points" in top.advice


def test_wrong_labels_are_counted_by_rater():
    assert "| B | 105 | 2 | 1.90 | | A | 105 | 1 | 0.952 |" in text(judged(reasons=SLIPS))
    after = text(reviewed(judged(reasons=SLIPS), [(3, 0)]).result())
    assert "Not yet reviewed | | B | 105 | 2 | 1.90 | 1 |" in after


@pytest.mark.parametrize(("extra", "unit"), [({}, "units"), ({"_space": "RAS"}, "mm")])
def test_lengths_have_their_unit_where_it_is_known(extra, unit):
    result = judged()
    labels = replace(result.labels, items=tuple(replace(item, extra=extra) for item in result.labels.items))
    assert f"off by 1.00 {unit}." in text(replace(result, labels=labels), anonymous=True)


def test_deleted_and_added_objects_are_in_the_methods():
    assert (
        "A person deleted 2 objects. A person added 1 object." in methods(judged(review={"deleted": 2, "added": 1}))[0]
    )


def test_a_noise_of_nothing_is_no_finding():
    statistics = {"noise_share": 0.9, "denoise_worthwhile": True}
    page = text(judged("correct", noise=1e-8, statistics=statistics))
    assert not re.search("e-0|typically off|looks worthwhile", page)
    assert "--denoise looks worthwhile" in text(judged("correct", statistics=statistics))
    assert "does not look worthwhile" in text(judged(statistics={"noise_share": 0.1, "denoise_worthwhile": False}))


@pytest.mark.parametrize("method", METHODS)
def test_the_methods_have_no_placeholder(method):
    paragraph, references = methods(judged(method=method, versions={"facekit": "9", "torch": "8"}))
    assert "facekit 9 (torch 8)" in paragraph and not re.search(r"[\[\]{}]", " ".join([paragraph, *references]))
    assert bool(references) == ("2014" in paragraph)


def test_the_methods_tell_of_predictions_that_were_set_aside():
    result = judged(statistics={"shape_only": True}, skipped=[{"item": "s1", "reason": "unreadable"}])
    for anonymous in (False, True):
        page = text(result, anonymous=anonymous)
        assert "Only shapes were compared. |" in page and "were set aside" in page and "1 item could not be" in page
