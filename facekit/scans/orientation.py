"""Normals that point outward, whatever a file's winding and for points without faces."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components

from facekit.ops.neighbours import Neighbours

Array = NDArray[np.float64]
Index = NDArray[np.int64]
CLOUD_NEIGHBOURS = 9
CHUNK = 1 << 15
FAR = 10


def agree(count: int, first: NDArray[np.integer], second: NDArray[np.integer], votes: NDArray) -> tuple[Array, Index]:
    """Give each node a sign so that the ends of an edge agree where its vote is positive, and differ elsewhere.

    Each round joins every cluster to the neighbour about which the summed votes are clearest. Unlike a walk along
    a spanning tree, one wrong edge cannot turn half of a surface over.

    Returns:
        signs: (count,) 1 or -1.
        part: (count,) the connected part of each node.
    """
    signs, part = np.ones(count), np.arange(count)
    graph = csr_array((votes.astype(np.float32), (first.astype(np.int32), second.astype(np.int32))), (count, count))
    if (votes > 0).all():
        return signs, connected_components(graph, directed=False)[1].astype(np.int64)
    graph = graph + graph.T
    while graph.nnz:
        count, strength, lengths = graph.shape[0], np.abs(graph.data), np.diff(graph.indptr)
        rows = np.flatnonzero(lengths)
        starts = graph.indptr[rows]
        clearest = np.flatnonzero(strength == np.repeat(np.maximum.reduceat(strength, starts), lengths[rows]))
        chosen = clearest[np.searchsorted(clearest, starts)]
        partner = graph.indices[chosen] + count * (graph.data[chosen] < 0)
        # Node i + count stands for node i turned over, so each cluster comes out as two mirrored components.
        ends = np.r_[rows, rows + count], np.r_[partner, (partner + count) % (2 * count)]
        side = connected_components(coo_array((np.ones(2 * len(rows)), ends), (2 * count,) * 2), directed=False)[1]
        turn = np.where(side[:count] <= side[count:], 1, -1).astype(np.float32)
        cluster = np.unique(np.minimum(side[:count], side[count:]), return_inverse=True)[1].astype(np.int32)
        signs, part = signs * turn[part], cluster[part].astype(np.int64)
        merge = csr_array((turn, (np.arange(count, dtype=np.int32), cluster)))
        graph = (merge.T @ graph @ merge).tocsr()
        graph.setdiag(0)
        graph.eliminate_zeros()
        graph.sort_indices()
    return signs, part


def outward(places: Array, vectors: Array, areas: Array, part: Index) -> Array:
    """The sign (P,) that turns each consistently oriented part outward; vectors (3, P) are normals times areas.

    A closed part gets a positive volume. The part that bulges most does so outward, and the open ones among
    the others, such as an ear or the neck in a range scan, face away from a point far behind it.
    """
    members = csr_array((np.ones(len(part)), part, np.arange(len(part) + 1))).T
    totals = np.maximum(members @ areas, np.finfo(float).tiny)
    centres = np.stack([members @ (axis * areas) for axis in places]) / totals
    facing = np.stack([members @ axis for axis in vectors]) / totals
    bulge = members @ np.einsum("dp,dp->p", places, vectors) - totals * np.einsum("dp,dp->p", centres, facing)
    main = np.abs(bulge).argmax()
    behind = centres[:, main] - FAR * np.sign(bulge[main]) * facing[:, main] * np.sqrt(totals[main])
    flux = bulge + totals * np.einsum("dp,dp->p", centres - behind[:, None], facing)
    return np.where(flux < 0, -1.0, 1.0)[part]


def mesh_normals(points: Array, faces: Index) -> tuple[Array, Array, Index]:
    """Outward normals (V, 3), not yet of unit length, areas (V,), and the faces (F, 3) wound to match."""
    corners = np.ascontiguousarray(faces.T, np.int32)
    signs, part = agree(len(faces), *_adjacent(corners, len(points)))
    axes = np.ascontiguousarray(points.T)
    first, second, third = (axes.take(corner, 1) for corner in corners)
    second -= first
    third -= first
    vectors = np.stack([second[i - 2] * third[i - 1] - second[i - 1] * third[i - 2] for i in range(3)])
    vectors *= signs / 6
    second += third
    first += second / 3
    del second, third, axes, corners
    areas = np.sqrt(np.einsum("df,df->f", vectors, vectors))
    turns = outward(first, vectors, areas, part)
    vectors *= turns
    del first
    touched = csr_array(
        (np.ones(faces.size), faces.ravel(), np.arange(0, faces.size + 1, 3)), (len(faces), len(points))
    )
    sums = touched.T @ np.stack([*vectors, areas], 1)
    backward = signs != turns
    return sums[:, :3], sums[:, 3], np.where(backward[:, None], faces[:, ::-1], faces) if backward.any() else faces


def _adjacent(corners: NDArray[np.int32], count: int) -> tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.int8]]:
    """The pairs of faces (3, F) that share an edge, and 1 where they are wound alike, else -1."""
    start, end = corners.ravel(), np.roll(corners, -1, 0).ravel()
    keys, forward = np.minimum(start, end) * np.int64(count), start < end
    keys += np.maximum(start, end)
    order = keys.argsort().astype(np.int32)
    keys = keys[order]
    shared = np.flatnonzero(keys[1:] == keys[:-1])
    del keys, end
    first, second, face = order[shared], order[shared + 1], np.tile(np.arange(corners.shape[1], dtype=np.int32), 3)
    return face[first], face[second], 2 * (forward[first] != forward[second]).view(np.int8) - 1


def cloud_normals(points: Array) -> tuple[Array, Array]:
    """Outward unit normals (V, 3) from planes through each point's neighbours, and areas (V,) from their distance."""
    cloud = torch.from_numpy(points)
    search = Neighbours(cloud)
    normal_blocks, area_blocks, index_blocks, flat_blocks = [], [], [], []
    for block in cloud.split(CHUNK):
        distance, index = search.k_nearest(block, CLOUD_NEIGHBOURS)
        near = cloud[index] - cloud[index].mean(1, keepdim=True)
        spread, axes = torch.linalg.eigh(near.mT @ near)
        normal_blocks.append(axes[..., 0])
        flat_blocks.append(1 - spread[:, 0] / spread[:, 1].clamp(min=1e-300))
        # The disc out to the k-th neighbour holds about k + 1/2 points, within a tenth on a grid and at random.
        area_blocks.append(2 * torch.pi * distance.square().sum(1) / (index.shape[1] ** 2 - 1))
        index_blocks.append(index[:, 1:].int())
    normals, areas, index, flat = map(torch.cat, (normal_blocks, area_blocks, index_blocks, flat_blocks))
    votes = []
    for rows in torch.arange(len(cloud)).split(CHUNK):
        own, other = normals[rows, None], normals[index[rows]]
        along = torch.nn.functional.normalize(cloud[index[rows]] - cloud[rows, None], dim=-1, eps=1e-300)
        # Mirroring a normal in the plane halfway to its neighbour carries it round an edge or across a thin sheet.
        vote = (own * other).sum(-1) - 2 * (own * along).sum(-1) * (other * along).sum(-1)
        votes.append((vote.pow(3) * flat[rows, None] * flat[index[rows]]).float())
    first = np.repeat(np.arange(len(cloud), dtype=np.int32), index.shape[1])
    signs, part = agree(len(cloud), first, index.ravel().numpy(), torch.cat(votes).ravel().numpy())
    turned = normals.numpy() * signs[:, None]
    return turned * outward(points.T, turned.T * areas.numpy(), areas.numpy(), part)[:, None], areas.numpy()
