"""Normals that point out of the material, for meshes and for points without faces.

They depend on the geometry alone: not on the order or the winding of a file's triangles, nor on repeats among them.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from facekit.ops.neighbours import Neighbours

Array = NDArray[np.float64]
Index = NDArray[np.int64]
CLOUD_NEIGHBOURS = 9
CHUNK = 1 << 15
FAR = 10
CLOSED = 0.05  # the length of a part's mean normal, below which it encloses a volume
MOST_SOLIDS, SOLID_SAMPLES, CAVITY_SAMPLES = 8, 100_000, 2000  # bound the search for cavities
INSIDE = 0.75  # of a cavity's samples lie behind the surface of the solid around it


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
        turn, cluster = _join_clearest(graph)
        signs, part = signs * turn[part], cluster[part].astype(np.int64)
        merge = csr_array((turn, (np.arange(len(turn), dtype=np.int32), cluster)))
        graph = (merge.T @ graph @ merge).tocsr()
        graph.setdiag(0)
        graph.eliminate_zeros()
        graph.sort_indices()
    return signs, part


def _join_clearest(graph: csr_array) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
    """Each node's sign and cluster, once it is joined to its neighbour with the vote of greatest size."""
    count, strength, lengths = graph.shape[0], np.abs(graph.data), np.diff(graph.indptr)
    rows = np.flatnonzero(lengths)
    starts = graph.indptr[rows]
    clearest = np.flatnonzero(strength == np.repeat(np.maximum.reduceat(strength, starts), lengths[rows]))
    chosen = clearest[np.searchsorted(clearest, starts)]
    partner = np.arange(count, dtype=np.int32)
    partner[rows] = graph.indices[chosen] + count * (graph.data[chosen] < 0)
    del strength, clearest
    # Node i + count stands for node i turned over, so each cluster comes out as two mirrored components.
    ends, nodes = np.r_[partner, (partner + count) % (2 * count)], np.arange(2 * count + 1, dtype=np.int32)
    links = csr_array((np.ones(2 * count), ends, nodes), (2 * count,) * 2)
    side = connected_components(links, directed=False)[1]
    turn = np.where(side[:count] <= side[count:], 1, -1).astype(np.float32)
    cluster = np.unique(np.minimum(side[:count], side[count:]), return_inverse=True)[1].astype(np.int32)
    return turn, cluster


def outward(places: Array, vectors: Array, areas: Array, part: Index) -> Array:
    """The sign (P,) that turns each consistently oriented part outward; vectors (3, P) are normals times areas.

    A closed part gets a positive volume, unless it is the wall of a cavity. The part that bulges most does so
    outward, and the open ones among the others, such as an ear or the neck in a range scan, face away from a point
    far behind it.
    """
    members = csr_array((np.ones(len(part)), part, np.arange(len(part) + 1))).T
    totals = np.maximum(members @ areas, np.finfo(float).tiny)
    centres = np.stack([members @ (axis * areas) for axis in places]) / totals
    facing = np.stack([members @ axis for axis in vectors]) / totals
    bulge = members @ np.einsum("dp,dp->p", places, vectors) - totals * np.einsum("dp,dp->p", centres, facing)
    main = np.abs(bulge).argmax()
    behind = centres[:, main] - FAR * np.sign(bulge[main]) * facing[:, main] * np.sqrt(totals[main])
    flux = bulge + totals * np.einsum("dp,dp->p", centres - behind[:, None], facing)
    signs = np.where(flux < 0, -1.0, 1.0)
    volumes = np.abs(bulge) * (np.linalg.norm(facing, axis=0) < CLOSED)
    if np.count_nonzero(volumes) > 1:
        some = slice(None, None, len(part) // SOLID_SAMPLES + 1)
        signs[_cavities(places[:, some].T, (vectors[:, some] * signs[part[some]]).T, part[some], volumes)] *= -1
    return signs[part]


def _cavities(places: Array, normals: Array, part: Index, volumes: Array) -> NDArray[np.bool_]:
    """(P,) True for the closed parts that lie inside an odd number of others.

    Args:
        places, normals: (S, 3) samples of the parts (S,), each of which has a positive volume or is open.
        volumes: (P,) zero for an open part.
    """
    odd = np.zeros(len(volumes), bool)
    probes = np.union1d(np.unique(part, return_index=True)[1], np.arange(0, len(part), len(part) // CAVITY_SAMPLES + 1))
    points, owner = places[probes], part[probes]
    needed = INSIDE * np.bincount(owner, minlength=len(volumes))
    for solid in np.argsort(-volumes, kind="stable")[:MOST_SOLIDS]:
        wall = np.flatnonzero(part == solid)
        inside = (volumes[owner] > 0) & (volumes[owner] < volumes[solid])
        inside &= (
            (points > places[wall].min(0, initial=np.inf)) & (points < places[wall].max(0, initial=-np.inf))
        ).all(1)
        if (np.bincount(owner, inside, len(volumes)) > needed).any():
            nearest = wall[KDTree(places[wall], balanced_tree=False).query(points[inside])[1]]
            inside[inside] = np.vecdot(points[inside] - places[nearest], normals[nearest]) < 0
            odd ^= np.bincount(owner, inside, len(volumes)) > needed
    return odd


def mesh_normals(points: Array, faces: Index) -> tuple[Array, Array, Index]:
    """Outward normals (V, 3), not yet of unit length, areas (V,), and the faces (F, 3) wound to match.

    The faces come in a canonical order, each once and starting at its lowest vertex.
    """
    corners = _canonical(faces, len(points))
    signs, part = _consistent_winding(points, corners)
    centres, vectors = np.empty(corners.shape), np.empty(corners.shape)
    for start in range(0, len(signs), CHUNK):
        some = slice(start, start + CHUNK)
        first, second, third = points.take(corners[:, some], 0)
        centres[:, some] = (first + second + third).T / 3
        vectors[:, some] = np.cross(second - first, third - first).T * (signs[some] / 6)
    areas = np.sqrt(np.einsum("df,df->f", vectors, vectors))
    turns = outward(centres, vectors, areas, part)
    vectors *= turns
    del centres
    sums = np.stack([sum(np.bincount(corner, row, len(points)) for corner in corners) for row in (*vectors, areas)], 1)
    corners[1:] = np.where(signs == turns, corners[1:], corners[:0:-1])
    return sums[:, :3], sums[:, 3], corners.T.astype(np.int64, order="C")


def _canonical(faces: Index, count: int) -> NDArray[np.int32]:
    """(3, F) the distinct faces, sorted by their vertices. Each starts at its lowest one, and keeps its winding."""
    a, b, c = np.ascontiguousarray(faces.T, np.int32)
    low, high = np.minimum(np.minimum(a, b), c), np.maximum(np.maximum(a, b), c)
    second = np.where(a == low, b, np.where(b == low, c, a))
    # Past two million vertices a key wraps around, and still names its face almost surely.
    keys = (low * np.int64(count) + (a + b + c - low - high)) * count + high
    order = keys.argsort()
    keys = keys[order]
    return np.stack([low, second, a + b + c - low - second]).take(order[np.r_[True, keys[1:] != keys[:-1]]], 1)


def _consistent_winding(points: Array, corners: NDArray[np.int32]) -> tuple[Array, Index]:
    """The signs and parts (F,) of faces (3, F), as `agree` gives them.

    Two faces that have an edge to themselves must be wound alike, which joins the faces into sheets. An edge of
    three or more faces says less, so it only turns whole sheets.
    """
    faces = corners.shape[1]
    start, end = corners.ravel(), np.roll(corners, -1, 0).ravel()
    keys, forward = np.minimum(start, end) * np.int64(len(points)), start < end
    keys += np.maximum(start, end)
    del end
    order = keys.argsort(kind="stable").astype(np.int32)
    keys = keys[order]
    same = np.r_[False, keys[1:] == keys[:-1], False]
    del keys
    pairs = np.flatnonzero(same[1:-1] & ~same[:-2] & ~same[2:])
    first, second = order[pairs], order[pairs + 1]
    crowded = same[:-1] | same[1:]
    crowded[pairs] = crowded[pairs + 1] = False
    sides, edge = order[crowded], np.cumsum(~same[:-1][crowded]) - 1
    del order, pairs
    signs, sheet = agree(
        faces, first % faces, second % faces, 2 * (forward[first] != forward[second]).view(np.int8) - 1
    )
    if not len(sides):
        return signs, sheet
    first, second, wedges = _around_edges(points, corners, sides, edge)
    opposed = forward[first] != forward[second]
    votes = wedges * np.where(opposed, 1, -1) * signs[first % faces] * signs[second % faces]
    first, second = sheet[first % faces], sheet[second % faces]
    turns, part = agree(int(sheet.max()) + 1, *(values[first != second] for values in (first, second, votes)))
    return signs * turns[sheet], part[sheet]


def _around_edges(
    points: Array, corners: NDArray[np.int32], sides: NDArray[np.int32], edge: Index
) -> tuple[NDArray[np.int32], NDArray[np.int32], Array]:
    """Pair each face at a non-manifold edge with the next one around that edge.

    Where solids touch, material and air take turns around the edge, so all such neighbours are wound alike. Where
    a wall ends on a surface they cannot all be, and the widest wedge, over which the surface goes on, should win.

    Args:
        sides: (S,) as indices into `corners.ravel()`, grouped by the ascending numbers `edge` (S,).

    Returns:
        The sides (S,), the next one after each, and the angle between the two.
    """
    sides = sides[np.lexsort((sides % corners.shape[1], edge))]
    start, end, tip = (corners.take(sides + step * corners.shape[1], mode="wrap") for step in range(3))
    base = points[np.minimum(start, end)]
    along, wing = points[np.maximum(start, end)] - base, points[tip] - base
    across, leader = np.cross(along, wing), np.searchsorted(edge, edge)
    cosine = np.vecdot(across[leader], across) * np.linalg.norm(along, axis=1)
    turn = np.cross(across[leader], across)
    sine = np.vecdot(turn, along)
    angle = np.arctan2(sine, cosine)
    order = np.lexsort((angle, edge))
    following = order[np.where(np.diff(edge, append=-1), leader, np.arange(len(edge)) + 1)]
    return sides[order], sides[following], (angle[following] - angle[order]) % (2 * np.pi)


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
