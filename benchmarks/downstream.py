"""What better labels are worth to the detectors that are trained on them.

python benchmarks/downstream.py --out runs/downstream --dlib-python PYTHON

`correct`: a third of LFPW's training faces are spoilt, and each detector is trained on the spoilt labels, on those
labels after `facekit correct` (which has no other source), and on the true ones.
`parts`: likewise, but on each spoilt face the jaw, brows, nose, eyes and mouth are shifted, each by its own vector.
`merge`: each detector is trained on a few Helen faces with 68 points, and then also on LFPW's faces, which have only
their six corners until `facekit transfer` gives them the rest.
Every detector is tested on AFW and on LFPW's test faces. Finished steps are kept, so a stopped run goes on.
"""

import argparse
import json
import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
from lightning import seed_everything

import facekit
from facekit.downstream.data_module import LandmarkDataModule
from facekit.downstream.detector import SmallDetector
from facekit.experiments.dlib_rival import check_dlib, label_with_dlib
from facekit.io.formats import read_labels
from facekit.io.label_formats.coco import write_coco
from facekit.labels import LabelSet
from facekit.labels.merge import merge
from facekit.labels.scheme_file import corners
from facekit.labels.symmetry import mirror_order
from facekit.locator.runtime import Runtime
from facekit.metrics.errors import face_size, item_errors, point_errors

DATA = Path(os.environ.get("FACEKIT_DATA", Path(__file__).parents[2] / "shared" / "data"))
SLIP = (0.08, 0.25)  # Of face size.
PARTS, PART_DEVIATION = (0, 17, 27, 36, 48, 68), 0.06  # Where each part starts, and its shift as a share of the box.


def spoil(labels: LabelSet, share: float, seed: int) -> LabelSet:
    """Give a share of the faces one fault each, in turn: a slipped point, a slipped part, a shift, swapped sides."""
    rng, points = np.random.default_rng(seed), labels.points.copy()
    parts = [[labels.scheme.index[name] for name in curve.points] for curve in labels.scheme.curves]
    order, sizes = mirror_order(labels), face_size(labels.points)
    for turn, row in enumerate(rng.permutation(len(labels))[: round(share * len(labels))]):
        angle = rng.uniform(0, 2 * np.pi)
        step = rng.uniform(*SLIP) * sizes[row] * np.array([np.cos(angle), np.sin(angle)])
        if turn % 4 == 3:
            points[row] = points[row, order]
        else:
            points[row, [rng.integers(len(order)), parts[rng.integers(len(parts))], slice(None)][turn % 4]] += step
    return replace(labels, points=points.round(2))


def spoil_parts(labels: LabelSet, share: float, seed: int) -> LabelSet:
    rng, points = np.random.default_rng(seed), labels.points.copy()
    for row in rng.permutation(len(labels))[: int(share * len(labels))]:
        for start, end in pairwise(PARTS):
            points[row, start:end] += rng.normal(0, PART_DEVIATION * np.mean(labels.items[row].box[2:]), 2)
    return replace(labels, points=points.round(2))


def first(name: str, count: int | None) -> LabelSet:
    labels = read_labels(DATA / "faces2d" / name)
    return labels.select(np.arange(len(labels))[:count])


def saved(labels: LabelSet, path: Path) -> Path:
    write_coco(labels, path)
    return path


def once(job: Callable[..., object], data: Path, out: Path, args: argparse.Namespace, **more: object) -> LabelSet:
    if not (out / "summary.json").exists():
        job(data, out, seed=args.seed, heatmap=json.loads(args.heatmap), **more)
    return read_labels(out)


def correction_sets(name: str, spoiler: Callable[..., LabelSet], args: argparse.Namespace) -> dict[str, LabelSet]:
    truth = first("lfpw68.json", args.faces)
    spoilt = spoiler(truth, 1 / 3, args.seed)
    corrected = once(facekit.correct, saved(spoilt, args.out / f"{name}.json"), args.out / name, args)
    return {"spoilt": spoilt, "corrected": corrected, "true": truth}


def merged_sets(args: argparse.Namespace) -> dict[str, LabelSet]:
    source, truth = first("helen68.json", args.source_faces), first("lfpw68.json", args.faces)
    target = saved(truth.keep(truth.placed & np.isin(truth.scheme.names, corners("ibug68"))), args.out / "six.json")
    filled = once(facekit.transfer, target, args.out / "transfer", args, source=saved(source, args.out / "source.json"))
    return {"source alone": source, "merged by transfer": merge([source, filled]), "all true": merge([source, truth])}


STUDIES = {
    "correct": partial(correction_sets, "correct", spoil),
    "parts": partial(correction_sets, "parts", spoil_parts),
    "merge": merged_sets,
}


def with_dlib(labels: LabelSet, tests: dict[str, LabelSet], args: argparse.Namespace) -> dict[str, LabelSet]:
    source = saved(labels.select(labels.placed.all(1)), args.out / "dlib.json")
    return label_with_dlib(args.dlib_python, args.dlib_script, [source], tests, Runtime())


def with_torch(labels: LabelSet, tests: dict[str, LabelSet], args: argparse.Namespace) -> dict[str, LabelSet]:
    seed_everything(args.seed, verbose=False)
    data = LandmarkDataModule(labels, args.size, batch_size=16, val_share=0)
    detector, runtime = SmallDetector(list(labels.scheme.names), args.size, args.backbone), Runtime()
    limits = {"max_steps": args.steps, "limit_val_batches": 0}
    runtime.fit(detector, data.train_dataloader(), "detector", runtime.network_precision, **limits)
    return {name: detector.label(faces) for name, faces in tests.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--studies", nargs="+", choices=STUDIES, default=list(STUDIES))
    parser.add_argument("--detectors", nargs="+", choices=["dlib", "torch"], default=["dlib", "torch"])
    parser.add_argument("--dlib-python", default=os.environ.get("FACEKIT_DLIB_PYTHON", "python"))
    parser.add_argument("--dlib-script", type=Path, default=DATA.parent / "tools" / "dlib_baseline.py")
    parser.add_argument("--faces", type=int, help="use only this many of LFPW's training faces")
    parser.add_argument("--source-faces", type=int, default=100)
    parser.add_argument("--test-faces", type=int)
    parser.add_argument("--steps", type=int, default=1000, help="of the torch detector, with 16 faces each")
    parser.add_argument("--size", type=int, default=96)
    parser.add_argument("--backbone", default="timm/resnet18.a1_in1k")
    parser.add_argument("--heatmap", default="{}", help="settings of facekit's own network, as JSON")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if "dlib" in args.detectors:
        check_dlib(args.dlib_python, args.dlib_script)
    args.out.mkdir(parents=True, exist_ok=True)
    settings = {key: str(value) for key, value in vars(args).items() if key not in ("out", "studies", "detectors")}
    record = args.out / "errors.json"
    errors = json.loads(record.read_bytes()) if record.exists() else {"settings": settings}
    if errors["settings"] != settings:
        parser.error(f"{args.out} holds a run with other settings")
    record.write_text(json.dumps(errors, indent=1))

    tests = {name: first(f"{name}.truth.json", args.test_faces) for name in ("lfpw_test", "afw")}
    for study in args.studies:
        sets = STUDIES[study](args)
        print(f"\n| Detector | Test set | {' | '.join(sets)} | Gap closed |\n{'|---' * 6}|")
        for detector in args.detectors:
            for name, labels in sets.items():
                if (key := f"{study}, {detector}: {name}") not in errors:
                    found = {"dlib": with_dlib, "torch": with_torch}[detector](labels, tests, args)
                    errors[key] = {t: float(item_errors(point_errors(found[t], tests[t])).mean()) for t in tests}
                    record.write_text(json.dumps(errors, indent=1))
            for test in tests:
                worst, ours, best = (errors[f"{study}, {detector}: {name}"][test] for name in sets)
                closed = f"{(worst - ours) / (worst - best):.0%}" if worst > best else "no gap"
                print(f"| {detector} | {test} | {worst:.2f} | {ours:.2f} | {best:.2f} | {closed} |", flush=True)


if __name__ == "__main__":
    main()
