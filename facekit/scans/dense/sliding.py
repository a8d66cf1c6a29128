"""Slide semilandmarks so as to bend a reference shape the least (Gunz, Mitteroecker and Bookstein 2005)."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from facekit.scans.dense.curves import Curves
from facekit.scans.dense.projection import Projector
from facekit.scans.preprocess import tangent_frames

ROUNDS, LONGEST_STEP = 4, 0.02  # of the object's size; a tangent soon leaves the surface
RIDGE = 1e-8  # lets two points coincide, or all lie in a plane


def least_bending(reference: Tensor, points: Tensor, directions: Tensor, held: Tensor) -> Tensor:
    """(L, 3) the image of a reference (L, 3) under the thin-plate spline of least energy that holds some coordinates.

    The usual form inverts the bending energy matrix and solves for every free direction. This one solves for the held
    ones, of which a point on a surface has half as many.

    Args:
        points: (L, 3) where the points are now.
        directions: (L, 3, 3) three for each point, as rows.
        held: (L, 3) those along which it may not move.
    """
    reference, centre = reference.double() - reference.double().mean(0), points.double().mean(0)
    reference = reference / reference.norm(dim=1).mean()
    owner, along = held.nonzero()[:, 0], directions[held].double()
    kernel, basis = -torch.cdist(reference, reference[owner]), pad(reference, (1, 0), value=1)
    affine = (basis[owner, :, None] * along[:, None]).flatten(1)
    system = pad((along @ along.T).mul_(kernel[owner]), (0, 12, 0, 12))
    system[:-12, -12:], system[-12:, :-12] = affine, affine.T
    system.diagonal()[:-12] += RIDGE
    system.diagonal()[-12:] -= RIDGE
    solved = torch.linalg.solve_ex(system, pad((along * (points[owner] - centre)).sum(1), (0, 12)))[0]
    return (kernel @ (solved[:-12, None] * along) + basis @ solved[-12:].view(4, 3) + centre).to(points)


def slide(reference: Tensor, oriented: Tensor, on_surface: Tensor, curves: Curves, project: Projector) -> Tensor:
    """(L, 3) from positions and normals (L, 6). A step that would leave the scan is not taken.

    Args:
        reference: (L, 3); a landmark with NaN here or in `oriented` takes no part.
        on_surface: (L,) the points that slide in the surface. Those of `curves` slide along their first course.
    """
    first, links = oriented, curves.landmarks[curves.moving]
    used, shares = (reference + oriented[:, :3])[:, 0].isfinite(), curves.shares(oriented[:, :3])
    lengths = curves.lengths(first[:, :3])
    spans = (lengths[curves.after] - lengths[curves.before]).clamp(min=1e-12)
    held = (~on_surface)[:, None] | on_surface.new_tensor([False, False, True])
    held[links] = held.new_tensor([True, True, False])
    for _ in range(ROUNDS):
        points, tangents = oriented[:, :3], curves.tangents(oriented[:, :3])
        axes = oriented[:, 3:].index_put((links,), tangents[curves.moving])
        frames = tangent_frames(axes.where(axes.norm(dim=1, keepdim=True) > 0.5, 3**-0.5)).mT
        steps = torch.zeros_like(points)
        steps[used] = least_bending(reference[used], points[used], frames[used], held[used]) - points[used]
        steps *= (LONGEST_STEP * project.size / steps.norm(dim=1, keepdim=True)).clamp(max=1)
        shares = shares + (steps[curves.landmarks] * tangents).sum(1) / spans
        moved = oriented + pad(steps, (0, 3))
        moved[links] = curves.at(first, shares)[links]
        landed, shown = project(moved.nan_to_num())
        oriented = landed.where((shown & ~held.all(1))[:, None], oriented)
    return oriented[:, :3]
