import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import facekit

ROOT = Path(facekit.__file__).parent
# A package imports only from the lines below its own.
LAYERS = [
    ["__main__"],
    ["cli", "api"],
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
DEPTH = {name: number for number, layer in enumerate(LAYERS) for name in layer}


def module_of(name):
    """The module that a dotted name lies in, without the leading `facekit`: `io.formats` for its `read_labels`."""
    parts = name.split(".")[1:]
    while parts and not (ROOT.joinpath(*parts).is_dir() or ROOT.joinpath(*parts).with_suffix(".py").is_file()):
        parts.pop()
    return tuple(parts)


def imported(source):
    """The modules of facekit that some code imports, at any depth, or names at the start of a string."""
    names = []
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import():
                names += [alias.name for alias in node.names]
            case ast.ImportFrom():
                assert not node.level, "Imports are absolute."
                names += [f"{node.module}.{alias.name}" for alias in node.names]
            case ast.Constant(str(text)) if named := re.match(r"facekit(\.\w+)+", text):
                names.append(named[0])
    return {module_of(name) for name in names if name.startswith("facekit.")} - {()}


@pytest.fixture(scope="module")
def imports():
    paths = {path.relative_to(ROOT).with_suffix("").parts: path for path in ROOT.rglob("*.py")}
    return {parts[: -1 if parts[-1] == "__init__" else None]: imported(p.read_bytes()) for parts, p in paths.items()}


@pytest.mark.parametrize(
    "source",
    [
        "import facekit.jobs.audit",
        "from facekit.jobs import audit",
        "def later(): from facekit.jobs.audit import run",
        "JOB = 'facekit.jobs.audit:run'",
        "import_module(f'facekit.jobs.audit.{name}')",
    ],
)
def test_every_way_to_import_is_seen(source):
    assert imported(source) == {("jobs", "audit")}


def test_imports_point_down(imports):
    pairs = [(one, other) for one, others in imports.items() for other in others if one and one[0] != other[0]]
    assert [(one, other) for one, other in pairs if DEPTH[other[0]] <= DEPTH[one[0]]] == []


def test_no_method_imports_another(imports):
    def method(module):
        """`photos.voting.search` and `photos.voting_locator` belong to the sub-package `photos.voting`."""
        folder = ROOT.joinpath(*module[:1], *(part.removesuffix("_locator") for part in module[1:2]))
        return folder if len(module) > 1 and module[0] in ("photos", "scans") and folder.is_dir() else None

    pairs = [(one, other) for one, others in imports.items() for other in others if method(one) and method(other)]
    assert pairs and [(one, other) for one, other in pairs if method(one) != method(other)] == []


def test_no_modules_import_each_other_in_a_circle(imports):
    TopologicalSorter({one: others - {one} for one, others in imports.items()}).prepare()


def test_reading_and_the_command_line_need_no_torch():
    packages = [path for name in ("cli", "io", "labels", "options") for path in (ROOT / name).rglob("*.py")]
    modules = [".".join(path.relative_to(ROOT.parent).with_suffix("").parts) for path in packages]
    script = f"import sys, {', '.join(modules)}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
