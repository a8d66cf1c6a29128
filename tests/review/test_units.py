import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import trimesh

from facekit.labels import Item
from facekit.report.outlook import facing, up_axis


def test_the_scripts_that_need_no_browser():
    if not (node := shutil.which("node")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("No node on PATH.")
    done = subprocess.run([node, Path(__file__).with_name("units.test.mjs")], capture_output=True, text=True)
    assert done.returncode == 0 and "pass 4" in done.stdout, done.stdout + done.stderr


@pytest.mark.parametrize(("extra", "up"), [({}, 1), ({"_space": "LPS"}, 2)])
@pytest.mark.parametrize("side", [1, -1])
def test_a_scan_is_seen_upright_and_from_the_points_own_side(extra, up, side):
    vertices = trimesh.creation.icosphere(3).vertices * (30, 40, 35)
    axes = facing(vertices, np.array([30.0 * side, 0, 0]), up_axis(Item("a", extra=extra), vertices))
    assert axes[2, 0] * side > 0.95 and axes[1, up] < -0.95
    np.testing.assert_allclose(axes @ axes.T, np.eye(3), atol=1e-12)
