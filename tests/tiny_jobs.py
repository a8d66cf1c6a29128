"""The smallest job that takes each method through all its stages."""

from facekit.synthetic import write_photos, write_scans

HEATMAP = {"heatmap": {"tokens": 5, "effort": 0.06, "folds": 2}}
VOTING = {"voting": {"resolution": 48, "stride": 16, "patches": [32, 56], "words": 64, "voters": 20, "held_out": 4}}
SRILF = {"srilf": {"size": 43.0, "calibration_scans": 2, "bins": 4, "spacing": 0.1, "smoothing": 0.15}}
CONSENSUS = {"consensus": {"references": 3, "partners": 3}}
NAMES = ["voting", "template", "svr", "lscu"]
NAMES += [f"{method}-{job}" for method in ("heatmap", "consensus") for job in ("transfer", "correct")]


def tiny_jobs(folder):
    """Write the data, and give for each name a job and its options."""
    photos = write_photos(folder / "photos", sources=12, targets=3)
    scans = write_scans(folder / "scans", subjects=4, replicates=1, noise=1.0, slips=0, pitch=4.0)
    faces, surfaces = {"target": photos.target, "source": photos.source}, {"target": scans.scans, "source": scans.truth}
    return {
        "heatmap-transfer": ("transfer", faces | HEATMAP),
        "heatmap-correct": ("correct", {"data": photos.faulty} | HEATMAP),
        "voting": ("transfer", faces | VOTING | {"method": "voting"}),
        "consensus-transfer": ("transfer", surfaces | CONSENSUS),
        "consensus-correct": ("correct", {"data": scans.labels} | CONSENSUS),
        "template": ("transfer", surfaces | SRILF | {"method": "template"}),
        "svr": ("transfer", surfaces | SRILF | {"method": "svr"}),
        "lscu": ("correct", {"data": scans.labels, "method": "lscu"} | SRILF),
    }
