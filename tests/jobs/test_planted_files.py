"""Plant files of any name in an output folder, run any writer, and find each of them unchanged."""

import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import facekit
from facekit.cli.main import main
from facekit.downstream.train_detector import train
from facekit.errors import InputError
from facekit.io.runs.contents import files_in
from facekit.io.runs.journal import JOURNAL
from facekit.jobs import demo, methods
from facekit.review.session import Session
from facekit.synthetic import write_photos
from facekit.training import data as training_data
from facekit.training import train as training
from tests.jobs.test_contract import MeanLocator

FOLDERS = ["", "images/", "labels/train/", "pts/", "tensorboard/3fa9c1d3fa9c/", ".facekit-work/", "generated/"]
FILES = ["summary.json", "labels.json", "Labels.JSON", "decisions.jsonl", "unreviewed.npz", ".facekit-lock", JOURNAL]
FILES += ["images", "pts", "tensorboard", ".facekit-work", "draft", "moving.json", "analysis.R"]
NAMES = st.builds(
    str.__add__, st.sampled_from(FOLDERS), st.sampled_from(FILES) | st.text("aZé0 _*[", min_size=1, max_size=4)
)


def command(*words):
    def run(photos, out, overwrite):
        paths = {name: str(path) for name, path in vars(photos).items()}
        if main([*(word.format(**paths) for word in words), "--out", str(out), *["--overwrite"] * overwrite]):
            raise InputError("refused")

    return run


def review(photos, out, overwrite):
    if not (out / "run.json").exists():
        facekit.transfer(photos.target, out, source=photos.source, to="pts", progress=False)
    session = Session(out)
    session.decide("move", 0, 0, np.array([5.0, 6]))
    session.catch_up()


def job(name, **more):
    return lambda photos, out, overwrite: getattr(facekit, name)(photos.source, out, overwrite=overwrite, **more)


WRITERS = {
    "convert to yolo": job("convert", to="yolo"),
    "convert to pts": job("convert", to="pts", copy_media=True),
    "audit": job("audit", progress=False),
    "correct": job("correct", to="pts", progress=False),
    "review": review,
    "train": command("train", "--model.method=heatmap", "--data.generate=photos"),
    "evaluate": command("evaluate", "--data.truth={source}", "--data.labels+={faulty}"),
    "demo": lambda _, out, overwrite: demo.run(demo.DemoOptions(str(out), overwrite=overwrite, progress=False)),
    "detector": lambda photos, out, overwrite: train(
        str(photos.source), str(out), steps=1, size=32, backbone="none", overwrite=overwrite
    ),
}


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Each method is replaced by one that takes no time, and generated sets are small. The demo's jobs are left out."""

    def few_photos(folder, **_):
        return write_photos(folder, sources=6, targets=2)

    with pytest.MonkeyPatch.context() as patch:
        for module in (methods, training):
            patch.setattr(module, "locator_class", lambda _: MeanLocator)
        for module in (demo, training_data):
            patch.setattr(module, "write_photos", few_photos)
        patch.setattr(demo, "write_scans", lambda folder, **_: few_photos(folder))
        patch.setattr(demo, "_show", lambda *_: SimpleNamespace())
        yield few_photos(tmp_path_factory.mktemp("photos"))


@pytest.mark.parametrize("writer", WRITERS)
def test_planted_files_stay_as_they_are(photos, tmp_path, writer):
    WRITERS[writer](photos, earlier := tmp_path / "earlier", False)
    own = st.sampled_from([name for name in files_in(earlier) if name != "decisions.jsonl"])
    beside_own = own.map(lambda name: f"{name}.bak")

    @settings(max_examples=20 if writer.startswith("convert") else 2)
    @given(st.lists(NAMES | own | beside_own, min_size=1, max_size=3), st.booleans())
    @example(["tensorboard/3fa9c1d3fa9c/events", "pts/analysis.R", ".facekit-work/draft/a"], True)
    def check(names, over_a_result):
        with TemporaryDirectory(dir=tmp_path) as out:
            out, planted = Path(out), {}
            if over_a_result:
                shutil.copytree(earlier, out, dirs_exist_ok=True)
            for path in (out / name for name in names):
                with suppress(FileExistsError, NotADirectoryError, IsADirectoryError):
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(content := path.read_bytes() + b"\n" if path.is_file() else b"mine")
                    planted[path] = content
            for overwrite in (False, True):
                with suppress(InputError):
                    WRITERS[writer](photos, out, overwrite)
                for path, content in planted.items():
                    # A review has to rewrite some files, and copies them aside if they were edited.
                    copies = list(out.glob(f".facekit-kept-*/{path.name}")) if writer == "review" else []
                    assert content in [copy.read_bytes() for copy in (path, *copies)]

    check()
