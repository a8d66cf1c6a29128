"""How alike a set's items look before they have landmarks, and so which of them are best labelled first."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from tqdm import tqdm

from facekit.io.media.meshes import read_mesh
from facekit.jobs.job import Job
from facekit.labels import LabelSet
from facekit.metrics.shape_distribution import shape_distribution

MOST_COMPARED = 500


class Likeness(NamedTuple):
    """The distances (n, n) between some rows (n,) of a set."""

    rows: NDArray[np.intp]
    distances: NDArray[np.float64]


def compare_items(job: Job, labels: LabelSet, most: int = MOST_COMPARED) -> Likeness:
    """Compare the items that could be learnt from: at most `most` that have labels and as many others, at random."""
    labels = labels.select(range(len(job.data.labels)))  # The rows of added objects can change.
    held_out = np.array([item.split == "test" and not job.options.include_test for item in labels.items])
    order = np.random.default_rng(job.options.seed).permutation(np.flatnonzero(usable(job, labels) & ~held_out))
    begun = labels.known.any(1)[order]
    if not len(rows := np.sort(np.concatenate([order[begun][:most], order[~begun][:most]]))):
        return Likeness(rows, np.zeros((0, 0)))
    if labels.dimension == 2:
        runtime = replace(job.run.runtime, progress=job.options.progress)
        from facekit.photos.descriptors import photo_descriptors

        descriptors = photo_descriptors(labels.select(rows), runtime, job.options.heatmap.features).cpu().numpy()
    else:
        scans = [labels.items[row].media for row in rows]
        bar = tqdm(scans, "Comparing the scans", leave=False, disable=not job.options.progress, delay=2)
        descriptors = np.stack([shape_distribution(read_mesh(scan)) for scan in bar])
    return Likeness(rows, cdist(descriptors, descriptors))


def usable(job: Job, labels: LabelSet) -> NDArray[np.bool_]:
    """(N,) the items that can get landmarks. `labels` are the job's data, and perhaps more objects on its photos."""
    media = {item.media for item, readable in zip(job.data.labels.items, job.data.readable, strict=True) if readable}
    return np.array([item.media in media and not item.crowd for item in labels.items])
