from dataclasses import asdict

import numpy as np
import pytest

from facekit.errors import InputError
from facekit.labels import Curve, Scheme
from facekit.labels.alignment import align
from facekit.labels.mean_shape import mean_shape
from facekit.labels.naming import asymmetry
from facekit.labels.scheme_file import builtin_names, corners, describe, load_scheme, scheme_of
from tests.label_files import read

REAL = {
    "afw6": "faces2d/afw6.json",
    "aflw19": "formats/photos/coco_keypoints/aflw/test_aflw.json",
    "cofw29": "formats/photos/coco_keypoints/cofw/test_cofw.json",
    "frl189": "faces2d/london189.json",
    "helen194": "faces2d/helen194.json",
    "ibug68": "faces2d/lfpw68.json",
    "lapa106": "formats/photos/coco_keypoints/lapa/test_lapa.json",
    "lfpw29": "faces2d/lfpw29.other_workers.json",
    "mtfl5": "formats/photos/mtfl_txt/testing.head3.txt",
    "wflw98": "formats/photos/coco_keypoints/wflw/test_wflw.json",
}


@pytest.mark.parametrize("name", builtin_names())
def test_a_builtin_scheme_is_whole_and_its_curves_mirror(name):
    scheme = load_scheme(name)
    partner = {a: b for pair in scheme.mirror for a, b in (pair, pair[::-1])}
    assert name.endswith(str(len(scheme))) and (len(partner) == len(scheme) or name == "mediapipe468")
    sliding = scheme.tangent_neighbours()
    for point, ends in sliding.items():
        assert {partner[end] for end in ends} == set(sliding[partner[point]])
    if fixed := corners(name):
        assert [partner[point] for point in fixed] == [fixed[at] for at in (3, 2, 1, 0, 5, 4)]
        assert not set(fixed) & set(sliding)


@pytest.mark.parametrize("name", REAL)
def test_a_builtin_scheme_fits_real_faces(data, name):
    labels = read(data / REAL[name], scheme=[name])
    limit = 0.1 if len(labels) >= 30 else 0.3  # The samples have two to four faces, some of them turned.
    assert labels.scheme.name == name and max(asymmetry(labels, labels.scheme).values()) < limit
    if corners(name):
        found = mean_shape(labels)[[labels.scheme.index[point] for point in corners(name)]]
        usual = np.array([[-45, 0], [-18, 1], [18, 1], [45, 0], [-27, 68], [27, 68.0]])
        fit = align(found[None], usual)
        assert np.abs(fit.moved - usual).max() < 9 and not fit.mirrored[0]


def test_a_users_scheme_in_a_few_lines(tmp_path):
    (tmp_path / "jaw.yaml").write_text("names: [no, 007, c1..c3]\nmirror: [[no, 007]]\ncurves: [{points: c3..c1}]\n")
    scheme = load_scheme(str(tmp_path / "jaw.yaml"))
    assert scheme.names == ("no", "007", "c1", "c2", "c3") and scheme.mirror == (("007", "no"),)
    assert scheme.curves == (Curve(("c3", "c2", "c1"), ("c2",)),)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("names: [a, b]\nmirrors: []", "unknown key mirrors"),
        ("names: [a, b]\nmirror: [[a, c]]", "c is not among"),
        ("names: [a, b, c]\nmirror: [[a, b], [a, c]]", "two mirror partners"),
        ("names: [a, a]", "repeated"),
        ("names: p1..p999999999", "limit"),
        ("names: [a\n", "cannot be read as YAML"),
        ("version: 2\nnames: a", "Upgrade"),
    ],
)
def test_a_faulty_scheme_is_named(tmp_path, content, cause):
    (tmp_path / "a.yaml").write_text(content)
    with pytest.raises(InputError, match=f"a.yaml.*{cause}"):
        load_scheme(str(tmp_path / "a.yaml"))


def test_surface_semilandmarks_are_listed_renamed_and_stored(tmp_path):
    (tmp_path / "a.yaml").write_text("names: [n, p1..p3]\nsurface: [p1..p3]\n")
    scheme = load_scheme(str(tmp_path / "a.yaml"))
    assert describe(Scheme(("p3", "n", "p1")), [scheme]).surface_sliding == ("p3", "p1")
    assert Scheme.from_dict(asdict(scheme.renamed({"p2": "q"}))).semilandmarks == {"p1", "q", "p3"}
    assert Scheme.from_dict({"names": ["n"], "mirror": [], "curves": [], "name": ""}) == Scheme(("n",))


def test_landmarks_are_named_by_lists_files_and_schemes(tmp_path):
    (tmp_path / "names.txt").write_bytes("\ufeffleft ear\r\n\r\nSchädel\r\n".encode())
    assert scheme_of([" tip , p1..p3,", str(tmp_path / "names.txt")]).names == (
        "tip",
        "p1",
        "p2",
        "p3",
        "left ear",
        "Schädel",
    )
    assert scheme_of(["ibug68"]) == load_scheme("ibug68")
    assert len(scheme_of([",".join(f"landmark_{number}" for number in range(900))])) == 900
    assert not len(scheme_of(["none"]))
