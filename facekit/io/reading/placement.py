"""Whether 3D labels lie on their scans, and if not, why."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from facekit.errors import InputError
from facekit.io.label_formats.format import Reading, few
from facekit.io.media.meshes import read_mesh
from facekit.labels import Item, LabelSet
from facekit.labels.frame_changes import frame_changes

RAS_TO_LPS = np.array([-1.0, -1.0, 1.0])
MOST_BYTES = 300 * 2**20  # Of a larger set, an evenly spread sample of scans is checked.
CHECKED_SCANS = 7
MOST_VERTICES = 20_000
MOST_POINTS = 32
BETWEEN = 0.7  # A point of the surface lies at most this many vertex spacings from a vertex.
NEAR = 0.05  # Labels further off than this share of their RMS radius may be in another frame.
CLOSER = 4  # They are, if a change of frame brings them this many times closer.
FAR = 0.5  # In RMS radii of the scan.
SIZES = (0.02, 3)  # Of the labels, in the same radii. Shrunk to a speck, any labels might lie on a surface.
_FAR_CAUSE = (
    "They may have been aligned or rescaled since, or belong to other scans. "
    "Give the raw coordinates, or the right scans with --media."
)


class VertexSample:
    """Enough of a scan to tell whether points lie on it. So few points do not pay for a tree."""

    def __init__(self, path: Path) -> None:
        vertices = _sample(read_mesh(path).vertices, MOST_VERTICES)
        self.centre = vertices.mean(0)
        self.vertices = (vertices - self.centre).T.copy()
        self.squares = (self.vertices**2).sum(0)
        self.radius = float(np.sqrt(self.squares.mean())) or 1.0
        squares = self._squared_distances(_sample(vertices, MOST_POINTS))
        squares[np.arange(len(squares)), squares.argmin(1)] = np.inf
        self.spacing = float(np.sqrt(np.median(squares.min(1)).clip(0, self.radius**2)))

    def gaps(self, points: NDArray[np.float64]) -> NDArray[np.float64]:
        """How far a sample of the finite points (P, 3) lies from the surface, allowing for the vertices' spacing."""
        placed = _sample(points[np.isfinite(points).all(1)], MOST_POINTS)
        return np.sqrt((self._squared_distances(placed).min(1) - (BETWEEN * self.spacing) ** 2).clip(0))

    def closest(self, versions: Sequence[NDArray[np.float64]]) -> int | None:
        """Which version of some points (P, 3) lies on the surface; None unless one clearly does and no other."""
        gaps = np.array([self.gaps(points).mean() for points in versions])
        best, second = np.sort(gaps)[:2]
        return int(gaps.argmin()) if best < FAR * self.radius and second > 2 * best + self.spacing / 10 else None

    def _squared_distances(self, points: NDArray[np.float64]) -> NDArray[np.float64]:
        points = points - self.centre
        squares = -2 * points @ self.vertices
        squares += self.squares
        squares += (points**2).sum(1, keepdims=True)
        return squares


class Misfit(NamedTuple):
    """Labels that miss their scan.

    Attributes:
        cause: What would make them fit, and the cure; "" if they lie far off and no change of frame helps.
        usual: They surely fit after a turn between RAS and LPS or a change of units, which an option can make.
    """

    scan: Path
    cause: str = ""
    usual: bool = False


def check_frames(labels: LabelSet, far: bool = True) -> None:
    """Stop if the labels of most scans lie away from their surfaces, and name the likely cause.

    Args:
        far: Also stop where no change of frame explains it.
    """
    rows = _rows_with_scans(labels)
    rows = rows[:: max(1, len(rows) // CHECKED_SCANS)][:CHECKED_SCANS]
    _stop_if_most([misfit if misfit and (far or misfit.cause) else None for misfit in _misfits(labels, rows)], labels)


def check_placement(labels: LabelSet, reading: Reading) -> None:
    """As `check_frames`, on every scan; and one scan in the other of RAS and LPS, or in other units, stops too."""
    rows = [row for row in _rows_with_scans(labels) if labels.items[row].media not in reading.on_surface]
    size = sum(media.stat().st_size for row in rows if (media := labels.items[row].media))
    misfits = list(_misfits(labels, rows[:: 1 + size // MOST_BYTES]))
    for misfit in filter(None, misfits):
        if misfit.usual:
            reading.problems.append(f"{misfit.scan}: its labels lie off the surface. {misfit.cause}")
    reading.stop_on_problems()
    _stop_if_most([*misfits, *[None] * (len(reading.on_surface) // (1 + size // MOST_BYTES))], labels)
    if others := [misfit.scan.name for misfit in misfits if misfit]:
        reading.warn(f"the labels of {few(others)} lie off the surface. They may belong to another scan.")


def lies_on(scan: VertexSample, points: NDArray[np.float64]) -> bool:
    """Whether most of the points (P, 3) are near the surface, for their own extent and for that of the scan."""
    return bool(np.median(scan.gaps(points)) <= NEAR * min(_spread(points) or scan.radius, scan.radius))


def _rows_with_scans(labels: LabelSet) -> list[int]:
    """For each scan that exists and has labels, the row that has the most."""
    counts = labels.placed.sum(1) * (labels.dimension == 3)
    rows = {labels.items[row].media: row for row in np.argsort(counts, kind="stable").tolist() if counts[row]}
    return sorted(row for media, row in rows.items() if media and media.is_file())


def _misfits(labels: LabelSet, rows: Sequence[int]) -> Iterator[Misfit | None]:
    """One entry for each scan that can be read. The others are for the job to skip and count."""
    for row in rows:
        with suppress(InputError):
            yield _misfit(labels.items[row], labels.points[row, labels.placed[row]])


def _stop_if_most(misfits: Sequence[Misfit | None], labels: LabelSet) -> None:
    found = [misfit for misfit in misfits if misfit]
    if 2 * len(found) > len(misfits):
        cause = Counter(misfit.cause for misfit in found).most_common(1)[0][0]
        scans = few(misfit.scan.name for misfit in found if misfit.cause == cause)
        where = "off" if cause else "far from"
        raise InputError(f"{labels.title}: the labels lie {where} their scans ({scans}). {cause or _FAR_CAUSE}")


def _misfit(item: Item, points: NDArray[np.float64]) -> Misfit | None:
    assert item.media is not None
    scan = VertexSample(item.media)
    if lies_on(scan, points):
        return None
    gap, spread = np.median(scan.gaps(points)), _spread(points)
    changes = frame_changes(3)
    factors = np.abs(changes).max((1, 2))
    possible = (SIZES[0] * scan.radius < spread * factors) & (spread * factors < SIZES[1] * scan.radius)
    changes, factors = changes[possible], factors[possible]
    if len(points) > 2 and len(changes):
        some = _sample(points, MOST_POINTS // 2)
        misses = np.array([np.median(scan.gaps(some @ change)) for change in changes]) / factors
        signs = changes.diagonal(axis1=1, axis2=2) / factors[:, None]
        usual = (signs == 1).all(1) | (signs == RAS_TO_LPS).all(1)
        # On a symmetric object several changes fit about equally well, and the usual ones are the likelier.
        best = np.argmin((misses + NEAR * spread / 10) * np.where(usual, 1, 2))
        if misses[best] < min(NEAR * spread, gap / CLOSER):
            cause = _cause(changes[best] / factors[best], factors[best], item.extra.get("_space"))
            return Misfit(item.media, cause, bool(usual[best] and misses[best] < gap / CLOSER / 2))
    return Misfit(item.media) if gap > FAR * scan.radius else None


def _cause(turn: NDArray[np.float64], factor: float, scan_space: str | None) -> str:
    """`scan_space` is the frame that the scan was taken to be in, if the labels state theirs."""
    findings = []
    if (turn.diagonal() == RAS_TO_LPS).all():
        cure = f"--mesh-space {'LPS' if scan_space == 'RAS' else 'RAS'}" if scan_space else "--label-space RAS"
        findings.append(f"x and y are negated, so one is in RAS and the other in LPS (for the whole set: {cure})")
    elif (turn.diagonal() != 1).any():
        axes = ", ".join("-" * int(column.sum() < 0) + "xyz"[np.abs(column).argmax()] for column in turn.T)
        findings.append(f"their axes are taken as ({axes}), so export labels and scans in one frame")
    if factor != 1:
        cure = f"--label-scale {factor:g}"
        findings.append(f"they are multiplied by {factor:g}, so the units differ (for the whole set: {cure})")
    return f"They fit when {', and '.join(findings)}."


def _spread(points: NDArray[np.float64]) -> float:
    return float(np.sqrt(np.nanvar(points, axis=0).sum()))


def _sample(points: NDArray[np.float64], most: int) -> NDArray[np.float64]:
    return points[:: -(-len(points) // most) or 1]
