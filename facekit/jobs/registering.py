"""The work of `register`: choose the template, map it, weigh the fits and write the meshes."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from facekit.io.export.file_names import file_names
from facekit.io.media.meshes import Mesh, mesh_space, read_mesh
from facekit.io.runs.surfaces import FITS, MESHES, write_mapped, write_mean
from facekit.jobs.class_jobs import ClassJob
from facekit.jobs.guides import STAND_INS, find_guides
from facekit.jobs.inputs import learning_sets
from facekit.jobs.publishing import Outcome
from facekit.jobs.spread import spread
from facekit.jobs.surface_maps import Mapper, check_sliding, new_mapping, source_mapping
from facekit.jobs.transfer import fill
from facekit.labels import LabelSet, ObjectClass, Scheme, Visibility
from facekit.locator.results import Estimate
from facekit.options.jobs import RegisterOptions
from facekit.scans.consensus_locator import LOST
from facekit.scans.dense.choice import typical_row
from facekit.scans.dense.mapping import Fit, MappedScan, Mapping
from facekit.scans.dense.mean_form import mean_form
from facekit.scans.preprocess import triangulate
from facekit.scans.surface import Surface

LEAST_SHOWN = 0.5  # of the template
GOOD_FIT, POOR_FIT = 0.008, 0.02  # shares of the size; between them, the set's own misfits decide
UNUSUAL_FIT = 2.0  # times their median


def register(job: ClassJob, options: RegisterOptions, row: int | None) -> Outcome:
    """With the usable item of that row as the template, or else the most typical."""
    source = source_mapping(job, [*learning_sets(job.sources, options.include_test), job.data.usable])
    if options.slide and not options.semilandmarks:
        check_sliding(source, job.data.usable)
    labels, guides, findings = find_guides(job, row, source)
    carried = guides.scheme.semilandmarks.union(
        compress(source.scheme.names, source.template.sliding) if source else ()
    )
    row = _most_typical(guides, carried, findings.flags) if row is None else row
    guides = _with_semilandmarks(job, source, guides, row) if source else guides
    mapping = new_mapping(job, guides, row, np.isin(guides.scheme.names, [*carried]), options.semilandmarks)
    template = labels.items[row]
    assert template.media is not None
    surface, mesh = _read_template(template.media)
    space = mesh_space(template.media)
    mapper = Mapper(job, mapping.with_mesh(surface, mesh.vertices, mesh.faces), labels, guides)
    with job.run.timed("map"):
        found = mapper.without_meshes()
        filled = fill(labels, mapper.semilandmarks(found, options.slide))

    ids = [labels.items[rows[0]].id for rows in mapper.rows]
    files = [f"{MESHES}/{name}.ply" for name in file_names(ids)]
    lost = np.array([findings.flags.get(rows[0]) == LOST for rows in mapper.rows])
    fits, poor = _weighed(found, lost, np.array([row in rows for rows in mapper.rows]))
    fits.insert(0, "item", np.take(ids, fits.index))
    fits = fits.assign(mesh=np.take(files, fits.index)).reset_index(drop=True)

    def write(folder: Path) -> dict[str, float]:
        for name, target, one in zip(files, mapper.targets, mapper.scans(), strict=True):
            mapped = Mesh((one.vertices + one.origin).numpy(), mesh.faces)
            write_mapped(folder / name, mapped, one.shown.numpy(), mesh_space(target.media))
        mean, variation = mean_form(
            torch.from_numpy(mesh.vertices),
            lambda: ((one.vertices, one.shown) for number, one in enumerate(mapper.scans()) if number not in poor),
        )
        return write_mean(folder, Mesh(mean.numpy(), mesh.faces), variation.numpy(), space)

    estimate = replace(
        _as_estimate(filled, job.data.labels.scheme),
        flags={**findings.flags, **{mapper.rows[number][0]: why for number, why in poor.items()}},
        warnings=findings.warnings,
        statistics={"template": template.id, "vertices": len(mesh.vertices), "scans_in_mean": len(ids) - len(poor)},
    )
    estimate = spread(estimate, job.data.readable)
    return Outcome(fill(job.data.labels, estimate), estimate, "dense", tables={FITS: fits}, write=write)


def _most_typical(guides: LabelSet, carried: set[str], flagged: Iterable[int]) -> int:
    """Only people's semilandmarks count, and only the landmarks that an unflagged scan shows."""
    counted = (guides.visibility == Visibility.VISIBLE) & (guides.known | ~np.isin(guides.scheme.names, [*carried]))
    sound = counted & ~np.isin(np.arange(len(guides)), [*flagged])[:, None]
    return typical_row(guides.keep(sound if sound.any() else guides.placed))


def _with_semilandmarks(job: ClassJob, source: Mapping, guides: LabelSet, row: int) -> LabelSet:
    """Carry onto the template the semilandmarks that only a source, a model or another item has."""
    own = np.array([item.media == guides.items[row].media for item in guides.items])
    if guides.in_scheme(source.scheme).known[row, source.template.sliding.numpy()].all():
        return guides
    mapper = Mapper(job, source, guides.select(own), guides.select(own), "template")
    return fill(guides, spread(mapper.semilandmarks(mapper.without_meshes()), own))


def _read_template(path: Path) -> tuple[Surface, Mesh]:
    """A cloud is given triangles."""
    surface, mesh = Surface.read(path), read_mesh(path)
    return surface, mesh if len(mesh.faces) else Mesh(surface.world(surface.points), triangulate(surface).numpy())


def _weighed(
    found: list[MappedScan], lost: NDArray[np.bool_], template: NDArray[np.bool_]
) -> tuple[pd.DataFrame, dict[int, str]]:
    """The scans' fits, worst first, and why some are left out of the mean. Both count the scans as `found` does."""
    fits = pd.DataFrame(torch.stack([one.fit for one in found]).double().numpy(), columns=list(Fit._fields))
    misfit, shown = fits["misfit"].to_numpy() / [float(one.size) for one in found], fits["shown"].to_numpy()
    usual = np.median(misfit[~template & np.isfinite(misfit)].tolist() or [0])
    reasons = np.select(
        [template, lost, shown < LEAST_SHOWN, misfit < np.clip(UNUSUAL_FIT * usual, GOOD_FIT, POOR_FIT)],
        ["", LOST, "the scan shows under half of the template", ""],
        "the template fits the scan badly",
    )
    fits = fits.map(lambda value: float(f"{value:.4g}")).astype({"mirrored": int})
    return fits.iloc[np.lexsort((-misfit, reasons == ""))], {n: why for n, why in enumerate(reasons.tolist()) if why}


def _as_estimate(labels: LabelSet, first: Scheme) -> Estimate:
    """Without stand-ins, and with the landmarks of the `first` scheme in its order."""
    scheme = Scheme.union([first, labels.scheme])
    labels = labels.in_scheme(ObjectClass(scheme=scheme).only([n for n in scheme.names if n not in STAND_INS]).scheme)
    return Estimate(labels.scheme, labels.points, labels.radius90, labels.visibility == Visibility.HIDDEN)
