"""A run that is stopped, or runs out of disk, leaves no half of a result, and the same command goes on."""

import builtins
import errno
import io
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
from lightning import LightningModule
from torch.utils.data import DataLoader

from facekit.cli import process
from facekit.cli.main import main
from facekit.jobs import methods
from facekit.locator import runtime as runtime_module
from facekit.locator.base import Locator
from facekit.locator.results import Estimate
from facekit.options.heatmap import HeatmapSettings
from facekit.synthetic import write_photos
from facekit.training import evaluate, train

STEPS = 6


class Fit(LightningModule):
    def __init__(self, points):
        super().__init__()
        self.points, self.mean = points, torch.nn.Parameter(torch.zeros_like(points[0]))

    def training_step(self, *_):
        Trained.at(f"step {self.global_step}")
        self.log("loss", loss := (self.mean - self.points[self.global_step % len(self.points)]).square().sum())
        return loss

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.2, momentum=0.1)


class Trained(Locator):
    """Has one stage of each kind, and calls `at` on its way."""

    method, dimension, settings_class = "heatmap", 2, HeatmapSettings
    at = staticmethod(lambda place: None)

    def learn(self, sources, runtime, target=None):
        def fit():
            module = Fit(torch.from_numpy(sources[0].points))
            runtime.fit(module, DataLoader(range(STEPS)), "fit", "64-true", max_steps=STEPS, log_every_n_steps=1)
            return module.mean.detach()

        self.scheme = sources[0].scheme
        self.register_buffers(mean=runtime.cached("mean", fit))

    def locate(self, target, runtime):
        points = runtime.map(self, lambda row: Trained.at(f"row {row}") or self.mean, range(len(target)), "Locating")
        return Estimate(self.scheme, torch.stack(points).numpy(), np.ones((len(target), len(self.scheme))))


@pytest.fixture(scope="module")
def commands(tmp_path_factory):
    """For each command, a function that runs it, and the folder of a run that nothing stopped."""
    home = tmp_path_factory.mktemp("faults")
    photos = write_photos(home, sources=4, targets=2)
    config = "--model.method=heatmap", f"--data.source=[{photos.source}]", "--progress=false"
    words = {
        "transfer": [str(photos.target), f"--source={photos.source}", "--to=pts", "--progress=false"],
        "train": config,
        "evaluate": [*config, f"--data.target={photos.target}", f"--data.truth={photos.truth}"],
    }

    def run(command, out, *more):
        return main([command, *words[command], f"--out={out}", *more])

    with pytest.MonkeyPatch.context() as patch:
        for module in (methods, train, evaluate):
            patch.setattr(module, "locator_class", lambda _: Trained)
        patch.setattr(runtime_module, "STEPS_BETWEEN_CHECKPOINTS", 2)
        assert [run(command, home / command) for command in words] == [0, 0, 0]
        yield run, home


def shown(folder):
    """The files that a user sees, apart from TensorBoard's."""
    files = {path.relative_to(folder): path for path in folder.rglob("*") if path.is_file()}
    return {n: p.read_bytes() for n, p in files.items() if not any(d[0] == "." or d == "tensorboard" for d in n.parts)}


def assert_same_result(folder, other):
    ours, theirs = shown(folder), shown(other)
    assert ours.keys() == theirs.keys()
    compared = [name for name in ours if name.suffix in (".csv", ".ckpt", ".pts")]
    assert compared and all(ours[name] == theirs[name] for name in compared)
    assert not list(folder.rglob(".facekit-work"))


class FullFile(io.FileIO):
    def write(self, content):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def fill_disk(patch, folder, pattern):
    """From the first file in `folder` that fits `pattern` on, files can be made there but take no content."""
    real, full = io.open, []

    def opening(file, mode="r", *arguments, **more):
        path = Path(os.fsdecode(file)) if isinstance(file, str | bytes | Path) else Path()
        if path.is_relative_to(folder) and set(mode) & set("wax"):
            full.extend([path] * path.match(pattern))
            if full:
                binary = io.BufferedWriter(FullFile(path, mode.replace("t", "")))
                return binary if "b" in mode else io.TextIOWrapper(binary, "utf-8")
        return real(file, mode, *arguments, **more)

    patch.setattr(io, "open", opening)
    patch.setattr(builtins, "open", opening)


WRITES = [("train", name) for name in ("fit.ckpt*", "mean.pt*", "model.ckpt*", "summary.json", "facekit-unfinished*")]
WRITES += [("transfer", "events*"), ("transfer", "*.pts"), ("transfer", "points.csv"), ("evaluate", "errors.png")]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize(("command", "pattern"), WRITES)
def test_a_full_disk_spoils_nothing(commands, command, pattern, tmp_path, capsys):
    run, home = commands
    fresh, earlier = tmp_path / "fresh", shutil.copytree(home / command, tmp_path / "earlier")
    for out, more, before in ((earlier, ["--overwrite"], shown(earlier)), (fresh, [], {})):
        with pytest.MonkeyPatch.context() as patch:
            fill_disk(patch, out, pattern)
            assert run(command, out, *more) == 1
        (said,) = capsys.readouterr().err.splitlines()
        assert "No space left" in said and "Make room" in said
        assert shown(out) == before
        assert not [*out.rglob("*.ckpt.part"), *out.rglob("*.pt.part"), *out.rglob("draft")]
    assert run(command, fresh) == 0
    assert_same_result(fresh, home / command)


@pytest.mark.parametrize(
    ("command", "place", "number", "code"),
    [
        ("transfer", "step 5", signal.SIGINT, 130),
        ("transfer", "row 1", signal.SIGTERM, 143),
        ("train", "step 5", signal.SIGTERM, 143),
        ("evaluate", "row 1", signal.SIGINT, 130),
    ],
)
def test_a_signal_stops_a_stage_and_the_same_command_goes_on(commands, command, place, number, code, tmp_path, capsys):
    (run, home), passed = commands, []
    handlers = {signal.SIGTERM: process.terminate, signal.SIGINT: signal.default_int_handler}
    before = {one: signal.signal(one, handler) for one, handler in handlers.items()}

    def stop(here):
        assert signal.getsignal(signal.SIGTERM) is process.terminate
        if here == place:
            signal.raise_signal(number)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Trained, "at", stop)
        found = run(command, tmp_path)
        after = {one: signal.signal(one, handler) for one, handler in before.items()}
        assert (found, after, shown(tmp_path)) == (code, handlers, {})
        assert capsys.readouterr().err == f"facekit {command}: stopped. The same command goes on from here.\n"
        patch.setattr(Trained, "at", passed.append)
        assert run(command, tmp_path) == 0
    assert [one for one in passed if "step" in one] == (["step 4", "step 5"] if "step" in place else [])
    assert_same_result(tmp_path, home / command)


def test_a_kill_after_any_step_of_publishing_is_cured_by_the_same_command(commands, tmp_path, monkeypatch):
    """A kill leaves the folder as it is at that moment, which a copy shows."""
    (run, home), replace, moments = commands, Path.replace, []
    out = shutil.copytree(home / "transfer", tmp_path / "out")

    def copying(path, target):
        if path.name in ("moving.part", "points.csv", "summary.json"):
            moments.append(shutil.copytree(out, tmp_path / str(len(moments))))
        return replace(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", copying)
        assert run("transfer", out, "--overwrite") == 0
    assert len(moments) == 3
    for moment in moments:
        assert shown(moment) == shown(home / "transfer") or not (moment / "summary.json").exists()
        assert run("transfer", moment, "--overwrite") == 0
        assert_same_result(moment, home / "transfer")
