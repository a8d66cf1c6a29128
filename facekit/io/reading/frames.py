"""Between a format's coordinates and facekit's: pixels of the photo, or the frame and units of the scan."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from facekit.errors import InputError
from facekit.io.label_formats.format import Format, Markup, Reading, few
from facekit.io.media.meshes import mesh_space
from facekit.io.media.photos import read_header
from facekit.io.reading.placement import RAS_TO_LPS, VertexSample, lies_on
from facekit.io.reading.tps_frame import DECIMALS, Y_UP, flipped
from facekit.labels import Item, LabelSet

MICROMETRES = ("um", "\N{MICRO SIGN}m", "\N{GREEK SMALL LETTER MU}m")


def into_photos(markups: Sequence[Markup], form: Format, reading: Reading) -> None:
    """Settle each photo's frame and size, and turn the points into its pixels. A y that points up is only marked."""
    headers = {path: read_header(path) for path in {markup.found for markup in markups} if path}
    misfits = []
    for markup in markups:
        if header := headers.get(markup.found) if markup.found else None:
            # A recorded size that fits just one frame decides, and otherwise the habit of the format's program.
            usual = form.stored_frame and not reading.carried
            turned = markup.size == header.stored if markup.size and header.stored != header.displayed else usual
            chosen = None if reading.carried else reading.options.frame
            markup.stored_frame = header.orientation != 1 and (
                chosen == "stored" if chosen else markup.stored_frame or turned
            )
            actual = header.stored if markup.stored_frame else header.displayed
            if reading.options.frame or markup.size is None:
                markup.size = actual
            elif markup.size != actual:
                misfits.append(f"{markup.found} is {actual[0]} x {actual[1]}, not {markup.size[0]} x {markup.size[1]}")
    if misfits:
        reading.warn(f"{len(misfits)} photos are not of the recorded size, and are not used: {few(misfits, 2)}.")
    if form.coordinates == "fractions":
        _require_sizes(markups, reading)
    for markup in markups:
        if form.coordinates == "one_based":
            markup.points = (markup.points - 1).round(DECIMALS)
        elif form.coordinates == "y_up" and (markup.size or markup.media or not reading.carried):
            markup.extra |= Y_UP
        elif form.coordinates == "fractions" and markup.size:
            markup.points = (markup.points * markup.size).round(DECIMALS)
            markup.box = markup.box and tuple(np.multiply(markup.box, markup.size * 2).round(DECIMALS).tolist())


def out_of_photos(labels: LabelSet, form: Format) -> LabelSet:
    """The labels in a format's own coordinates. Boxes stay in pixels."""
    sizes = np.array([item.size or (np.nan, np.nan) for item in labels.items], dtype=np.float64).reshape(-1, 1, 2)
    if form.coordinates == "one_based":
        return replace(labels, points=(labels.points + 1).round(DECIMALS))
    if form.coordinates == "y_up":
        return replace(labels, points=np.where(np.isnan(sizes), labels.points, flipped(labels.points, sizes[..., 1])))
    return replace(labels, points=labels.points / sizes) if form.coordinates == "fractions" else labels


def into_scans(markups: Sequence[Markup], reading: Reading) -> None:
    """Bring the points into their scan's frame and units or, where it cannot be opened, into the frame of most."""
    for markup in () if reading.carried else markups:
        markup.space = markup.space or reading.options.label_space or ""
        markup.points = markup.points * reading.options.label_scale
    stated = [markup for markup in markups if markup.space]
    spaces = [_look_at_scan(markup, reading) for markup in stated]
    # Where labels fit a scan in both frames or in neither, the other scans tell. Slicer takes an untagged one for LPS.
    votes = Counter(filter(None, spaces)) or Counter(["LPS"] if "" in spaces else [m.space for m in stated])
    turned = []
    for markup, seen in zip(stated, spaces, strict=True):
        space = seen or votes.most_common(1)[0][0]
        markup.extra.pop("space", None)
        markup.extra |= {"_file_space": markup.space, "_space": space}
        markup.extra |= {"space": space} if space == "RAS" and seen is None else {}
        markup.extra |= {"_units": markup.units} if markup.units != "mm" else {}
        if space != markup.space:
            markup.points = in_space(markup.points, markup.space, space)
            turned.append(markup.id)
    if turned:
        goal = "their scans" if markups[0].found else "the other files"
        reading.warn(f"{len(turned)} markups were turned between RAS and LPS, into the frame of {goal}: {few(turned)}.")


def in_space(points: NDArray[np.float64], space: str, wanted: str) -> NDArray[np.float64]:
    """Points (P, 3) of one of RAS and LPS in the other, or in the same."""
    return points if wanted == space else points * RAS_TO_LPS + 0.0


def in_file_space(item: Item, points: NDArray[np.float64]) -> tuple[str, NDArray[np.float64]]:
    """For a file that names its frame: the frame that the labels came in, and the points (L, 3) in it."""
    space = item.extra.get("_space") or item.extra.get("space")
    space = space if space in ("RAS", "LPS") else (item.media and mesh_space(item.media)) or "LPS"
    wanted = item.extra.get("_file_space", space)
    return wanted, in_space(points, space, wanted)


def _look_at_scan(markup: Markup, reading: Reading) -> str | None:
    """The frame of a markup's scan: "" if its surface does not tell, None if there is no scan to look at.

    Scans state no units, and Slicer's are only a suffix for display. Micrometres become millimetres if only those fit.
    """
    if not markup.found or not markup.found.is_file():
        return None
    recorded = markup.extra.get("_space") if reading.carried and not reading.options.media else None
    space = recorded or mesh_space(markup.found) or reading.options.mesh_space
    if (space and markup.units not in MICROMETRES) or np.isnan(markup.points).all():
        return space or ""
    with suppress(InputError):  # The job skips and counts a scan that cannot be read.
        scan, spaces = VertexSample(markup.found), [space] if space else ["LPS", "RAS"]

        def versions(divisor: int = 1) -> list[NDArray[np.float64]]:
            return [in_space(markup.points / divisor, markup.space, one) for one in spaces]

        if markup.units in MICROMETRES:
            gaps = [min(scan.gaps(points).mean() for points in versions(divisor)) for divisor in (1, 1000)]
            if 2 * gaps[1] < gaps[0]:
                markup.points, markup.units = markup.points / 1000, "mm"
        if (best := 0 if space else scan.closest(versions())) is None:
            return ""
        if lies_on(scan, versions()[best]):
            reading.on_surface.add(markup.found)
        return spaces[best]
    return space


def _require_sizes(markups: Sequence[Markup], reading: Reading) -> None:
    unknown = dict.fromkeys(m.found.name if m.found else m.media or m.id for m in markups if m.size is None)
    if unknown and not any(markup.size for markup in markups):
        reading.problems.append(
            f"{reading.path}: its coordinates are fractions of each photo's size, and no photo was found. "
            "Name the photos' folder with --media."
        )
    elif unknown:
        reading.problems.append(
            f"{reading.path}: its coordinates are fractions of each photo's size, and {len(unknown)} photos cannot be "
            f"opened: {few(unknown)}. Put them back, name their folder with --media, or remove their labels."
        )
