"""Which scan becomes the template."""

import numpy as np

from facekit.labels import LabelSet
from facekit.scans.specimens import most_typical
from facekit.scans.surface import Surface

CANDIDATES, WHOLE = 5, 0.9  # a scan with a smaller share of their median area is taken for a crop


def typical_row(labels: LabelSet) -> int:
    """Of the items that have the most landmarks, the nearest to the mean shape that is no crop.

    With no landmarks, it is the one of median area among the first few.
    """
    counts = labels.placed.sum(1)
    order = most_typical(labels) if counts.max() > 2 else list(range(len(labels)))
    rows = [row for row in order if counts[row] == counts.max()][:CANDIDATES]
    areas = np.array([float(Surface.read(media).areas.sum()) for row in rows if (media := labels.items[row].media)])
    if counts.max() <= 2:
        return rows[areas.argsort()[len(rows) // 2]]
    areas /= np.nanvar(labels.points[rows], axis=1).sum(1)
    return rows[int(np.argmax(areas >= WHOLE * np.median(areas)))]
