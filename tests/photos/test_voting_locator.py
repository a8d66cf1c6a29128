import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from lightning.pytorch.loggers import TensorBoardLogger
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from facekit.errors import InputError
from facekit.io.formats import read_labels
from facekit.labels import LabelSet, Scheme
from facekit.locator.checkpoint import load_locator, save_locator
from facekit.locator.runtime import Runtime
from facekit.metrics.errors import face_size
from facekit.options.voting import VotingSettings
from facekit.photos.voting.alignment import pose_of_points
from facekit.photos.voting.integration import Integration
from facekit.photos.voting.matching import match_graph
from facekit.photos.voting.word_grid import read_grey
from facekit.photos.voting_locator import STAGES, VotingLocator
from facekit.synthetic import make_photos
from tests.highs import highs_optimum
from tests.simulated_gpu import watching

QUICK = VotingSettings(resolution=64, stride=12, patches=(28, 48), voters=30, held_out=0)


def learnt(*sources, **settings):
    locator = VotingLocator(replace(QUICK, **settings))
    locator.learn(sources, Runtime())
    return locator


def only(labels, columns):
    return labels.in_scheme(Scheme(tuple(np.array(labels.scheme.names)[columns].tolist())))


def errors(estimate, truth, stage="integration"):
    """(N, L) in percent of face size."""
    found = LabelSet.build(estimate.scheme, truth.items, estimate.stages[stage]).in_scheme(truth.scheme)
    return 100 * np.linalg.norm(found.points - truth.points, axis=-1) / face_size(truth.points)[:, None]


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return make_photos(tmp_path_factory.mktemp("photos"), 64)


@pytest.fixture(scope="module")
def source(photos):
    return photos.select(np.arange(40))


@pytest.fixture(scope="module")
def truth(photos):
    return photos.select(np.arange(40, 64))


@pytest.fixture(scope="module")
def locator(source):
    return learnt(source, held_out=40)


@pytest.fixture(scope="module")
def estimate(locator, truth):
    return locator.locate(only(truth, []), Runtime())


def test_the_stages_close_in_and_the_radius_covers_nine_in_ten(estimate, truth):
    first, *_, last = (errors(estimate, truth, stage).mean() for stage in STAGES)
    assert last < 3 and last < 0.8 * first
    assert 0.8 < (np.linalg.norm(estimate.points - truth.points, axis=-1) < estimate.radius90).mean() < 0.98
    assert not estimate.flags and not estimate.warnings


def test_known_points_stay_and_help(locator, estimate, truth):
    helped = locator.locate(only(truth, slice(None, None, 3)), Runtime())
    np.testing.assert_array_equal(helped.points[:, ::3], truth.points[:, ::3])
    free = np.arange(len(truth.scheme)) % 3 > 0
    assert errors(helped, truth)[:, free].mean() < 0.9 * errors(estimate, truth)[:, free].mean()


def test_a_saved_model_gives_one_target_what_it_got_among_many(locator, estimate, truth, tmp_path):
    save_locator(locator, tmp_path / "model.ckpt")
    alone = load_locator(tmp_path / "model.ckpt", lambda _: VotingLocator).locate(
        only(truth, []).select([5]), Runtime()
    )
    np.testing.assert_allclose(alone.points[0], estimate.points[5], atol=0.05)


def test_faces_without_a_box_are_searched_for_and_a_blank_photo_is_flagged(locator, truth, tmp_path):
    truth, items = truth.select([0, 1]), []
    for item in truth.items:
        canvas = Image.new("RGB", (330, 240), "grey")
        canvas.paste(Image.open(item.media), (140, 60))
        canvas.save(tmp_path / f"{item.id}.png")
        items.append(replace(item, media=tmp_path / f"{item.id}.png", box=None, size=None))
    truth = replace(truth, items=tuple(items), points=truth.points + np.array([140, 60]))
    assert errors(locator.locate(only(truth, []), Runtime()), truth).mean() < 4
    Image.new("RGB", (330, 240), "grey").save(items[1].media)
    found = locator.locate(only(truth, []), Runtime())
    assert list(found.flags) == [1] and np.isfinite(found.points).all()


@pytest.mark.parametrize("shapes", ["sources", "targets"])
def test_disjoint_and_partly_labelled_schemes_give_their_union(source, truth, shapes):
    patchy = only(source.select(np.arange(20)), slice(1, None, 2))
    seen = np.random.default_rng(0).random(patchy.placed.shape) > 0.2
    seen[:, 0] = seen[3] = False
    locator = learnt(patchy.keep(seen), only(source.select(np.arange(20, 40)), slice(2, None, 2)), shapes=shapes)
    found = errors(locator.locate(only(truth, [0, 4, 7]), Runtime()), truth)
    assert np.isnan(found[:, :2]).all()
    assert found[:, 2:].mean() < 3.5


def test_one_source_face_works_with_a_wide_radius_and_added_faces_help(source, truth):
    locator, truth = learnt(source.select([0]), held_out=10), truth.select(np.arange(8))
    before, leaves = locator.locate(only(truth, []), Runtime()), locator.leaves.clone()
    assert (np.linalg.norm(before.points - truth.points, axis=-1) < before.radius90).mean() > 0.9
    assert "radius90" in before.warnings[0]
    locator.add_faces(0, source.select(np.arange(1, 30)), Runtime())
    assert errors(locator.locate(only(truth, []), Runtime()), truth).mean() < 0.8 * errors(before, truth).mean()
    assert torch.equal(locator.leaves, leaves)


def test_a_held_out_face_does_not_retrieve_itself(locator, source):
    faces = source.keep(np.zeros_like(source.placed)).select([2])
    groups = locator.search.sources[0].groups
    own = groups[4:5]
    assert own in groups[locator.detect(faces, None, Runtime(), "").detections.retrieved]
    assert own not in groups[locator.detect(faces, own, Runtime(), "").detections.retrieved]


def test_a_second_device_finds_the_same_and_waits_no_more_for_more_faces(locator, truth, device):
    search, waits = copy.deepcopy(locator).to(device).search, []
    photos = [read_grey(item) for item in truth.items[:3]]
    poses = pose_of_points(torch.from_numpy(truth.points[:3]), locator.template)
    given = poses, torch.full((3, len(truth.scheme), 2), torch.nan).double(), torch.full((3,), -1)
    expected = locator.search.detect(photos, *given)
    search = replace(search, settings=replace(search.settings, passes=1))
    for copies in (1, 1, 3):
        with watching() as seen:
            found = search.detect(photos * copies, *(torch.cat([part] * copies).to(device) for part in given))
            block = Integration(search, found, found.peaks * torch.nan, found.retrieved[:, 0, 0] * 0 - 1)
            problem = block.problem(torch.arange(3))
        waits.append(seen.waits.total())
    assert waits[2] <= waits[1] + 2
    assert (found.shapes[:3].cpu() - expected.shapes).norm(dim=-1).median() < 2
    assert match_graph(*problem).gap.max() <= 0.01


def test_tensorboard_shows_every_stage_and_a_second_run_resumes(locator, truth, tmp_path):
    runtime = Runtime(work=tmp_path / "work", logger=TensorBoardLogger(tmp_path))
    target = only(truth, [0]).select([0])
    first = locator.locate(target, runtime)
    runtime.summary_writer.flush()
    tags = EventAccumulator(runtime.logger.log_dir).Reload().Tags()
    assert set(tags["images"]) == {"voting/stages", "voting/maps", "voting/exemplars"}
    assert tags["scalars"] == ["voting/matching gap"]
    broken = copy.copy(locator)
    broken.detect = None
    np.testing.assert_array_equal(broken.locate(target, runtime).points, first.points)


def test_bad_input_is_refused(source):
    with pytest.raises(InputError, match="--source"):
        learnt()
    with pytest.raises(InputError, match="two labelled points"):
        learnt(only(source, [0]))
    with pytest.raises(InputError, match=r"voting\.stride"):
        VotingSettings(stride=0)


def test_on_real_faces_voting_is_accurate_and_eq_2_is_within_a_hundredth_of_highs(data):
    faces = read_labels(data / "faces2d" / "lfpw68.json")
    locator, truth = VotingLocator(VotingSettings(held_out=0)), faces.select(np.arange(40, 48))
    locator.learn([faces.select(np.arange(40))], Runtime())
    known = np.zeros_like(truth.placed)
    known[4:, ::4] = True
    assert errors(locator.locate(truth.keep(known), Runtime()), truth)[:4].mean() < 4
    problem = locator.detect(truth.keep(known), None, Runtime(), "").problem(torch.arange(8))
    excess = match_graph(*problem).objective.numpy() / [highs_optimum(*face) for face in zip(*problem, strict=True)]
    assert excess.min() > 0.999 and excess.max() <= 1.01
