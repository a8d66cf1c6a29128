"""The patches of the atlases, which are labelled scans, and which of them are most like a new one."""

from typing import NamedTuple

import torch
from torch import Tensor

from facekit.ops.chunks import chunk_size
from facekit.ops.patch_registration import FALLOFF
from facekit.ops.procrustes import Similarity
from facekit.scans.consensus.patches import RADII, Pyramid, stored_patches

STORED_POINTS = 144
SIGNED_LEVELS = 3  # the finest shows noise more than shape
PROBE_STEP, PROBE_WIDTH, PATCHES_AT_ONCE = 0.5, 0.3, 64


class Bank(NamedTuple):
    """The patches around the landmarks of R atlases, in the template's frame.

    A patch is cut around an anchor, the best known position of its landmark. What the label adds to that is kept
    apart, so that the noise of labels never reaches a registration and all R labels can be averaged.

    Attributes:
        patches: (levels, L, R, 7, M).
        anchors: (L, R, 3) NaN where an atlas lacks the landmark.
        offsets: (L, R, 3) from the anchor to where the label puts the landmark; NaN for a wrong label.
        scans: (R,) each surface's fingerprint.
    """

    patches: Tensor
    anchors: Tensor
    offsets: Tensor
    scans: Tensor

    def mean_offsets(self) -> tuple[Tensor, Tensor]:
        """Each landmark's mean offset (L, 3), and the covariance (L, 3, 3) of that mean."""
        mean, counts = self.offsets.nanmean(1).nan_to_num(), self.offsets[..., :1].isfinite().sum(1, keepdim=True)
        gaps = (self.offsets - mean[:, None]).nan_to_num() / counts.clamp(min=1)
        return mean, gaps.mT @ gaps

    def with_mirror_images(self, order: Tensor, reflection: Similarity) -> Bank:
        """Add each scan's mirror image. `order` (L,) gives each landmark's mirror partner, or -1.

        The images have no offsets, because raters do not treat the two sides alike.
        """
        turn = torch.block_diag(reflection.rotation.T, reflection.rotation.T, reflection.rotation.new_ones(1, 1))
        blank = torch.where(order >= 0, 0, torch.nan)[:, None, None]
        return Bank(
            torch.cat([self.patches, (turn @ self.patches[:, order].to(turn)).to(self.patches)], 2),
            torch.cat([self.anchors, reflection(self.anchors[order]) + blank], 1),
            torch.cat([self.offsets, torch.full_like(self.offsets, torch.nan)], 1),
            self.scans.repeat(2),
        )


class Atlases(NamedTuple):
    """A bank that is ready for atlas selection.

    Attributes:
        signatures: (L, R, C), see `signatures`.
    """

    bank: Bank
    signatures: Tensor

    @staticmethod
    def of(bank: Bank) -> Atlases:
        return Atlases(bank, signatures(bank.patches[:SIGNED_LEVELS]))

    def dissimilarity(self, pyramid: Pyramid, centres: Tensor) -> Tensor:
        """(L, R) how much the surface around centres (L, 3) differs from each anchor's, there and on the whole."""
        own = signatures(cut_anchored(pyramid, centres, SIGNED_LEVELS))
        squares = (self.signatures - own[:, None]).square().sum(-1)
        squares = squares.where(self.bank.anchors[..., 0].isfinite() & centres[:, :1].isfinite(), torch.nan)
        shares = squares / squares.nanmedian(1, keepdim=True).values.clamp(min=1e-12)
        return (shares + shares.nanmean(0)).nan_to_num()


def cut_anchored(pyramid: Pyramid, anchors: Tensor, levels: int = len(RADII)) -> Tensor:
    """One scan's entry (levels, L, 7, M) in `Bank.patches`."""
    clouds = (pyramid.cloud(level, anchors.nan_to_num()) for level in range(levels))
    return torch.stack([stored_patches(cloud, anchors, RADII[n], STORED_POINTS) for n, cloud in enumerate(clouds)])


def signatures(patches: Tensor) -> Tensor:
    """(..., C) the summed normals of patches (levels, ..., 7, M) near each node of a small grid around the centre."""
    steps = torch.arange(-1, 2, device=patches.device) * PROBE_STEP
    probes, parts = torch.cartesian_prod(steps, steps, steps), []
    step = chunk_size(patches.device, 8 * len(probes) * patches.shape[-1], PATCHES_AT_ONCE)
    for some in patches.flatten(0, -3).split(step):
        points, normals, areas = some.float().split([3, 3, 1], 1)
        squares = points.square().sum(1, keepdim=True)
        gaps = squares - 2 * probes @ points + probes.square().sum(1, keepdim=True)
        weights = (gaps / (-2 * PROBE_WIDTH**2) - FALLOFF / 2 * squares).clamp_(min=-30).exp_()
        parts.append(weights @ (normals * areas).mT)
    return torch.cat(parts).view(*patches.shape[:-2], -1).movedim(0, -2).flatten(-2)
