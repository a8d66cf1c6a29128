import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from tests import simulated_gpu

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_feature_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FACEKIT_FEATURE_CACHE", str(tmp_path_factory.mktemp("features")))
        yield


@pytest.fixture(scope="session")
def data():
    """The folder of real data. Its absence skips a test, except in CI."""
    folder = Path(os.environ.get("FACEKIT_DATA", Path(__file__).parents[2] / "shared" / "data")).resolve()
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"No data at {folder}; set FACEKIT_DATA.")
    return folder


@pytest.fixture(scope="module")
def playwright_driver():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright


@pytest.fixture(params=["cpu", "cuda" if torch.cuda.is_available() else "simulated"])
def device(request):
    """The CPU, and then a GPU or its simulation."""
    if request.param == "simulated":
        with simulated_gpu.watching():
            yield simulated_gpu.DEVICE
    else:
        yield torch.device(request.param)
