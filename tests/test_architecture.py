import ast
import subprocess
import sys
from pathlib import Path

import facekit

ROOT = Path(facekit.__file__).parent
# A package imports only from the lines below its own.
LAYERS = [
    ["cli"],
    ["review"],
    ["training"],
    ["experiments"],
    ["jobs"],
    ["report", "downstream", "synthetic"],
    ["photos", "scans"],
    ["locator"],
    ["metrics"],
    ["io"],
    ["judge"],
    ["shape"],
    ["labels"],
    ["ops"],
    ["options"],
    ["errors"],
]


def test_imports_point_down():
    depth = {name: number for number, layer in enumerate(LAYERS) for name in layer}
    upward = []
    for path in ROOT.glob("*/**/*.py"):
        package = path.relative_to(ROOT).parts[0]
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("facekit."):
                other = node.module.split(".")[1]
                if other in depth and other != package and depth[other] <= depth[package]:
                    upward.append(f"{path.relative_to(ROOT)} imports {node.module}")
    assert not upward


def test_reading_and_the_command_line_need_no_torch():
    packages = [path for name in ("cli", "io", "labels", "options") for path in (ROOT / name).rglob("*.py")]
    modules = [".".join(path.relative_to(ROOT.parent).with_suffix("").parts) for path in packages]
    script = f"import sys, {', '.join(modules)}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
