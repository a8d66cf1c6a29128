"""How many faces the finder for unlabelled photos finds.

python benchmarks/face_finder.py [--share 0.1]
"""

import argparse
import json
import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from facekit.io.formats import read_labels
from facekit.io.media.face_finder import find_faces

DATA = Path(os.environ.get("FACEKIT_DATA", Path(__file__).parents[2] / "shared" / "data"))


def score_finder(share: float) -> None:
    """A face is found if a box is centred within 0.3 face sizes of it, and is from 0.65 to 1.5 of its size.

    That size is the hull of the 68 points. The London set is left out, since its points also outline hair and neck.
    """
    for name in ("lfpw_test", "afw"):
        truth = read_labels(DATA / "faces2d" / f"{name}.truth.json")
        rows, found, others = range(0, len(truth), round(4 / share)), 0, 0
        for row in rows:
            boxes = np.reshape(find_faces(replace(truth.items[row], box=None))[0], (-1, 4))
            low, high = np.nanmin(truth.points[row], 0), np.nanmax(truth.points[row], 0)
            gaps = np.linalg.norm(boxes[:, :2] + boxes[:, 2:] / 2 - (low + high) / 2, axis=1) / (high - low).mean()
            sides = boxes[:, 2] / (high - low).mean()
            hit = bool(((gaps < 0.3) & (sides > 0.65) & (sides < 1.5)).any())
            found, others = found + hit, others + len(boxes) - hit
        print(json.dumps({"set": name, "photos": len(rows), "found": found, "other_boxes": others}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--share", type=float, default=1.0, help="of the full sizes")
    score_finder(parser.parse_args().share)
