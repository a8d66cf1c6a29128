"""Every method as a whole job on a GPU, or without one on its simulation."""

import numpy as np
import pytest
import torch
from lightning.pytorch.accelerators import CPUAccelerator
from lightning.pytorch.strategies import SingleDeviceStrategy

import facekit
from facekit.locator.runtime import Runtime
from tests.simulated_gpu import DEVICE, watching
from tests.tiny_jobs import NAMES, tiny_jobs

CUDA = torch.cuda.is_available()


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    jobs = tiny_jobs(tmp_path_factory.mktemp("tiny"))
    return jobs | {"register": ("register", jobs["consensus-correct"][1] | {"semilandmarks": 9, "slide": True})}


@pytest.mark.skipif(not CUDA, reason="needs a GPU")
@pytest.mark.parametrize("name", NAMES)
def test_a_model_from_cuda_finds_the_same_on_a_cpu(jobs, name, tmp_path):
    job, options = jobs[name]
    data = {key: options[key] for key in ("data", "target") if key in options}
    run, model = getattr(facekit, job), tmp_path / "learnt/model.ckpt"
    run(out=model.parent, trainer={"accelerator": "cuda"}, **options)
    on_gpu, on_cpu = (
        run(out=tmp_path / where, model=model, trainer={"accelerator": where, "precision": "32-true"}, **data).labels
        for where in ("cuda", "cpu")
    )
    np.testing.assert_array_equal(on_gpu.placed, on_cpu.placed)
    assert np.nanmedian(np.linalg.norm(on_gpu.points - on_cpu.points, axis=-1)) < 0.2


class AnyDevice(CPUAccelerator):
    def setup_device(self, device):
        pass


@pytest.mark.skipif(CUDA, reason="the GPU itself is tested")
@pytest.mark.parametrize("name", ["heatmap-correct", "voting", "consensus-transfer", "svr", "register"])
def test_a_job_does_nothing_that_cuda_would_refuse(jobs, name, tmp_path, monkeypatch):
    trainer = Runtime._trainer

    def on_the_device(*arguments, **more):
        return trainer(*arguments, **more, accelerator=AnyDevice(), strategy=SingleDeviceStrategy(DEVICE))

    monkeypatch.setattr(Runtime, "_trainer", on_the_device)
    monkeypatch.setattr(Runtime, "accelerator", DEVICE.type)
    job, options = jobs[name]
    with watching() as seen:
        result = getattr(facekit, job)(out=tmp_path, progress=False, **options)
    assert seen.operations > 1000
    assert result.labels.placed.any(1).all()


@pytest.mark.parametrize(
    "mistake",
    [
        lambda there: there + torch.ones(2),
        lambda there: there.numpy(),
        lambda there: torch.ones(2)[there.long()],
        lambda there: torch.rand(2, device=there.device, generator=torch.Generator()),
        lambda there: there.long() @ there.long(),
    ],
)
def test_the_simulation_notices_what_cuda_refuses(mistake):
    with pytest.raises(AssertionError, match="CUDA would refuse"), watching():
        mistake(torch.ones(2, device=DEVICE))


def test_the_simulation_counts_the_hosts_waits():
    there = torch.eye(2, device=DEVICE)
    with watching() as seen:
        torch.linalg.inv_ex(there[torch.arange(2)] * torch.tensor(2.0)).inverse.where(there > 0, 0)
        assert not seen.waits
        float(there.sum()), there.nonzero(), there[there > 0], there.inverse(), there.unique(), there.tolist()
    assert seen.waits.total() == 6


@pytest.mark.skipif(not CUDA, reason="needs a GPU")
def test_waits_for_a_real_gpu_are_counted():
    there = torch.eye(2, device="cuda")
    with watching() as seen:
        (there + there).sum()
        assert not seen.waits
        float(there.sum()), there.nonzero(), there.cpu()
    assert seen.waits.total() == 3
