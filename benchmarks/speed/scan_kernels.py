"""Spin images against PCL, radius search against pytorch3d and SVR scores against libsvm, on one range scan."""

import math
import re
import shutil
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from sklearn.svm import NuSVR
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from benchmarks.speed.bench import Bench, Row, Timing, command, peer_python, timed
from facekit.ops.neighbours import Neighbours
from facekit.scans.srilf.described import standardised
from facekit.scans.srilf.spin_images import spin_images
from facekit.scans.srilf.svr import Regressors
from facekit.scans.surface import Surface

SEED, REPEATS = 11, 3
RADIUS, BINS, COSINE = 31.0, 8, 0.5
SEARCH_RADII = 5.0, 10.0
LANDMARKS, SAMPLES, NU, GAMMA = 11, 2500, 0.04, 2.0
BALL_QUERY = """
import sys, time, numpy, torch
from pytorch3d.ops import ball_query
points = torch.from_numpy(numpy.load(sys.argv[1]))[None]
start = time.perf_counter()
found = ball_query(points, points, K=int(sys.argv[3]), radius=float(sys.argv[2]), return_nn=False)
print(time.perf_counter() - start, int((found.idx >= 0).sum()))
"""


def scan(bench: Bench) -> Surface:
    return Surface.read(min((bench.simulated_faces(SEED, 1, 1) / "scans").iterdir()))


def counted_spin_images(surface: Surface) -> Tensor:
    """PCL counts points, leaves the vertex itself out, and inscribes its cylinder in a ball of RADIUS."""
    counted = replace(surface, areas=torch.ones_like(surface.areas))
    images = spin_images(surface.points, surface.normals, counted, RADIUS / math.sqrt(2), BINS, COSINE)
    images[:, 0, BINS] -= 1
    return images.flatten(1) / images.sum((1, 2))[:, None].clamp(min=1)


def pcl_spin_images(surface: Surface, folder: Path) -> Timing:
    """The time that PCL reports for computing, without its reading and writing."""
    header = (
        "FIELDS x y z normal_x normal_y normal_z\nSIZE 4 4 4 4 4 4\nTYPE F F F F F F\nCOUNT 1 1 1 1 1 1\n"
        f"WIDTH {len(surface)}\nHEIGHT 1\nPOINTS {len(surface)}\nDATA ascii"
    )
    np.savetxt(folder / "in.pcd", torch.cat([surface.points, surface.normals], 1), "%.9g", header=header, comments="")
    line = f"pcl_spin_estimation in.pcd out.pcd -radius {RADIUS} -width {BINS} -suppangle {COSINE}".split()
    logs = [command(*line, folder=folder).result for _ in range(REPEATS)]
    seconds = float(np.median([float(re.findall(r"done, ([\d.]+) ms", log)[1]) for log in logs])) / 1000
    images = np.loadtxt(folder / "out.pcd", skiprows=11, usecols=range((BINS + 1) * (2 * BINS + 1)))
    return Timing(seconds, seconds, torch.from_numpy(images).float())


def radius_search(surface: Surface, radius: float, folder: Path) -> Row:
    """facekit's time includes its tree. pytorch3d is told the longest row, so that it cuts none short."""
    ours = timed(lambda: Neighbours(surface.points).within_padded(surface.points, radius), REPEATS)
    work, pairs = f"Radius search, {radius:g} mm around every vertex", int(ours.result[1].sum())
    if not (python := peer_python("pytorch3d")):
        return Row(work, ours)
    np.save(folder / "points.npy", surface.points.numpy())
    line = python, "-c", BALL_QUERY, folder / "points.npy", radius, ours.result[0].shape[1]
    seconds, found = np.median([np.array(command(*line).result.split()[:2], float) for _ in range(REPEATS)], 0)
    return Row(work, ours, "pytorch3d", Timing(seconds, seconds), f"{pairs:,} and {found:,.0f} pairs")


def fitted_regressors(surface: Surface, features: Tensor) -> tuple[list[NuSVR], Regressors]:
    """The same models twice. libsvm fits them to the distances from LANDMARKS vertices."""
    distances, rows = surface.neighbours.k_nearest(surface.points[:: len(surface) // LANDMARKS][:LANDMARKS], SAMPLES)
    peers = [NuSVR(nu=NU, gamma=GAMMA).fit(features[r], d / d.max()) for d, r in zip(distances, rows, strict=True)]
    return peers, Regressors(
        pad_sequence([torch.tensor(peer.support_vectors_).float() for peer in peers], batch_first=True),
        pad_sequence([torch.tensor(peer.dual_coef_[0]).float() for peer in peers], batch_first=True),
        torch.tensor([peer.intercept_[0] for peer in peers]).float(),
        torch.full((LANDMARKS,), GAMMA),
    )


def rows(bench: Bench) -> Iterator[Row]:
    surface = scan(bench)
    spun, work = timed(lambda: counted_spin_images(surface), REPEATS), f"Spin images at {len(surface):,} vertices"
    if shutil.which("pcl_spin_estimation"):
        theirs = pcl_spin_images(surface, bench.scratch)
        same = ((spun.result - theirs.result).abs().amax(1) < 1e-4).float().mean()
        yield Row(work, spun, "PCL", theirs, f"{same:.1%} agree within 1e-4")
    else:
        print("PCL is left out. Debian's package pcl-tools has it.", file=sys.stderr)
        yield Row(work, spun)

    for radius in SEARCH_RADII:
        yield radius_search(surface, radius, bench.scratch)

    features = standardised(spun.result)
    (peers, regressors), doubles = fitted_regressors(surface, features), features.double().numpy()
    ours = timed(lambda: regressors(features), REPEATS)
    theirs = timed(lambda: np.stack([peer.predict(doubles) for peer in peers], 1))
    note = f"They differ by at most {np.abs(ours.result.numpy() - theirs.result).max():.0e}"
    yield Row(f"SVR scores, {int(regressors.weights.count_nonzero()):,} support vectors", ours, "libsvm", theirs, note)
