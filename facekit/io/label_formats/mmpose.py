"""COCO keypoints as mmpose's loaders need them, with the metainfo of the scheme."""

from dataclasses import replace
from itertools import pairwise
from pprint import pformat

from facekit.io.export.carried import nulled
from facekit.io.label_formats import coco
from facekit.io.label_formats.format import Writing, few
from facekit.labels import LabelSet
from facekit.labels.classes import split_classes
from facekit.labels.sigmas import oks_sigmas

PIXELS_PER_SCALE = 200


def _write(labels: LabelSet, writing: Writing) -> None:
    """mmpose stacks the points of all classes, so each class that has any gets the whole set's."""
    wide = tuple(replace(kind, scheme=labels.scheme) if len(kind.scheme) else kind for kind in labels.object_classes)
    record = coco.as_coco(replace(labels, classes=wide, extra={"coco": labels.extra.get("coco", {})}), writing)
    for annotation in record["annotations"]:
        left, top, width, height = annotation["bbox"]
        annotation.setdefault("center", [left + width / 2, top + height / 2])
        annotation.setdefault("scale", max(width, height) / PIXELS_PER_SCALE)
        annotation["keypoints"] = annotation["keypoints"] or [0] * (3 * len(labels.scheme))
    if unknown := [image["file_name"] for image in record["images"] if not image["width"]]:
        writing.warnings.append(f"mmpose will skip the photos whose size is unknown: {few(unknown)}. Give --media.")
    coco.write_json(record, writing.folder / f"{writing.stem}.json")


def _write_metainfo(labels: LabelSet, writing: Writing) -> None:
    from facekit.labels.mean_shape import mean_shape
    from facekit.labels.symmetry import mirror_order

    names, index = labels.scheme.names, labels.scheme.index
    parts = [part.labels for part in split_classes(labels) if len(part.labels.scheme)]
    partners: dict[str, set[str | None]] = {name: set() for name in names}
    for own in parts:
        for name, partner in zip(own.scheme.names, mirror_order(own).tolist(), strict=True):
            partners[name].add(own.scheme.names[partner] if partner >= 0 else None)
    swaps = {name: min(found, key=str) if len(found) == 1 else None for name, found in partners.items()}
    if lone := sum(bool(partners[name]) and swaps[name] is None for name in names):
        writing.warnings.append(
            f"{lone} landmarks have no mirror partner, so train without RandomFlip, "
            "or state the pairs in a scheme file."
        )
    swaps = {name: partner for name, partner in swaps.items() if partner not in (None, name)}
    lines = [(*curve.points, *curve.points[: curve.closed]) for curve in labels.scheme.curves]
    lines += [edge for kind in labels.object_classes for edge in kind.skeleton]
    links = dict.fromkeys(link for line in lines for link in pairwise(line) if set(link) <= set(names))
    info = {
        "dataset_name": labels.scheme.name or "facekit",
        "paper_info": {},
        "keypoint_info": {
            column: {"name": name, "id": column, "color": [255, 128, 0], "type": "", "swap": swaps.get(name, "")}
            for column, name in enumerate(names)
        },
        "skeleton_info": {at: {"link": link, "id": at, "color": [51, 153, 255]} for at, link in enumerate(links)},
        "joint_weights": [1.0] * len(names),
        "sigmas": oks_sigmas([(own, [index[name] for name in own.scheme.names]) for own in parts], len(names)),
    }
    if len(parts) == 1:
        info["mean_shape"] = nulled(mean_shape(labels).round(4))
    writing.text("metainfo.py", [f"dataset_info = {pformat(info, width=120, compact=True, sort_dicts=False)}"])


FORMAT = replace(coco.FORMAT, name="mmpose", recognise=r"(?!)", write=_write, finish=_write_metainfo)
