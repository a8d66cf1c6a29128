"""Store what a released facekit writes, for `test_released.py`. Run it with that release on the path:

PYTHONPATH=RELEASE python tests/released/make.py EMPTY_FOLDER tests/released/VERSION.tar.xz
"""

import sys
import tarfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import facekit
from facekit.io.formats import read_labels
from facekit.io.run_folder import read_result
from facekit.photos.heatmap.network import Network
from facekit.review.session import Session
from facekit.synthetic import write_photos, write_scans

HEATMAP = {"backbone": "none", "size": 64, "batch_size": 8, "effort": 0.2, "folds": 2}
VOTING = {"resolution": 48, "stride": 16, "patches": (32, 56), "words": 64, "voters": 20, "held_out": 6}
SRILF = {"size": 43.0, "calibration_scans": 4, "bins": 4}
CONSENSUS = {"references": 4, "partners": 6}
EXPORTS = {"as_yolo": ("heatmap", "yolo"), "as_pts": ("voting", "pts"), "as_slicer": ("template", "slicer")}


def keep_the_network_small():
    """Its large weights repeat 997 random numbers and get no gradient, so that they pack into almost nothing."""
    build = Network.__init__

    def build_periodic(network, *arguments):
        build(network, *arguments)
        for weight in network.parameters():
            if weight.numel() > 16_000:
                stored = weight.data.as_strided([weight.numel()], [1])
                stored.copy_(stored[torch.arange(len(stored)) % 997])
                weight.register_hook(torch.zeros_like)

    Network.__init__ = build_periodic


def review(folder):
    """One decision of each kind. The last one is in the log alone, as after a kill."""
    session = Session(folder)
    session.decide("move", 0, 1, session.labels.points[0, 1] + 1.25)
    session.decide("accept", 1, 2, session.proposal(1, 2))
    session.decide("keep", 1, 3, session.labels.points[1, 3].copy())
    session.decide("absent", 2, 4)
    session.decide("move", 2, 6, session.labels.points[2, 6] + 9)
    session.undo()
    session.save(session.snapshot())
    session.decide("move", 3, 7, session.labels.points[3, 7] - 0.5)


def main(home, archive):
    keep_the_network_small()
    photos = write_photos(home / "photos", sources=14, targets=4)
    for path in (home / "photos/images").iterdir():
        Image.open(path).quantize(12).save(path, optimize=True)
    scans = write_scans(home / "scans", subjects=6, replicates=1, noise=1.5, slips=0.05, pitch=3.5)
    runs = {
        "heatmap": (facekit.transfer, photos.target, {"source": photos.source, "heatmap": HEATMAP}),
        "voting": (facekit.transfer, photos.target, {"source": photos.source, "method": "voting", "voting": VOTING}),
        "audit": (facekit.audit, photos.faulty, {"model": home / "heatmap/model.ckpt"}),
        "consensus": (facekit.correct, scans.labels, {"consensus": CONSENSUS, "to": "tps"}),
        "lscu": (facekit.correct, scans.labels, {"method": "lscu", "radius": 6, "srilf": SRILF}),
        "template": (facekit.transfer, scans.scans, {"source": scans.truth, "method": "template", "srilf": SRILF}),
        "svr": (facekit.transfer, scans.scans, {"source": scans.truth, "method": "svr", "srilf": SRILF}),
    }
    seen = {}
    for name, (job, data, options) in runs.items():
        again = job(data, home / name, progress=False, **options)
        if "model" not in options:
            again = job(data, home / "again" / name, progress=False, model=home / name / "model.ckpt")
        seen[f"{name}/from_model"] = again.ranking.suggested if again.ranking else again.labels.points
        if name in ("heatmap", "audit", "consensus"):
            review(home / name)
        result = read_result(home / name)
        seen |= {f"{name}/{a}": getattr(result.labels, a) for a in ("points", "status", "visibility", "radius90")}
        seen[f"{name}/old_points"] = result.old_points
        if result.ranking:
            seen |= {f"{name}/score": result.ranking.score, f"{name}/reason": result.ranking.reason.astype(str)}
    for name, (data, form) in EXPORTS.items():
        facekit.convert(home / data, home / name, to=form)
        labels = read_labels(home / name)
        seen |= {f"{name}/{array}": getattr(labels, array) for array in ("points", "status")}
    np.savez(home / "seen.npz", **seen)

    def wanted(entry):
        entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
        return None if Path(entry.name).name in ("again", "tensorboard") else entry

    with tarfile.open(archive, "w:xz", preset=9) as file:
        file.add(home, ".", filter=wanted)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
