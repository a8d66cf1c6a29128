from dataclasses import replace

import numpy as np
import pytest

from facekit.io.formats import read_labels
from facekit.labels import Item, LabelSet, Scheme
from facekit.labels.symmetry import mirror_order, mirror_order_of_bending


def nameless(labels):
    return replace(labels, scheme=Scheme(tuple(str(number) for number in range(len(labels.scheme)))))


@pytest.mark.parametrize("name", ["faces2d/helen68.json", "faces2d/lfpw_all.faulty.json", "scans3d/pelvis/labels.csv"])
def test_the_data_alone_give_the_published_pairs(data, name):
    labels = read_labels(data / name)
    stated = mirror_order(labels)
    assert (stated != np.arange(len(stated))).mean() > 0.8
    assert mirror_order(nameless(labels)).tolist() == stated.tolist()


def test_a_tooth_has_no_pairs(data):
    assert (mirror_order(read_labels(data / "scans3d/teeth/labels.csv")) == -1).all()


def test_names_pair_points_that_have_no_positions():
    names = ("ex_l", "left ear", "ex_r", "right ear", "zyL", "zyR", "label")
    labels = LabelSet.build(Scheme(names), [Item("x")], np.full((1, 7, 3), np.nan))
    assert mirror_order(labels).tolist() == [2, 3, 0, 1, 5, 4, -1]


def test_a_bent_animal_keeps_its_midline_where_names_give_its_sides():
    bent = np.array([[[0.0, 0], [-1, 2], [1, 2], [9, 9]]])
    for names, order in (("snout leftear rightear tail", [0, 2, 1, 3]), ("snout leftear rightear 4", [0, 2, 1, -1])):
        assert (
            mirror_order_of_bending(LabelSet.build(Scheme(tuple(names.split())), [Item("a")], bent)).tolist() == order
        )
