import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from facekit.labels import Scheme
from facekit.labels.classes import with_absent
from facekit.labels.object_class import ObjectClass
from tests.jobs.test_shared_landmarks import NAMES
from tests.report.made_up import judged, moved, text


def change(page, caption):
    """In percent, from a row of the table."""
    return float(re.search(rf"\| {caption} \| \S+ \| \S+ \| (\S+)%", page)[1].replace("\N{MINUS SIGN}", "-"))


def halved(result, rows=slice(None)):
    """Each item moves half way to the mean."""
    points = result.labels.points.copy()
    points[rows] = (points[rows] + points[rows].mean(0)) / 2
    return moved(result, points)


def test_halving_every_deviation_leaves_a_quarter_of_the_variance():
    page = text(halved(judged("correct", denoise=True)))
    captions = ("Procrustes variance", "Fluctuating asymmetry", "Directional asymmetry", "Distance of rater A from B")
    assert [change(page, caption) for caption in captions] == pytest.approx([-75, -50, 0, -50], abs=0.3)
    before, after = re.search(r"PC1 \| (\S+)% \| (\S+)% \| 1.000", page).groups()
    assert float(after) == pytest.approx(float(before), abs=0.15)
    assert re.search("changed the Procrustes variance by .7[45]..% and the fluctuating asymmetry by", page)


def test_a_run_that_moves_nothing_changes_nothing_and_an_audit_has_no_such_section():
    page = text(judged("correct"))
    assert re.search(r"Procrustes variance \| (\S+) \| \1 \| none", page) and "All moves" not in page
    assert "before and after" not in text(judged())


def test_asymmetry_says_so_when_it_leaves_out_a_landmark():
    result = judged("correct")
    assert "Asymmetry is that of" not in text(result)
    result.labels.points[:, -1, 0] = result.old_points[:, -1, 0] = 15
    assert "Asymmetry is that of the 20 landmarks" in text(result)


def test_an_anonymous_report_numbers_the_groups():
    result = judged("correct")
    items = tuple(replace(item, extra={"clinic": f"secret{n % 2}"}) for n, item in enumerate(result.labels.items))
    summary = result.summary | {"settings": {"denoise": True, "group": "clinic"}}
    result = halved(replace(result, labels=replace(result.labels, items=items), summary=summary))
    assert "Distance of clinic secret0 from secret1" in text(result)
    page = text(result, anonymous=True)
    assert "Distance of group 1 from 2" in page and not re.search("secret|clinic", page)


def test_the_stated_cost_of_denoising_is_the_variance_of_the_noise():
    """The shapes vary by 2 along each axis, so a noise of 1 is a fifth of their variance."""
    result = judged("correct", 200, statistics={"noise_share": 0.6, "denoise_worthwhile": True})
    noise = np.random.default_rng(1).normal(size=(200, len(NAMES), 3))
    result.labels.points[:] = result.old_points[:] = result.old_points + noise
    result.tables["noise"]["noise"] = np.linalg.norm(noise, axis=-1).mean()
    assert int(re.search(r"about (\d+)% of the Procrustes", text(result))[1]) == pytest.approx(20, abs=1)


@pytest.mark.parametrize("anonymous", [False, True])
def test_each_class_is_measured_alone(anonymous):
    """Cats have the first 12 landmarks and dogs the last 12, and a car has none. Only the cats move."""
    result = halved(judged("correct", 11, denoise=True), slice(6))
    schemes = {"cat": NAMES[:12], "dog": NAMES[-12:], "car": ()}
    kinds = ["cat"] * 6 + ["dog"] * 4 + ["car"]
    own = np.array([np.isin(NAMES, schemes[kind]) for kind in kinds])
    items = tuple(replace(item, object_class=kind) for item, kind in zip(result.labels.items, kinds, strict=True))
    classes = tuple(ObjectClass(name, Scheme(names)) for name, names in schemes.items())
    labels = with_absent(replace(result.labels.keep(own), items=items, classes=classes))
    result.old_points[~own], result.ranking.score[~own] = np.nan, np.nan
    noise = [(kind, name, len(kind) + (kind == "dog")) for kind, names in schemes.items() for name in names]
    tables = {"noise": pd.DataFrame(noise, columns=["class", "landmark", "noise"]).astype({"noise": float})}
    summary = result.summary | {"classes": {"dog": {"statistics": {"noise_share": 0.7, "denoise_worthwhile": True}}}}
    page = text(replace(result, labels=labels, tables=tables, summary=summary), anonymous=anonymous)
    _, cats, dogs = page.split("before and after")
    assert change(cats, "Procrustes variance") == pytest.approx(-75, abs=0.3) and "| none |" in dogs
    assert "off by 3.00 units (class cat)" in cats and "off by 4.00 units (class dog)" in dogs
    assert "about 70%" in dogs and "about 70%" not in cats and "class car" not in page
