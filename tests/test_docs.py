"""The wheel, and the manual as a user of that wheel follows it."""

import ast
import multiprocessing
import re
import subprocess
import sys
import zipfile
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import PathDistribution, packages_distributions
from pathlib import Path

import pytest

import facekit
from tests import manual

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as archive:
        archive.extractall(folder / "site")
    return folder / "site"


@pytest.fixture(scope="module")
def follow(wheel, tmp_path_factory):
    samples, fresh = tmp_path_factory.mktemp("samples"), multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, fresh) as user:
        user.submit(manual.use_wheel, wheel, samples).result()
        yield lambda page, folder: user.submit(manual.run_page, page, samples, folder).result()


def test_the_wheel_holds_every_file_of_the_package_and_the_configs(wheel):
    sources = [path.relative_to(ROOT) for path in (ROOT / "facekit").rglob("*.*") if "__pycache__" not in path.parts]
    configs = ["facekit" / path.relative_to(ROOT) for path in (ROOT / "configs").iterdir()]
    assert [path for path in [*sources, *configs, "facekit/py.typed"] if not (wheel / path).is_file()] == []
    assert (wheel / f"facekit-{facekit.__version__}.dist-info/licenses/LICENSE").is_file()


def test_every_imported_package_is_declared(wheel):
    def plain(name):
        return re.match(r"[\w.-]+", name)[0].lower().replace("_", "-")

    required = PathDistribution(next(wheel.glob("*.dist-info"))).requires
    declared, owners = {plain(line) for line in required if "extra ==" not in line}, packages_distributions()
    nodes = [node for path in wheel.rglob("*.py") for node in ast.walk(ast.parse(path.read_bytes()))]
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    outside = {name.partition(".")[0] for name in modules} - sys.stdlib_module_names - {"facekit"}
    undeclared = {name for name in outside if declared.isdisjoint(map(plain, owners.get(name, [])))}
    assert undeclared <= {"pyvista", "vtkmodules", "pytorch3d", "sleap_io"}  # Each is named where it is missing.


@pytest.mark.parametrize("line", ["facekit convert a --out b --bogus", "python benchmarks/review.py --bogus", "bogus"])
def test_a_wrong_line_fails_even_where_it_is_only_parsed(line):
    with pytest.raises(AssertionError):
        manual.run_line(line.split(), runs=False)


@each_page
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


@each_page
def test_its_code_runs(page, follow, tmp_path):
    printed = follow(page, tmp_path / "project")
    if page.name == "README.md":
        changes = re.findall(r"fell from ([\d.]+) \(.*\) to ([\d.]+)", printed)
        assert [float(after) < 0.8 * float(before) for before, after in changes] == [True, True]
    elif page.name == "walkthroughs.md":
        assert (tmp_path / "project/runs/detector/detector.ckpt").is_file()
        assert (text := (tmp_path / "project/tps/labels.tps").read_text()).count("LM3=") == 6 and "NA" not in text
