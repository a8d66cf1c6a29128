"""How near the hottest kernels come to what this machine can do, which is measured in the same run.

The peer of each kernel is its roofline: the longer of its arithmetic at the best rate of a large matrix product,
and of its arguments and results at the rate of a large copy.
"""

from collections.abc import Callable, Iterator
from typing import Any

import torch

from benchmarks.speed.bench import Bench, Row, Timing, timed
from benchmarks.speed.scan_kernels import BINS, RADIUS, counted_spin_images, scan
from facekit.locator.runtime import Runtime
from facekit.ops.nearest_columns import NearestColumns
from facekit.photos.heatmap.backbone import resnet
from facekit.scans.consensus.coarse_to_fine import LEVELS

REPEATS, SIDE, COPIED = 30, 1024, 1 << 26
PAIRS = 11 * 40  # landmarks times partners
SPIN_OPERATIONS = 36  # for each pair of a vertex and a point of its ball: three products, a root and four sums


def seconds(work: Callable[[], Any], repeats: int = REPEATS) -> Timing:
    work()
    return timed(work, repeats)


def best_product(dtype: torch.dtype) -> Timing:
    """MKL, OpenBLAS and oneDNN differ by a factor of two on one processor, so all are tried."""
    square = torch.rand(SIDE, SIDE).to(dtype)
    images = square.view(16, -1, 1, SIDE).permute(0, 3, 1, 2)
    ways = [lambda: square @ square, lambda: torch.nn.functional.conv2d(images, square[..., None, None])]
    return min(map(seconds, [*ways, *([lambda: square.numpy() @ square.numpy()] if dtype == torch.float32 else [])]))


def rows(bench: Bench) -> Iterator[Row]:
    source, copy = torch.rand(COPIED), torch.empty(COPIED)
    timing = seconds(lambda: copy.copy_(source), 5)
    bandwidth, rates = 2 * source.nbytes / timing.seconds, {}
    yield Row(f"Copy of {source.nbytes >> 20} MiB", timing, note=f"{bandwidth / 1e9:.0f} GB/s")
    network = torch.bfloat16 if Runtime().network_precision == "bf16-mixed" else torch.float32
    for dtype in dict.fromkeys((torch.float32, network)):
        timing = best_product(dtype)
        rates[dtype] = 2 * SIDE**3 / timing.seconds
        yield Row(f"Matrix product in {dtype}", timing, note=f"{rates[dtype] / 1e9:.0f} GFLOP/s")

    def against_limit(work: str, ours: Timing, operations: float, moved: float, dtype: torch.dtype) -> Row:
        least, limit = max((operations / rates[dtype], "arithmetic"), (moved / bandwidth, "memory"))
        note = f"{operations / ours.seconds / 1e9:.0f} GFLOP/s, {moved / ours.seconds / 1e9:.1f} GB/s"
        return Row(work, ours, f"{limit} limit", Timing(least, least), note)

    layer = resnet("resnet18").layer3[1].conv1.to(network, memory_format=torch.channels_last).requires_grad_(False)
    maps = torch.rand(16, 256, 8, 8).to(network, memory_format=torch.channels_last)
    operations, moved = 2 * maps.numel() * layer.weight[0].numel(), 2 * maps.nbytes + layer.weight.nbytes
    yield against_limit("The network's 3 x 3 convolution", seconds(lambda: layer(maps)), operations, moved, network)

    own, others = LEVELS[1].own_points, LEVELS[1].atlas_points
    queries, keys = torch.rand(PAIRS, 6, own), torch.rand(PAIRS, 6, others)
    nearest, distances = NearestColumns(keys), PAIRS * own * others
    operations, moved = distances * (2 * nearest.keys.shape[1] + 1), queries.nbytes + nearest.keys.nbytes
    ours = seconds(lambda: nearest(queries))
    yield against_limit("Matching the points of patches", ours, operations, moved, torch.float32)

    surface = scan(bench)
    pairs = 16 * len(surface.neighbours.within_packed(surface.points[::16], RADIUS)[0])
    moved = 4 * len(surface) * (7 + (BINS + 1) * (2 * BINS + 1))
    ours = seconds(lambda: counted_spin_images(surface), 3)
    yield against_limit("Spin images", ours, SPIN_OPERATIONS * pairs, moved, torch.float32)
