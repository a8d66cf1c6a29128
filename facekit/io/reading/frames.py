"""Between a format's coordinates and facekit's: pixels of the photo, or the frame and units of the scan."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from facekit.errors import InputError
from facekit.io.label_formats.format import Format, Markup, Reading, few
from facekit.io.media.meshes import mesh_space, read_mesh
from facekit.io.media.photos import read_header
from facekit.io.reading.placement import distance_to
from facekit.labels import Item, LabelSet

RAS_TO_LPS = np.array([-1.0, -1.0, 1.0])
DECIMALS = 10  # Shifting by a pixel must not leave a trail of binary noise behind the digits that came in.


def into_photos(markups: Sequence[Markup], form: Format, reading: Reading) -> None:
    """Settle each photo's frame and size, and turn the points into its pixels."""
    headers = {path: read_header(path) for path in {markup.found for markup in markups} if path}
    misfits = []
    for markup in markups:
        if header := headers.get(markup.found) if markup.found else None:
            turned = markup.size == header.stored != header.displayed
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
    if form.coordinates in ("fractions", "y_up"):
        _assume_sizes(markups, form, reading)
    for markup in markups:
        if form.coordinates == "one_based":
            markup.points = (markup.points - 1).round(DECIMALS)
        elif form.coordinates == "y_up" and markup.size:
            markup.points = _flipped(markup.points, markup.size[1])
        elif form.coordinates == "fractions" and markup.size:
            markup.points = (markup.points * markup.size).round(DECIMALS)
            markup.box = markup.box and tuple(np.multiply(markup.box, markup.size * 2).round(DECIMALS).tolist())


def out_of_photos(labels: LabelSet, form: Format) -> LabelSet:
    """The labels in a format's own coordinates. Boxes stay in pixels."""
    sizes = np.array([item.size or (np.nan, np.nan) for item in labels.items], dtype=np.float64).reshape(-1, 1, 2)
    if form.coordinates == "one_based":
        return replace(labels, points=(labels.points + 1).round(DECIMALS))
    if form.coordinates == "y_up":
        return replace(labels, points=np.where(np.isnan(sizes), labels.points, _flipped(labels.points, sizes[..., 1])))
    return replace(labels, points=labels.points / sizes) if form.coordinates == "fractions" else labels


def into_scans(markups: Sequence[Markup], reading: Reading) -> None:
    """Bring the points into their scan's frame and units or, without scans, into those of most files."""
    options = reading.options
    spaces = Counter(markup.space for markup in markups if markup.space)
    small = 2 * sum(markup.micrometres for markup in markups) > len(markups)
    turned = []
    for markup in markups:
        if not reading.carried:
            markup.space = markup.space or options.label_space or ""
            markup.points = markup.points * options.label_scale
        if markup.space:
            usual = spaces.most_common(1)[0][0] if spaces else markup.space
            space = mesh_space(markup.found) or options.mesh_space if markup.found else usual
            markup.extra |= {"_file_space": markup.space, "_space": space}
            if space == "RAS" and not markup.found:
                markup.extra["space"] = space
            if space != markup.space:
                markup.points = markup.points * RAS_TO_LPS + 0.0
                turned.append(markup.id)
        if markup.micrometres and not (_scan_in_micrometres(markup) if markup.found else small):
            markup.points = markup.points / 1000
        elif markup.micrometres or (small and not markup.found):
            markup.points = markup.points * (1 if markup.micrometres else 1000)
            markup.extra["_units"] = "um"
    if turned:
        goal = "their scans" if markups[0].found else "the other files"
        reading.warn(f"{len(turned)} markups were turned between RAS and LPS, into the frame of {goal}: {few(turned)}.")


def in_file_space(item: Item, points: NDArray[np.float64]) -> tuple[str, NDArray[np.float64]]:
    """For a file that names its frame: the frame that the labels came in, and the points (L, 3) in it."""
    space = item.extra.get("_space") or item.extra.get("space") or (item.media and mesh_space(item.media)) or "LPS"
    wanted = item.extra.get("_file_space", space)
    return wanted, points if wanted == space else points * RAS_TO_LPS + 0.0


def _flipped(points: NDArray[np.float64], height: NDArray | int) -> NDArray[np.float64]:
    return np.stack([points[..., 0], (height - 1 - points[..., 1]).round(DECIMALS)], -1)


def _assume_sizes(markups: Sequence[Markup], form: Format, reading: Reading) -> None:
    """Labels whose photo cannot be opened are kept as if it had the set's usual size. Writing undoes that."""
    sizes = Counter(markup.size for markup in markups if markup.size)
    if not sizes and markups and form.coordinates == "fractions":
        reading.problems.append(
            f"{reading.path}: its coordinates are fractions of each photo's size, and no photo was found. "
            "Name the photos' folder with --media."
        )
    elif sizes and (unknown := [markup for markup in markups if markup.size is None and not reading.carried]):
        usual = sizes.most_common(1)[0][0]
        for markup in unknown:
            markup.size = usual
        reading.warn(
            f"photos that cannot be opened were taken to be {usual[0]} x {usual[1]}: {few(m.id for m in unknown)}."
        )


def _scan_in_micrometres(markup: Markup) -> bool:
    """Mesh files state no units, so the labels tell: they lie on the surface in just one of the two."""
    try:
        distance = distance_to(read_mesh(markup.found or ""))
    except InputError:
        return False
    return not distance(markup.points / 1000) < distance(markup.points)
