"""COCO keypoints as mmpose's loaders need them, with the metainfo of the scheme."""

from dataclasses import replace
from itertools import pairwise
from pprint import pformat

from facekit.io.export.carried import nulled
from facekit.io.label_formats import coco
from facekit.io.label_formats.format import Writing
from facekit.labels import LabelSet
from facekit.labels.sigmas import oks_sigmas

PIXELS_PER_SCALE = 200


def _write(labels: LabelSet, writing: Writing) -> None:
    record = coco.as_coco(replace(labels, extra={"coco": labels.extra.get("coco", {})}), writing)
    for face in record["annotations"]:
        left, top, width, height = face["bbox"]
        face.setdefault("center", [left + width / 2, top + height / 2])
        face.setdefault("scale", max(width, height) / PIXELS_PER_SCALE)
    coco.write_json(record, writing.folder / f"{writing.stem}.json")


def _write_metainfo(labels: LabelSet, writing: Writing) -> None:
    from facekit.labels.mean_shape import mean_shape
    from facekit.labels.symmetry import mirror_order

    names, order, mean = labels.scheme.names, mirror_order(labels).tolist(), mean_shape(labels)
    if -1 in order:
        writing.warnings.append(
            f"{order.count(-1)} landmarks have no mirror partner, so train without RandomFlip, "
            "or state the pairs in a scheme file."
        )
    swaps = ["" if partner in (-1, column) else names[partner] for column, partner in enumerate(order)]
    lines = [(*curve.points, *curve.points[: curve.closed]) for curve in labels.scheme.curves]
    links = [link for line in lines for link in pairwise(line) if set(link) <= set(names)]
    info = {
        "dataset_name": labels.scheme.name or "facekit",
        "paper_info": {},
        "keypoint_info": {
            column: {"name": name, "id": column, "color": [255, 128, 0], "type": "", "swap": swaps[column]}
            for column, name in enumerate(names)
        },
        "skeleton_info": {at: {"link": link, "id": at, "color": [51, 153, 255]} for at, link in enumerate(links)},
        "joint_weights": [1.0] * len(names),
        "sigmas": oks_sigmas(labels, mean).round(4).tolist(),
        "mean_shape": nulled(mean.round(4)),
    }
    writing.text("metainfo.py", [f"dataset_info = {pformat(info, width=120, compact=True, sort_dicts=False)}"])


FORMAT = replace(coco.FORMAT, name="mmpose", recognise=r"(?!)", write=_write, finish=_write_metainfo)
