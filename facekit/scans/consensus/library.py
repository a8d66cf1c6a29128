"""Learn the atlas library: a template of the whole object, and the patches around each atlas's landmarks."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from lightning import LightningModule
from lightning.pytorch.utilities import move_data_to_device
from torch import Tensor

from facekit.judge.judgement import form_opinions
from facekit.judge.opinion import Opinion
from facekit.judge.verdict import Policy
from facekit.labels import LabelSet, Scheme
from facekit.labels.symmetry import mirror_order
from facekit.locator.runtime import Runtime
from facekit.options.consensus import ConsensusSettings
from facekit.scans.consensus.bank import Atlases, Bank, cut_anchored
from facekit.scans.consensus.calibration import PRIOR_FACTOR, variance_factor
from facekit.scans.consensus.confidence import Confidence, ReferenceStatistics, assess
from facekit.scans.consensus.memo import Memo
from facekit.scans.consensus.prediction import as_prediction
from facekit.scans.consensus.projection import unbiased_offsets
from facekit.scans.consensus.propagation import AtlasSelection
from facekit.scans.consensus.registration import Placed, Registration, place_specimen, register_scan, stacked
from facekit.scans.consensus.template import Template
from facekit.scans.consensus.template_learning import as_label_set, learn_template
from facekit.scans.specimens import Specimen, specimens_of
from facekit.scans.surface import all_small

MOST_PATCHES, FEWEST_REFERENCES = 4096, 12  # a scheme of very many landmarks keeps fewer scans
FIRST_SELECTION = AtlasSelection(20, raw=True)
CHECKED_SCANS = 24  # on which the finished bank is tried
DRIFT_OUTLIER, DRIFT_PRIOR = 9.0, 2.0  # in median squares; and in scans that show no drift
STRAY = 3.5, 0.15  # a label is no anchor beyond this many median distances from the mean shape, and this length
LEAST_FIT = 0.3  # the labels of a scan that has a smaller share of the reference fit are no first anchors
MOST_REFERENCE_FIT = 0.75  # scans that the template was made of fit it better than others will


class AtlasLibrary(NamedTuple):
    """All that multi-atlas label fusion learns."""

    template: Template
    bank: Bank
    reference: ReferenceStatistics

    def tensors(self) -> dict[str, Tensor]:
        return {f"{name}_{key}": value for name in self._fields for key, value in getattr(self, name)._asdict().items()}

    @staticmethod
    def of(tensors: dict[str, Tensor]) -> AtlasLibrary:
        """The inverse of `tensors`."""
        kinds = AtlasLibrary.__annotations__.items()
        return AtlasLibrary(*(kind(*(tensors[f"{name}_{key}"] for key in kind._fields)) for name, kind in kinds))


def prepare_atlases(bank: Bank, template: Template, count: int) -> Atlases:
    """The bank, filled up with mirror images if the object has sides and there are under `count` other scans."""
    if _needs_mirror_images(bank, template, count):
        bank = bank.with_mirror_images(template.mirror, template.reflection())
    return Atlases.of(bank)


def _needs_mirror_images(bank: Bank, template: Template, count: int) -> bool:
    return template.paired and bool(bank.anchors[..., 0].isfinite().sum(1).min() <= count)


def learn_library(
    sets: Sequence[LabelSet], scheme: Scheme, settings: ConsensusSettings, module: LightningModule, runtime: Runtime
) -> tuple[AtlasLibrary, Memo]:
    """Place some labelled scans, find their landmarks from one another, and cut patches around those."""
    most = min(settings.references, max(FEWEST_REFERENCES, MOST_PATCHES // len(scheme)))
    specimens = choose_references([one for one in specimens_of(sets, scheme) if one.labelled.any()], most, runtime.seed)
    richest = max(specimens, key=lambda one: one.labelled.sum()).origin
    (template,) = runtime.map(
        module,
        lambda seeds: learn_template(seeds, scheme, module.device, runtime.generator()),
        [[one for one in specimens if one.origin == richest]],
        "Making the template",
    )
    placed = runtime.map(
        module,
        lambda one: next(place_specimen(one, move_data_to_device(template, module.device))),
        specimens,
        "Placing the scans",
        threads=all_small(one.media for one in specimens),
    )

    def compare(scans: Sequence[Placed], bank: Bank, selection: AtlasSelection, description: str) -> Registration:
        ready = prepare_atlases(bank, template, selection.size)

        def register(one: Placed) -> Registration:
            scan, shape, atlases = move_data_to_device((one, template.shape, ready), module.device)
            return register_scan(scan, shape, atlases, selection, exact=False)

        return stacked(runtime.map(module, register, scans, description, threads=True))

    template, anchors = _updated_template(template, placed, scheme)
    found = compare(placed, _bank(placed, anchors, anchors), FIRST_SELECTION, "Comparing the scans").take(slice(None))
    heights = torch.stack([one.heights.nanmedian(0).values for one in placed]).double()
    confidence = assess(found, ReferenceStatistics.of(found, heights), template.reference_fit)
    # Where the estimates err more than usual, as among many species, their error must not pass for the labels' noise.
    excess = _variance_factor(found.points, confidence, torch.stack([one.labels for one in placed])) / PRIOR_FACTOR
    confidence = confidence._replace(covariance=excess.clamp(min=1) * confidence.covariance)
    prediction = as_prediction(found, confidence, heights, torch.arange(len(scheme)))
    labels = as_label_set(scheme, np.stack([one.labels for one in specimens]))
    _, (judged,) = form_opinions(labels, [prediction], template.mirror, Policy())
    bank = _corrected_bank(placed, anchors, judged, found.atlases > 0)
    template = template._replace(shape=bank.anchors.nanquantile(0.5, 1))

    # Registration and mirror images move a landmark a little, and always the same way. Measure that, and undo it.
    some = placed[:CHECKED_SCANS]
    checked = compare(some, bank, AtlasSelection(settings.partners), "Checking the atlases")
    found = checked.take(slice(None))
    drift = _robust_mean(found.points.float() - bank.anchors[:, : len(some)].transpose(0, 1))
    offsets = bank.offsets - drift[:, None]
    if _needs_mirror_images(bank, template, settings.partners):
        offsets = offsets - _chance_asymmetry(offsets, judged.residuals.noise.covariance.float(), template)[:, None]
    library = AtlasLibrary(template, bank._replace(offsets=offsets), ReferenceStatistics.of(found, heights))
    return _calibrated(library, found, judged.labels[: len(some)]), Memo.of(specimens, some, checked, template)


def choose_references(specimens: Sequence[Specimen], most: int, seed: int) -> list[Specimen]:
    """A random choice that covers every landmark, and takes a scan of each subject before a second of any."""
    shuffled = [specimens[row] for row in np.random.default_rng(seed).permutation(len(specimens)).tolist()]
    visits: Counter[object] = Counter()
    turns = []
    for one in shuffled:
        turns.append(visits[one.subject or one.media])
        visits[one.subject or one.media] += 1
    shuffled = [shuffled[row] for row in np.argsort(turns, kind="stable")]
    labelled = np.stack([one.labelled for one in shuffled])
    need = np.where(labelled, labelled.cumsum(0), len(shuffled)).min(1)
    return [shuffled[row] for row in np.argsort(need, kind="stable")[:most]]


def _updated_template(template: Template, placed: Sequence[Placed], scheme: Scheme) -> tuple[Template, Tensor]:
    """Update the template from all placed scans, and take their plausible labels (R, L, 3) as first anchors."""
    fits, labels = torch.stack([one.fit for one in placed]), torch.stack([one.labels for one in placed])
    reference_fit = fits.median().clamp(max=MOST_REFERENCE_FIT)
    labels[fits < LEAST_FIT * reference_fit] = torch.nan
    shape = labels.nanquantile(0.5, 0)
    gaps = (labels - shape).norm(dim=-1)
    reach = (STRAY[0] * gaps.nanmedian(0).values.fmax(gaps.nanmedian())).clamp(min=STRAY[1])
    anchors = labels.where((gaps <= reach)[..., None], torch.nan)
    if not template.handed and (template.shape.isnan() & shape.isfinite()).any():
        order = torch.from_numpy(mirror_order(as_label_set(scheme, anchors.numpy())))
        if ((order >= 0) & (order != torch.arange(len(order)))).any():
            template = template._replace(mirror=order)
    return template._replace(shape=shape, reference_fit=reference_fit), anchors


def _bank(placed: Sequence[Placed], anchors: Tensor, labels: Tensor) -> Bank:
    patches = torch.stack([cut_anchored(one.pyramid, points) for one, points in zip(placed, anchors, strict=True)], 2)
    return Bank(
        patches, anchors.transpose(0, 1), (labels - anchors).transpose(0, 1), torch.stack([one.scan for one in placed])
    )


def _corrected_bank(placed: Sequence[Placed], first: Tensor, judged: Opinion, checked: Tensor) -> Bank:
    """The bank around the corrected labels. Where those could not be `checked` (R, L), the first anchors stay."""
    # The judge calls a label a slip only when it is fairly sure. A mean of labels is better off without any likely one.
    wrong = (judged.slip > 0.5) | judged.surface.off
    usable = (judged.radius90.isfinite() & judged.labels[..., 0].isfinite() & (judged.movable | ~wrong))[..., None]
    anchors = judged.best.float().where(usable, torch.nan).where(checked[..., None], first)
    anchors = anchors.where(anchors.isfinite().any(0), first)
    bank = _bank(placed, anchors, judged.labels.float().where(usable & ~wrong[..., None], torch.nan))
    deviation = torch.linalg.eigvalsh(judged.residuals.noise.covariance)[:, 1].sqrt().float()
    unbiased = unbiased_offsets(bank.offsets, bank.patches, deviation)
    return bank._replace(
        offsets=unbiased.where((judged.surface.clicked & ~judged.surface.unlocatable)[:, None, None], bank.offsets)
    )


def _calibrated(library: AtlasLibrary, left_out: Registration, labels: Tensor) -> AtlasLibrary:
    """Measure the unseen error on atlases that were registered to the others, with no offsets, and their labels."""
    offset, covariance = library.bank.mean_offsets()
    found = left_out._replace(covariance=left_out.covariance + covariance)
    confidence = assess(found, library.reference, library.template.reference_fit)
    # An error that all labels share shows in none of them, so the prior's allowance for it stays.
    unseen = _variance_factor(found.points + offset, confidence, labels).float().clamp(min=PRIOR_FACTOR) - 1
    return library._replace(reference=library.reference._replace(unseen=unseen))


def _variance_factor(points: Tensor, confidence: Confidence, labels: Tensor) -> Tensor:
    """Of leave-one-out estimates (R, L, 3), where there is surface to be found."""
    distances = (points - labels).norm(dim=-1).where(~confidence.missing & ~confidence.lost[:, None], torch.nan)
    return variance_factor(distances, confidence.covariance)


def _robust_mean(offsets: Tensor) -> Tensor:
    """(L, 3) from (R, L, 3) with NaN for none, drawn toward zero where there are few."""
    squares = offsets.square().sum(-1, keepdim=True)
    weights = (1 / (1 + squares / (DRIFT_OUTLIER * squares.nanmedian(0).values + 1e-12))).nan_to_num()
    return (weights * offsets).nansum(0) / (weights.sum(0) + DRIFT_PRIOR)


def _chance_asymmetry(offsets: Tensor, scatter: Tensor, template: Template) -> Tensor:
    """(L, 3) as much of the difference between the sides' mean offsets (L, R, 3) as noise (L, 3, 3) explains.

    Raters do not treat the two sides quite alike, but the mean of a few labels differs between them far more. The
    share that is taken for chance is James and Stein's.
    """
    order, turn = template.mirror, template.reflection().rotation
    counts = offsets[..., 0].isfinite().sum(1)
    paired = (order >= 0) & (order != torch.arange(len(order))) & (counts > 0) & (counts[order] > 0)
    mean, variance = offsets.nanmean(1), scatter / counts[:, None, None]
    gaps, variance = (mean - mean[order] @ turn)[paired], (variance + turn.T @ variance[order] @ turn)[paired]
    squares = (gaps * torch.linalg.solve(variance, gaps)).sum() / 2
    share = ((1.5 * len(gaps) - 2) / squares).clamp(0, 1).nan_to_num()
    return torch.zeros_like(mean).index_put((paired,), share * gaps / 2)
