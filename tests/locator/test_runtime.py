import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import torch

import facekit
from facekit.io.formats import read_labels
from facekit.locator.base import Locator
from facekit.locator.runtime import Runtime
from facekit.options.trainer import TrainerOptions
from tests.tiny_jobs import tiny_jobs

CPU = Runtime(TrainerOptions("cpu"))


@pytest.fixture
def two_cores():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize(("precision", "dtype"), [("32-true", torch.float32), ("bf16-mixed", torch.bfloat16)])
def test_threads_work_side_by_side_in_the_trainers_modes(two_cores, precision, dtype):
    both, weight = threading.Barrier(2, timeout=30), torch.ones(2, 2, requires_grad=True)

    def step(number):
        both.wait()
        product = weight @ weight
        return number, product.dtype, product.requires_grad, torch.get_num_threads()

    found = CPU.map(Locator("no settings"), step, range(6), "", precision, threads=True)
    assert found == [(number, dtype, False, 1) for number in range(6)]
    assert torch.get_num_threads() == 2


def test_a_failure_in_a_thread_reaches_the_caller_and_ends_the_threads(two_cores):
    with pytest.raises(ZeroDivisionError):
        CPU.map(Locator("no settings"), lambda number: 1 / number, range(50), "", threads=True)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("batches")]


@pytest.mark.parametrize("options", [TrainerOptions("abacus"), TrainerOptions("cpu", 0)])
def test_options_that_lightning_refuses_are_bad_input(options):
    with pytest.raises(facekit.InputError, match="trainer options"):
        Runtime(options).map(Locator("no settings"), str, [1], "")


def test_two_processes_give_the_result_of_one(tmp_path):
    _, options = tiny_jobs(tmp_path)["consensus-correct"]
    words = ["correct", options["data"], "--out", tmp_path / "two", "--trainer.accelerator=cpu", "--trainer.devices=2"]
    words += [f"--consensus.{name}={value}" for name, value in options["consensus"].items()]
    script = Path(__file__).with_name("two_processes.py")
    printed = subprocess.run([sys.executable, script, *words], stdout=subprocess.PIPE, check=True, timeout=600).stdout
    assert [printed.count(text) for text in (b"report.html", b"process 0 agrees", b"process 1 agrees")] == [1, 1, 1]
    one = facekit.correct(out=tmp_path / "one", trainer={"accelerator": "cpu"}, **options).labels
    two = read_labels(tmp_path / "two")
    assert [item.key for item in two.items] == [item.key for item in one.items]
    np.testing.assert_allclose(two.points, one.points, atol=0.02)
