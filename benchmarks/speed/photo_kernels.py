"""The inner work on photos: relaxed matching, the stages of voting, and labelling with a trained network."""

import cProfile
import json
import pstats
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks.speed.bench import TOOLS, Bench, Row, Timing, command, peer_python, timed
from benchmarks.speed.photo_inputs import BRIEF, QUICK, first_faces, model
from facekit.io.formats import read_labels
from facekit.jobs.methods import locator_class
from facekit.locator.base import Locator
from facekit.locator.checkpoint import load_locator
from facekit.locator.runtime import Runtime
from facekit.photos.voting.matching import match_graph
from facekit.photos.voting_locator import VotingLocator
from tests.highs import highs_optimum

MATCHINGS = {"the defaults": {}, "lambda 100, not whitened": {"appearance": 100.0, "whiten": False}}
STAGES = {
    "0: decode, align, SIFT and words": ("read_grey", "describe", "quantise"),
    "1: retrieval": ("match", "score_faces"),
    "2: votes": ("select_voters", "voting_maps"),
    "3: consensus of exemplars": ("exemplar_consensus",),
    "4: similar shapes and matching": ("problem", "match_graph"),
}


def rows(bench: Bench) -> Iterator[Row]:
    voting = load(model(bench, "voting", 1000, "--method=voting"))
    assert isinstance(voting, VotingLocator)
    yield from voting_stages(bench, voting)
    yield from matching(bench, voting)
    yield from labelling(bench)


def load(path: Path) -> Locator:
    return load_locator(path, locator_class)


@contextmanager
def one_core() -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def voting_stages(bench: Bench, locator: VotingLocator) -> Iterator[Row]:
    target = read_labels(first_faces(bench, "afw.known0", bench.size(160, 8)))
    locator.locate(target.select([0]), Runtime())
    ours = timed(lambda: locator.locate(target, Runtime())).per(len(target))
    exemplars = sum(len(source.words) for source in locator.search.sources)
    yield Row("Voting, stages 0-4, a face", ours, note=f"{len(target)} AFW faces from boxes; {exemplars:,} exemplars")
    with one_core(), cProfile.Profile() as profile:
        locator.locate(target, Runtime())
    calls = pstats.Stats(profile).stats  # type: ignore[attr-defined]
    spent = {name: entry[3] for (file, _, name), entry in calls.items() if "facekit" in Path(file).parts[-3:]}
    for stage, names in STAGES.items():
        seconds = sum(spent[name] for name in names) / len(target)
        yield Row(f"Voting, stage {stage}", Timing(seconds, seconds), note="All passes; one core, under a profiler")


def matching(bench: Bench, locator: VotingLocator) -> Iterator[Row]:
    settings, faces = locator.settings, bench.size(32, 4)
    for known in (0, 21):
        target = read_labels(first_faces(bench, f"lfpw_test.known{known}", faces))
        block = locator.detect(target.in_scheme(locator.landmarks), None, Runtime(), "")
        for name, changes in MATCHINGS.items():
            search = replace(block.search, settings=replace(settings, **changes))
            problem = replace(block, search=search).problem(torch.arange(faces))
            with one_core():
                ours = timed(partial(match_graph, *problem), repeats=3)
                theirs = timed(lambda parts=problem: [highs_optimum(*face) for face in zip(*parts, strict=True)])  # type: ignore[misc]
            excess = np.max(ours.result.objective.numpy() / theirs.result) - 1
            work = f"Relaxed matching, a face: {name}, {known} known points"
            note = f"One core each; at worst {excess:.2%} over the optimum"
            yield Row(work, ours.per(faces), "HiGHS", theirs.per(faces), note)


def labelling(bench: Bench) -> Iterator[Row]:
    path, theirs = first_faces(bench, "lfpw_test.known0", bench.size(224, 8)), None
    target = read_labels(path)
    if python := peer_python("dlib"):
        files = path, bench.scratch / "dlib.json", first_faces(bench, "helen68", 20)
        printed = command(python, TOOLS / "dlib_baseline.py", *files, "--oversampling=1").result
        theirs = Timing(*[max(json.loads(printed)["label_s"], 0.01)] * 2).per(len(target))
    models = {
        "the default network": model(bench, "brief", 150, *BRIEF),
        "heatmap_quick": model(bench, "quick", 150, QUICK),
    }
    for name, file in models.items():
        ours = timed(partial(load(file).locate, target, Runtime())).per(len(target))
        note = "With decoding. All are trained briefly, which keeps their sizes"
        yield Row(f"Labelling, a face: {name}", ours, "dlib, one core" if theirs else "", theirs, note)
