from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from trimesh import PointCloud, Trimesh
from trimesh.creation import icosphere

from facekit.errors import InputError
from facekit.io.formats import read_labels
from facekit.io.media.meshes import read_mesh
from facekit.jobs.methods import locator_class
from facekit.judge.reasons import Reason
from facekit.judge.verdict import Policy
from facekit.labels import Curve, Item, LabelSet, Scheme
from facekit.labels.symmetry import mirror_order
from facekit.locator.checkpoint import load_locator, save_locator
from facekit.locator.runtime import Runtime
from facekit.options.consensus import ConsensusSettings
from facekit.scans.consensus.propagation import propagate_labels
from facekit.scans.consensus_locator import LOST, UNMATCHED, ConsensusLocator
from facekit.scans.specimens import heights
from facekit.scans.surface import Surface
from facekit.synthetic import make_scans
from tests.scans.test_orientation import resaved

QUICK = ConsensusSettings(partners=12)
DENOISE = Policy(denoise=True)
TURN = Rotation.from_rotvec([2.0, -1.0, 0.7]).as_matrix()


def learnt(*sources, target=None, settings=QUICK):
    locator = ConsensusLocator(settings)
    locator.learn(sources, Runtime(), target)
    return locator


def bare(labels):
    return labels.keep(~labels.placed)


def errors(points, truth):
    return np.linalg.norm(points - truth.points, axis=-1)


def warped(labels, folder, warp, rows=None, remesh=Trimesh):
    """A copy in which `warp` has moved the labels and surfaces of some rows."""
    items, points = list(labels.items), labels.points.copy()
    for row in range(len(labels)) if rows is None else rows:
        mesh = read_mesh(items[row].media)
        items[row], points[row] = replace(items[row], media=folder / items[row].media.name), warp(points[row])
        remesh(warp(mesh.vertices), mesh.faces).export(items[row].media)
    return replace(labels, items=tuple(items), points=points)


def with_landmark(labels, name, points):
    scheme = replace(labels.scheme, names=(*labels.scheme.names, name))
    return LabelSet.build(scheme, labels.items, np.concatenate([labels.points, points[:, None]], 1))


@pytest.fixture(scope="module")
def faces(tmp_path_factory):
    """The truth and noisy labels of 14 subjects. The last two are never learnt from."""
    return make_scans(tmp_path_factory.mktemp("faces"), subjects=14, replicates=1, noise=2.5, slips=0)


@pytest.fixture(scope="module")
def seen(faces):
    return [labels.select(range(12)) for labels in faces]


@pytest.fixture(scope="module")
def unseen(faces):
    return faces[0].select([12])


@pytest.fixture(scope="module")
def locator(seen):
    return learnt(target=seen[1])


@pytest.fixture(scope="module")
def verdict(locator, seen):
    return locator.judge(seen[1], Runtime(), DENOISE)


@pytest.fixture(scope="module")
def found(locator, unseen):
    return locator.locate(bare(unseen), Runtime())


def test_correction_finds_the_noise_and_removes_much_of_it(verdict, seen):
    truth, noisy = seen
    assert errors(verdict.corrected, truth).mean() < 0.55 * errors(noisy.points, truth).mean()
    assert verdict.noise.mean() == pytest.approx(2.5, rel=0.2)
    assert (errors(verdict.corrected, truth) < verdict.radius90).mean() > 0.85
    assert np.median(verdict.radius90) < errors(noisy.points, truth).mean()
    assert (verdict.reason == "ok").mean() > 0.97
    assert not verdict.flags and not verdict.warnings


def test_planted_faults_are_named_ranked_first_and_repaired(seen):
    truth, noisy = seen
    points, index = noisy.points.copy(), noisy.scheme.index
    points[0] = points[0, mirror_order(noisy)]
    points[1, [index["n"], index["prn"], index["pg"]]] = points[1, [index["prn"], index["pg"], index["n"]]]
    points[2] *= [-1, -1, 1]
    points[3] /= 1000
    points[4] = points[5]
    vertices = read_mesh(noisy.items[6].media).vertices
    points[6, index["ch_l"]] = vertices[
        np.abs(np.linalg.norm(vertices - truth.points[6, index["ch_l"]], axis=1) - 14).argmin()
    ]
    points[7, index["prn"], 2] += 6
    spoilt = replace(noisy, points=points)
    verdict = learnt(target=spoilt).judge(spoilt, Runtime(), DENOISE)
    assert verdict.flags == {
        0: Reason.SWAPPED,
        1: Reason.REORDERED,
        2: Reason.WRONG_FRAME,
        3: Reason.WRONG_FRAME,
        4: f"{Reason.OTHER_ITEM} ({noisy.items[5].id})",
    }
    assert verdict.reason[6, index["ch_l"]] == Reason.SLIP
    assert verdict.reason[7, index["prn"]] == Reason.OFF_SURFACE
    wrong = (points != noisy.points).any(-1)
    assert verdict.score[wrong].min() > np.quantile(verdict.score[~wrong], 0.97)
    assert errors(verdict.corrected, truth)[wrong].mean() < 1.6


def test_a_deformity_is_kept_and_is_no_slip(locator, verdict, seen, tmp_path):
    truth, noisy = seen
    point, push = truth.scheme.index["ch_l"], np.array([3.0, -4.0, 4.0])
    centre = truth.points[0, point]
    bent = warped(noisy, tmp_path, lambda x: x + push * np.exp(-np.square(x - centre).sum(1, keepdims=True) / 450), [0])
    after = locator.judge(bent, Runtime(), DENOISE)
    assert (after.corrected - verdict.corrected)[0, point] @ push / (push @ push) > 0.9
    assert after.reason[0, point] != Reason.SLIP


def test_landmarks_off_the_surface_or_on_no_feature_stay(seen):
    truth, noisy = seen
    index, rng = truth.scheme.index, np.random.default_rng(0)
    point = {name: truth.points[:, column] for name, column in index.items()}
    cheeks = []
    for item, near in zip(truth.items, point["ch_l"] + 0.45 * (point["ch_l"] - point["ch_r"]), strict=True):
        vertices = read_mesh(item.media).vertices
        cheeks.append(vertices[np.linalg.norm(vertices - near - rng.normal(0, 3, 3), axis=1).argmin()])
    labels = with_landmark(
        with_landmark(noisy, "inside", (point["ex_l"] + point["ex_r"]) / 2), "mole", np.array(cheeks)
    )
    verdict = learnt(target=labels).judge(labels, Runtime(), DENOISE)
    np.testing.assert_array_equal(verdict.corrected[:, -2:], labels.points[:, -2:])
    assert [warning.split(": ")[1] for warning in verdict.warnings] == ["inside.", "mole."]
    assert Reason.OFF_SURFACE not in verdict.reason


def test_a_landmark_just_under_the_surface_is_not_snapped_to_it(seen, unseen):
    def sunk(labels):
        point, points = labels.scheme.index["prn"], labels.points.copy()
        for shape, item in zip(points, labels.items, strict=True):
            surface = Surface.read(item.media)
            shape[point] -= 0.8 * surface.normals[surface.neighbours.nearest(surface.local(shape[point]))[1]].numpy()
        return replace(labels, points=points), (points - labels.points)[:, point]

    (labels, inward), (target, down), point = sunk(seen[0]), sunk(unseen), unseen.scheme.index["prn"]
    locator = learnt(target=labels)
    moves = (locator.judge(labels, Runtime(), DENOISE).corrected - labels.points)[:, point]
    assert abs((moves * inward).sum(1).mean()) / 0.8 < 0.15
    assert abs((locator.locate(bare(target), Runtime()).points - target.points)[0, point] @ down[0]) / 0.8 < 0.3


def test_frozen_landmarks_stated_precision_and_sliding_points(locator, seen):
    labels = seen[1].select(range(4))
    movable = labels.placed & (np.array(labels.scheme.names) != "prn")
    moves = errors(locator.judge(labels, Runtime(), Policy(True, movable, precision=0.05)).corrected, labels)
    assert not moves[:, labels.scheme.index["prn"]].any()
    assert 0 < np.median(moves) < 0.2

    scheme = replace(labels.scheme, curves=(Curve(("en_r", "n", "en_l"), sliding=("n",)),))
    verdict, index = locator.judge(replace(labels, scheme=scheme), Runtime(), DENOISE), scheme.index
    along = verdict.suggested[:, index["en_l"]] - verdict.suggested[:, index["en_r"]]
    move = (verdict.corrected - labels.points)[:, index["n"]]
    assert (
        np.abs((move * along).sum(1) / np.linalg.norm(along, axis=1)).mean()
        < 0.15 * np.linalg.norm(move, axis=1).mean()
    )


def test_trials_by_one_rater_do_not_vouch_for_their_shared_slip(seen):
    truth, noisy = seen
    rows = [*range(12), 0, 0, 0]
    points = noisy.points[rows] + np.random.default_rng(0).normal(0, 0.1, (15, 11, 3))
    vertices = read_mesh(truth.items[0].media).vertices
    points[[0, 12, 13, 14], 0] = vertices[np.abs(np.linalg.norm(vertices - truth.points[0, 0], axis=1) - 14).argmin()]
    items = [replace(noisy.items[row], rater="a", trial=str(trial)) for trial, row in enumerate(rows)]
    labels = LabelSet.build(noisy.scheme, items, points)
    verdict = learnt(target=labels).judge(labels, Runtime(), DENOISE)
    assert (verdict.reason[[0, 12, 13, 14], 0] == Reason.SLIP).all()
    assert np.linalg.norm(verdict.corrected[0, 0] - truth.points[0, 0]) < 3


def test_a_checkpoint_stands_in_for_its_sources(locator, found, unseen, tmp_path):
    assert errors(found.points, unseen).mean() < 1.5
    save_locator(locator, tmp_path / "model.ckpt")
    again = load_locator(tmp_path / "model.ckpt", locator_class).locate(bare(unseen), Runtime())
    np.testing.assert_array_equal(again.points, found.points)


@pytest.mark.parametrize("scale", [1e-3, 37.0])
def test_pose_and_unit_change_nothing(locator, found, unseen, scale, tmp_path):
    moved = warped(unseen, tmp_path, lambda x: scale * (x @ TURN + 1500))
    back = (locator.locate(bare(moved), Runtime()).points / scale - 1500) @ TURN.T
    assert np.linalg.norm(back - found.points, axis=-1).mean() < 0.1 * errors(found.points, unseen).mean()


def test_correction_is_the_same_in_another_pose_and_unit(verdict, seen, tmp_path):
    moved = warped(seen[1], tmp_path, lambda x: (x @ TURN + 1500) / 1000)
    back = (learnt(target=moved).judge(moved, Runtime(), DENOISE).corrected * 1000 - 1500) @ TURN.T
    assert np.linalg.norm(back - verdict.corrected, axis=-1).mean() < 0.1 * errors(verdict.corrected, seen[0]).mean()


def half_reversed(vertices, faces):
    return Trimesh(vertices, np.r_[faces[::2], faces[1::2, ::-1]], process=False)


@pytest.mark.parametrize(
    "remesh",
    [half_reversed, lambda vertices, _: PointCloud(vertices), lambda *mesh: Trimesh(*mesh).subdivide().subdivide()],
    ids=["winding", "cloud", "dense"],
)
def test_winding_faces_and_density_hardly_matter(locator, found, unseen, remesh, tmp_path):
    other = locator.locate(bare(warped(unseen, tmp_path, lambda x: x, remesh=remesh)), Runtime())
    assert np.linalg.norm(other.points - found.points, axis=-1).mean() < 0.45
    assert errors(other.points, unseen).mean() < errors(found.points, unseen).mean() + 0.15


@pytest.mark.parametrize("suffix", ["ply", "stl"])
def test_the_order_of_triangles_changes_nothing_and_debris_little(locator, found, unseen, suffix, tmp_path):
    """The scan gets fins on its edges, a rounded wall behind it and a loose piece."""
    mesh, rng = read_mesh(unseen.items[0].media), np.random.default_rng(0)
    scan = Trimesh(mesh.vertices, mesh.faces, process=False)
    roots = scan.edges[rng.integers(len(scan.edges), size=100)]
    tips = scan.vertices[roots].mean(1) + rng.normal(0, 0.5, (100, 3))
    finned = Trimesh(np.r_[scan.vertices, tips], np.r_[scan.faces, np.c_[roots, len(scan.vertices) + np.arange(100)]])
    wall = icosphere(3, 35).apply_translation(scan.centroid - 70 * scan.area_faces @ scan.face_normals / scan.area)
    heap = finned + wall + icosphere(2, 8).apply_translation(scan.bounds[1])
    items = [Item(str(number), tmp_path / f"{number}.{suffix}") for number in range(2)]
    for item in items:
        Trimesh(heap.vertices, resaved(heap.faces, rng), process=False).export(item.media)
    messy = locator.locate(LabelSet.build(unseen.scheme, items, np.full((2, 11, 3), np.nan)), Runtime())
    np.testing.assert_allclose(*messy.points, atol=1e-3)
    assert not messy.flags and errors(messy.points, unseen).mean() < errors(found.points, unseen).mean() + 0.2


@pytest.mark.parametrize("closed", [False, True])
def test_a_scan_with_its_nose_cut_away_is_flagged_unless_the_point_is_known(locator, unseen, closed, tmp_path):
    column = unseen.scheme.index["prn"]
    tip = unseen.points[0, column]

    def cut(vertices, faces):
        scan = Trimesh(vertices, faces, process=False)
        forward = scan.area_faces @ scan.face_normals
        forward /= np.linalg.norm(forward)
        above = ((vertices - tip) @ forward + 14).clip(0) * (np.linalg.norm(vertices - tip, axis=1) < 25)
        return Trimesh(vertices - above[:, None] * forward, faces if closed else faces[~above[faces].any(1)])

    noseless = warped(unseen, tmp_path, lambda x: x, remesh=cut)
    assert locator.locate(bare(noseless), Runtime()).flags == {0: f"{UNMATCHED} prn"}
    assert not locator.locate(noseless.keep(np.arange(11)[None] == column), Runtime()).flags
    assert locator.predict(noseless, Runtime()).flags == {0: f"{UNMATCHED} prn"}


def test_estimates_that_miss_the_surface_are_flagged(unseen, locator):
    spoilt, tip = deepcopy(locator), unseen.scheme.index["prn"]
    spoilt.bank_offsets[tip] += 0.15 * spoilt.bank_patches[-1, tip, 0, 3:6, 0]  # along the normal
    found = spoilt.locate(bare(unseen), Runtime())
    assert found.flags == {0: f"{UNMATCHED} prn"} and found.hidden.sum() == 1


def test_a_point_far_from_every_atlas_is_flagged_and_wide_however_well_it_fits(locator, unseen, monkeypatch):
    def slid(*arguments):
        found = propagate_labels(*arguments)
        found.displacement[unseen.scheme.index["pg"]] = 0.8
        return found

    monkeypatch.setattr("facekit.scans.consensus.registration.propagate_labels", slid)
    found = locator.locate(bare(unseen), Runtime())
    assert found.flags == {0: f"{UNMATCHED} pg"}
    assert found.radius90[0, unseen.scheme.index["pg"]] > 0.8 * found.statistics["object_size"]


def test_an_unusual_specimen_that_is_well_placed_is_not_flagged(data, tmp_path):
    """Stretched so, a pelvis fits the template a quarter as well as the sources do."""
    pelves = read_labels(data / "scans3d/pelvis/truth.csv")
    centre = pelves.points[7].mean(0)
    axes = np.linalg.svd(pelves.points[7] - centre)[2]
    odd = warped(pelves.select([7]), tmp_path, lambda x: (x - centre) @ axes.T * [1.4, 1, 0.85] @ axes)
    found = learnt(pelves.select(range(2))).locate(bare(odd), Runtime())
    assert not found.flags and errors(found.points, odd).mean() < 3.5


def test_sources_that_are_all_one_subject_do_not_make_others_look_lost(unseen, tmp_path):
    one = make_scans(tmp_path, subjects=1, replicates=3, noise=0, slips=0)[0]
    found = learnt(one).locate(bare(unseen), Runtime())
    assert not found.flags and errors(found.points, unseen).mean() < 1.7


def test_a_crop_hides_what_it_cuts_off(locator, unseen, tmp_path):
    chin = unseen.scheme.index["pg"]

    def cropped(vertices, faces):
        return Trimesh(vertices, faces[(np.linalg.norm(vertices - unseen.points[0, chin], axis=1) > 25)[faces].all(1)])

    found = locator.locate(bare(warped(unseen, tmp_path, lambda x: x, remesh=cropped)), Runtime())
    gaps = errors(found.points, unseen)[0]
    assert np.flatnonzero(found.hidden[0]).tolist() == [chin]
    assert np.delete(gaps, chin).mean() < 1.7
    assert found.radius90[0, chin] > max(gaps[chin] / 2, np.delete(found.radius90[0], chin).max())


def test_another_object_is_flagged_and_never_confident(locator, unseen, tmp_path):
    icosphere(4, 60).export(tmp_path / "ball.ply")
    found = locator.locate(replace(bare(unseen), items=(Item("ball", tmp_path / "ball.ply"),)), Runtime())
    assert found.flags == {0: LOST}
    assert found.radius90.min() > 20


def test_a_scan_with_two_faces_is_flagged_unless_a_known_point_decides(locator, unseen, tmp_path):
    def twice(vertices, faces):
        return Trimesh(np.r_[vertices, vertices + np.array([260, 0, 0])], np.r_[faces, faces + len(vertices)])

    pair = warped(unseen, tmp_path, lambda x: x, remesh=twice)
    assert locator.locate(bare(pair), Runtime()).flags == {0: LOST}
    for shift in (0, 260):
        truth = replace(pair, points=pair.points + np.array([shift, 0, 0]))
        found = locator.locate(truth.keep(np.arange(11)[None] == 0), Runtime())
        assert not found.flags and errors(found.points, truth).mean() < 1.7


def test_sources_with_no_landmark_in_common_are_merged(faces, unseen):
    truth = faces[0]
    upper, lower = (Scheme(names) for names in (truth.scheme.names[:6], truth.scheme.names[6:]))
    locator = learnt(truth.select(range(3)).in_scheme(upper), truth.select([3, 4]).in_scheme(lower))
    known = unseen.keep(np.arange(11)[None] == 0)
    found = locator.locate(known, Runtime())
    np.testing.assert_array_equal(found.points[0, 0], unseen.points[0, 0])
    assert errors(found.points, unseen).mean() < 1.2


def test_one_scan_transfers_but_cannot_be_judged(faces, unseen):
    one = faces[0].select([0])
    locator = learnt(one)
    found = locator.locate(bare(unseen), Runtime())
    assert errors(found.points, unseen).mean() < 1.5 < found.radius90.min()
    with pytest.raises(InputError, match="at least 2 labelled scans"):
        locator.judge(one, Runtime(), DENOISE)


def test_three_scans_can_be_corrected(faces):
    truth, noisy = (labels.select(range(3)) for labels in faces)
    verdict = learnt(target=noisy).judge(noisy, Runtime(), DENOISE)
    assert errors(verdict.corrected, truth).mean() < 0.85 * errors(noisy.points, truth).mean()


@pytest.mark.parametrize(
    ("change", "cause"),
    [([-1, -1, 1], "RAS and the other in LPS"), (1e-3, "multiplied by 1000, so the units differ")],
)
def test_labels_in_another_frame_stop_the_run_with_the_cause(seen, change, cause):
    with pytest.raises(InputError, match=cause):
        learnt(target=replace(seen[1], points=seen[1].points * change))


def test_bad_settings_are_refused():
    with pytest.raises(InputError, match="precision"):
        ConsensusSettings(precision=0)


def test_a_cusp_that_lies_elsewhere_in_some_species_is_found(data):
    teeth = read_labels(data / "scans3d/teeth/truth.csv")
    held = np.arange(len(teeth)) % 6 == 0
    found = learnt(teeth.select(np.flatnonzero(~held)[::2])).locate(bare(teeth.select(held)), Runtime())
    assert errors(found.points, teeth.select(held))[:, 0].mean() < 0.05
    assert 0.85 <= (errors(found.points, teeth.select(held)) < found.radius90).mean() <= 0.95


def test_estimates_from_three_unlike_sources_stay_on_the_surface(data):
    teeth = read_labels(data / "scans3d/teeth/truth.csv")
    target = teeth.select([3])
    found, surface = learnt(teeth.select(range(3))).locate(bare(target), Runtime()), Surface.read(target.items[0].media)
    assert heights(surface, surface.local(found.points)).max() < 0.02


def test_left_and_right_teeth_in_one_set(data, tmp_path):
    teeth = read_labels(data / "scans3d/teeth/truth.csv").select(range(14))
    teeth = warped(teeth, tmp_path, lambda x: x @ TURN * [-1, 1, 1], range(0, 14, 2))
    target = teeth.select(range(10, 14))
    found = learnt(teeth.select(range(10))).locate(bare(target), Runtime())
    assert found.statistics["mirrored_scans"] == 2
    assert errors(found.points, target).mean() < 0.025


def test_a_rater_of_pelves_comes_closer_to_the_other_four(data):
    labels, truth = (read_labels(data / f"scans3d/pelvis/{name}.csv") for name in ("labels", "truth"))
    verdict = learnt(target=labels, settings=ConsensusSettings(partners=24)).judge(labels, Runtime(), DENOISE)
    assert errors(verdict.corrected, truth).mean() < 1.95


def test_a_recalled_registration_is_like_a_new_one_and_only_serves_the_same_labels(tmp_path, monkeypatch):
    labels = make_scans(tmp_path, 4, 1, noise=1.0, slips=0, pitch=4.0)[1]
    locator, calls = learnt(target=labels), []
    monkeypatch.setattr(
        "facekit.scans.consensus.registration.propagate_labels", lambda *a: calls.append(1) or propagate_labels(*a)
    )
    recalled = locator.predict(labels, Runtime())
    assert not calls
    anew = locator.predict(replace(labels, points=labels.points + 1e-6), Runtime())
    assert len(calls) == 4
    assert (recalled.frames(recalled.points) - anew.frames(anew.points)).norm(dim=-1).mean() < 0.2
