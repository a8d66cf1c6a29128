"""The accuracy and the time of `register` beside two peers, and the spacing of semilandmarks.

python benchmarks/dense_scans.py [--seed 1] [--meshmonk PYTHON] [CHECK ...]

simulate_scans.py draws the faces, and dense.py runs the peers and scores all three. Both lie in `tools` beside the
data folder (FACEKIT_DATA). Times are CPU seconds of a whole command on one thread, imports included, for each of
the eight scans that the template is mapped onto.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from accuracy_scans import DATA, SCANS, Figures
from scipy.spatial import KDTree
from torch import from_numpy
from trimesh import Trimesh
from trimesh.triangles import points_to_barycentric

import facekit
from facekit.io.formats import read_labels
from facekit.io.label_formats.table import write_table
from facekit.io.media.meshes import read_mesh
from facekit.labels import LabelSet, Scheme, Visibility
from facekit.ops.farthest_points import farthest_points

TOOLS = DATA.parent / "tools"
FACES, TEMPLATE = 9, "s00_00"
PATCH, PATCH_RADIUS, NEIGHBOURS = 300, 50.0, 4  # the radius is in mm


def run(*command: object) -> tuple[str, float]:
    """What a command prints, and its CPU time."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    done = subprocess.run([*map(str, command)], env=environment, stdout=subprocess.PIPE, text=True, check=True)
    return done.stdout, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def simulated(work: Path, seed: int) -> Path:
    if not (folder := work / "faces").exists():
        run(
            sys.executable,
            TOOLS / "simulate_scans.py",
            folder,
            f"--seed={seed}",
            f"--subjects={FACES}",
            f"--scans={FACES}",
        )
    return folder


def faces(work: Path, options: argparse.Namespace) -> Figures:
    folder, tool = simulated(work, options.seed), TOOLS / "dense.py"
    ours = (
        "register",
        folder / "clean_labels.csv",
        "--out",
        work / "facekit",
        "--template",
        TEMPLATE,
        "--progress=false",
    )
    commands = {"facekit": (sys.executable, "-m", "facekit", *ours)}
    for peer, python in (("tps", sys.executable), ("meshmonk", options.meshmonk)):
        commands |= {peer: (python, tool, peer, folder, TEMPLATE, work / peer / "meshes")} if python else {}
    for name, command in commands.items():
        yield f"{name}: CPU seconds a scan", run(*command)[1] / (FACES - 1)
        scores = json.loads(run(sys.executable, tool, "score", folder, TEMPLATE, work / name / "meshes")[0])
        yield from ((f"{name}: {figure}", value) for figure, value in scores.items())


def radii(work: Path, options: argparse.Namespace) -> Figures:
    """Of points that are spread over the template, and lie on its face. The simulator's model has their truth."""
    sys.path.append(str(TOOLS))
    from dense import FACE, nearest

    folder = simulated(work, options.seed)
    found = facekit.register(
        folder / "clean_labels.csv", work / "radii", template=TEMPLATE, semilandmarks=500, progress=False
    ).labels
    fixed, heads = found.known[0], np.load(folder / "heads.npz")
    spread = ~fixed & (KDTree(found.points[0, fixed]).query(found.points[0])[0] < FACE)
    head = Trimesh(heads[TEMPLATE], heads["faces"], process=False)
    feet, triangles = nearest(head, found.points[0, spread])
    weights, corners = points_to_barycentric(head.triangles[triangles], feet), heads["faces"][triangles]
    truth = np.stack([np.einsum("pk,pkd->pd", weights, heads[item.id][corners]) for item in found.items])
    errors, shown = (
        np.linalg.norm(found.points[:, spread] - truth, axis=-1)[1:],
        found.visibility[1:, spread] == Visibility.VISIBLE,
    )
    yield "error", errors[shown].mean()
    yield "truth inside radius90", (errors < found.radius90[1:, spread])[shown].mean()


def patch(work: Path, options: argparse.Namespace) -> Figures:
    """The first pelvis gets a patch on both walls of the wing around a front spine, which no scheme declares."""
    labels = read_labels(SCANS / "pelvis" / "labels.csv")
    assert labels.items[0].media is not None
    vertices, spine = read_mesh(labels.items[0].media).vertices, labels.points[0, labels.scheme.index["asis_l"]]
    near = vertices[np.linalg.norm(vertices - spine, axis=1) < PATCH_RADIUS]
    own = near[farthest_points(from_numpy(near), PATCH)]
    points = np.pad(labels.points, [(0, 0), (0, PATCH), (0, 0)], constant_values=np.nan)
    points[0, -PATCH:] = own
    given = LabelSet.build(Scheme((*labels.scheme.names, *(f"patch{n}" for n in range(PATCH)))), labels.items, points)
    (work / "scans").symlink_to(SCANS.resolve() / "pelvis" / "scans")
    write_table(given, work / "patch.csv")
    write_table(given.select([0]), work / "source.csv")
    gaps, others = KDTree(own).query(own, range(2, NEIGHBOURS + 2))
    results = {
        "register": facekit.register(work / "patch.csv", work / "register", progress=False),
        "transfer": facekit.transfer(
            SCANS / "pelvis/scans", work / "transfer", source=work / "source.csv", progress=False
        ),
    }
    for job, result in results.items():
        found = result.labels.in_scheme(given.scheme).points[1:, -PATCH:]
        ratios = np.linalg.norm(found[:, :, None] - found[:, others], axis=-1) / gaps
        yield f"{job}: neighbours within 0.5 to 2", ((ratios >= 0.5) & (ratios <= 2)).mean()
        yield f"{job}: flagged scans", len(result.summary["flagged"])


CHECKS = {"faces": faces, "radii": radii, "patch": patch}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checks", nargs="*", choices=CHECKS, help="by default all")
    parser.add_argument("--seed", type=int, default=1, help="of the simulated faces")
    parser.add_argument(
        "--meshmonk", metavar="PYTHON", help="an interpreter of Python 3.12 that has meshmonk and SciPy"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.checks or CHECKS:
            for figure, value in CHECKS[name](Path(scratch), options):
                print(f"{name:8}{figure:44}{value:.4f}", flush=True)


if __name__ == "__main__":
    main()
