"""Ten times the photos: how time and memory grow.

So that the group ends in minutes, the network has a small input and voting gets fewer photos. A cheap network makes
the rest of the work, which alone could grow too fast, count for more. Voting's larger run fills a block of stage 4.
"""

import json
from collections.abc import Iterator

from benchmarks.speed.bench import Bench, Row, facekit
from benchmarks.speed.photo_inputs import error, model, variants


def rows(bench: Bench) -> Iterator[Row]:
    small_network = model(bench, "small", 300, "--heatmap.size=48", "--heatmap.effort=0.2", "--heatmap.tokens=4")
    voting = model(bench, "voting", 1000, "--method=voting")
    cases = (
        ("transfer", "heatmap at 48 px", small_network, "bare.json", 2500),
        ("audit", "heatmap at 48 px", small_network, "faulty.json", 2500),
        ("transfer", "voting", voting, "bare.json", 150),
    )
    for job, method, file, labels, fewer in cases:
        small = None
        for count in (bench.size(fewer, 10), 10 * bench.size(fewer, 10)):
            folder, out = variants(bench, count), bench.scratch / f"{job}-{method}-{count}"
            ours = facekit(job, folder / labels, "--model", file, "--out", out)
            if job == "transfer":
                note = f"Error {error(out, folder / 'truth.json')}"
            else:
                note = f"{len(json.loads((out / 'summary.json').read_text('utf-8'))['flagged']):,} faces flagged"
            if small:
                note += f"; {ours.seconds / small.seconds:.1f} times the time of a tenth"
            small = ours
            yield Row(f"`{job} --model`, {method}, {count:,} photos", ours, note=note)
