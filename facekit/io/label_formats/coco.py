"""COCO keypoints. Fields of facekit's own, which other readers pass over, hold what COCO has no place for."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from facekit.errors import InputError
from facekit.io.export.carried import nulled
from facekit.io.export.file_names import distinct
from facekit.io.label_formats.format import (
    FIELDS,
    Format,
    Markup,
    Reading,
    Writing,
    attributes,
    box_of,
    by_photo,
    relative,
)
from facekit.io.reading.assemble import read_files
from facekit.io.reading.empty_photos import KEY, image_records
from facekit.io.reading.text import read_json
from facekit.labels import STATUS_NAMES, LabelSet, ObjectClass, Scheme, Status, Visibility
from facekit.labels.classes import class_title, split_classes
from facekit.labels.found import UNLABELLED
from facekit.options.reading import ReadOptions

VERSION = 1
_KEPT = ("area",)
_DERIVED = ("id", "item", "image_id", "category_id", "iscrowd", "bbox", "bbox_derived", "keypoints", "num_keypoints")
_PER_POINT = ("keypoint_status", "keypoint_radius90", "keypoint_fields")


def read_coco(path: Path, options: ReadOptions) -> LabelSet:
    """Read one COCO file, with its names as they stand."""
    return read_files(FORMAT, [path], Reading(path, options))


def write_coco(labels: LabelSet, path: Path) -> None:
    """Write one COCO file. Ids stay as they are, even those that are text."""
    write_json(as_coco(labels, Writing(Path(path).parent, Path(path).parent.resolve()), numbered=False), Path(path))


def write_json(record: dict[str, Any], path: Path) -> None:
    """Escapes keep the file ASCII, since pycocotools opens it in the system's encoding."""
    path.write_text(json.dumps(record, separators=(",", ":"), default=_plain), "ascii")


def _id(value: object) -> str:
    """An id as text. Tools that keep all numbers as floats write 12 as 12.0."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else str(value)


def _read(path: Path, reading: Reading) -> Iterator[Markup]:
    coco = read_json(path)
    if not isinstance(coco, dict) or not isinstance(coco.get("images"), list):
        raise InputError("is not a COCO keypoint file: it has no list of `images`. Name its format with --format.")
    if float(coco.get("facekit", {}).get("version", VERSION)) > VERSION:
        raise InputError("a later facekit wrote it. Upgrade facekit.")
    images: dict[str, dict[str, Any]] = {}
    for position, image in enumerate(coco["images"], 1):
        with reading.at(path, f"image {position}"):
            if images.setdefault(_id(image["id"]), image)["file_name"] != image["file_name"]:
                raise InputError(f"two photos have the id {image['id']}. Give each its own.")
    classes = _classes(coco)
    for kind in classes.values():
        reading.declare(kind)
    annotations = coco.get("annotations") or [{"id": key, "image_id": key} for key in images]
    markups = []
    for position, record in enumerate(annotations, 1):
        with reading.at(path, f"annotation {record.get('id', position) if isinstance(record, dict) else position}"):
            if (image := images.get(_id(record["image_id"]))) is None:
                raise InputError(f"its image_id {record['image_id']} is not among the `images`.")
            markups.append(_markup({"id": position} | record, image, _class_of(record, classes)))
    # mmpose's face sets flag every point 1, which there means that visibility is unknown.
    flags = {flag for markup in markups for flag in np.asarray(markup.visibility).tolist()} - {0}
    if (flags == {Visibility.HIDDEN} and "facekit" not in coco) or coco.get("facekit", {}).get("all_flags_1"):
        for markup in markups:
            markup.visibility = np.where(markup.visibility == 1, Visibility.VISIBLE, np.asarray(markup.visibility))
        reading.extra["all_flags_1"] = True
    used, root = (
        {_id(record.get("image_id")) for record in annotations},
        Path(reading.options.media or path.parent).resolve(),
    )
    unused = [
        image | {"file_name": os.path.normpath(root / image["file_name"])}
        for k, image in images.items()
        if k not in used
    ]
    own = ("images", "annotations", "categories", "facekit")
    reading.extra["coco"] = reading.extra.get("coco", {}) | {key: coco[key] for key in coco if key not in own}
    reading.extra.setdefault(KEY, []).extend(unused)
    reading.extra[UNLABELLED] = not coco.get("annotations")
    yield from markups


def _classes(coco: dict[str, Any]) -> dict[str, ObjectClass]:
    """The categories by id. Roboflow repeats a name for its supercategory, so those with keypoints choose first."""
    mark, categories = coco.get("facekit", {}), coco.get("categories") or []
    ranked = sorted(categories, key=lambda category: not category.get("keypoints"))
    titles = distinct([str(category.get("name") or category["id"]) for category in ranked])
    title_of = {_id(category["id"]): title for category, title in zip(ranked, titles, strict=True)}
    classes = {}
    for category in categories:
        key, names = _id(category["id"]), tuple(map(str, category.get("keypoints") or ()))
        edges = [[int(end) for end in edge] for edge in category.get("skeleton") or () if len(edge) == 2]
        first = min([1, *(end for edge in edges for end in edge)])  # COCO counts from 1, and some tools from 0.
        skeleton = tuple((names[a - first], names[b - first]) for a, b in edges if max(a, b) - first < len(names))
        stated = mark.get("schemes", {}).get(key) or mark.get("scheme")
        extra = {field: category[field] for field in category if field not in ("name", "keypoints", "skeleton")}
        extra |= {"name": category["name"]} if category.get("name", title_of[key]) != title_of[key] else {}
        name = "" if title_of[key] == mark.get("unnamed") else title_of[key]
        kind = ObjectClass(name, Scheme.from_dict(stated) if stated else Scheme(names), skeleton, extra)
        classes[key] = kind.only(names)
    return classes


def _class_of(record: dict[str, Any], classes: dict[str, ObjectClass]) -> ObjectClass:
    if classes and "category_id" in record:
        if (kind := classes.get(_id(record["category_id"]))) is None:
            raise InputError(f"its category_id {record['category_id']} is not among the `categories`.")
        return kind
    fitting = [kind for kind in classes.values() if len(kind.scheme)] or list(classes.values())
    if len(fitting) > 1 and record.get("keypoints"):
        raise InputError("has no category_id, and there are several `categories`. Give it one.")
    return fitting[0] if len(fitting) == 1 else ObjectClass()


def _markup(record: dict[str, Any], image: dict[str, Any], kind: ObjectClass) -> Markup:
    values, names = np.array(record.get("keypoints") or (), dtype=np.float64).ravel(), kind.scheme.names
    if len(values) % 3 or (names and len(values) not in (0, 3 * len(names))):
        wanted = f"{3 * len(names)} for its category's {len(names)} points" if names else "a multiple of 3"
        raise InputError(f"has {len(values)} values in `keypoints`, not {wanted}. Each point needs x, y and v.")
    rows = values.reshape(-1, 3) if len(values) else np.zeros((len(names), 3))
    flags = np.where(np.isnan(rows[:, 2]), 0, rows[:, 2])
    if (wrong := (flags != 0) & (flags != 1) & (flags != 2)).any():
        raise InputError(f"has the flag {flags[wrong][0]:g}. Use 0 (unlabelled), 1 (hidden) or 2 (visible).")
    size = int(float(image.get("width") or 0)), int(float(image.get("height") or 0))
    markup = Markup(
        _id(record.get("item", record["id"])),
        np.where(flags[:, None] > 0, rows[:, :2], np.nan),
        names or None,
        flags.astype(np.int8),
        media=str(image["file_name"]),
        size=size if min(size) > 0 else None,
        stored_frame=image.get("frame") == "stored",
        fields={name: str(value) for name in FIELDS if (value := record.get(name, image.get(name))) not in (None, "")},
        extra={key: value for key, value in record.items() if key not in (*_KEPT, *_DERIVED, *_PER_POINT, *FIELDS)},
        point_extra=record.get("keypoint_fields", {}),
        crowd=bool(int(record.get("iscrowd") or 0)),
    )
    markup.fields["object_class"] = kind.name
    markup.extra["_coco"] = {key: record[key] for key in _KEPT if key in record}
    markup.extra["_image"] = {key: image[key] for key in image if key not in ("file_name", "width", "height", "frame")}
    if (box := record.get("bbox")) and not record.get("bbox_derived"):
        if len(box) != 4 or not np.isfinite(np.array(box, dtype=np.float64)).all():
            raise InputError(
                f"its box, `bbox`, is {str(box)[:60]}. It needs four finite numbers: left, top, width and height."
            )
        markup.box = tuple(map(float, box)) if min(map(float, box[2:])) > 0 else None  # type: ignore[assignment]
    lists = [record[key] for key in _PER_POINT[:2] if key in record]
    if any(len(one) != len(rows) for one in [*lists, *markup.point_extra.values()]):
        raise InputError(f"{', '.join(_PER_POINT)} need one value for each point.")
    if "keypoint_status" in record:
        status = np.array([STATUS_NAMES.index(name) for name in record["keypoint_status"]], dtype=np.int8)
        markup.status = np.where(status < Status.MISSING, status, Status.GIVEN)
        markup.visibility = np.where((status == Status.ABSENT) & (flags == 0), Visibility.ABSENT, flags)
    if "keypoint_radius90" in record:
        markup.radius90 = np.array(record["keypoint_radius90"], dtype=np.float64)
    return markup


def as_coco(labels: LabelSet, writing: Writing, numbered: bool = True) -> dict[str, Any]:
    """The content of a COCO file.

    Args:
        numbered: Number the annotations unless every id is a whole number, as COCO's evaluation needs.
            Repeated ids are always numbered. The field `item` then holds the id.
    """
    ids = [int(item.id) if _is_whole(item.id) else item.id for item in labels.items]
    own_zero = 0 in ids and "_coco" not in labels.items[ids.index(0)].extra  # COCOeval takes 0 for "no match".
    keep = len(set(ids)) == len(ids) and not (numbered and (own_zero or any(isinstance(key, str) for key in ids)))
    images, image_of = _images(labels, writing)
    categories = _categories(labels.object_classes)
    category_of = {kind.name: category["id"] for kind, category in zip(labels.object_classes, categories, strict=True)}
    parts = split_classes(labels, crowds=True)
    keypoints = {row: _keypoints(part.labels, at) for part in parts for at, row in enumerate(part.rows.tolist())}
    annotations = []
    for row, item in enumerate(labels.items):
        box, own = box_of(item, labels.points[row]), item.extra.get("_coco", {})
        record = {"id": ids[row]} if keep else {"id": row + 1, "item": item.id}
        record |= {"image_id": image_of[row], "bbox": box, "area": box[2] * box[3], **own}
        record |= {} if item.box else {"bbox_derived": True}
        record |= {"category_id": category_of[item.object_class], "iscrowd": int(item.crowd), **keypoints[row]}
        record |= {name: getattr(item, name) for name in FIELDS if getattr(item, name) and name != "object_class"}
        annotations.append(
            record | {f"{key}_" if key in record else key: value for key, value in attributes(item).items()}
        )
    mark: dict[str, Any] = {"version": VERSION} | ({"all_flags_1": True} if labels.extra.get("all_flags_1") else {})
    for kind, category in zip(labels.object_classes, categories, strict=True):
        mark |= {} if kind.name else {"unnamed": category["name"]}
        if kind.scheme != Scheme(kind.scheme.names):
            mark.setdefault("schemes", {})[category["id"]] = asdict(kind.scheme)
    head = {"info": {}, **labels.extra.get("coco", {}), "facekit": mark}
    return head | {"images": images, "annotations": annotations, "categories": categories}


def _is_whole(text: str) -> bool:
    return text.isdecimal() and len(text) < 19 and str(int(text)) == text


def _keypoints(labels: LabelSet, row: int) -> dict[str, Any]:
    status, radii = labels.status[row], labels.radius90[row]
    placed = status < Status.MISSING
    values = np.zeros((len(placed), 3), dtype=object)
    values[placed, :2] = labels.points[row, placed]
    values[placed, 2] = 1 if labels.extra.get("all_flags_1") else labels.visibility[row, placed].astype(int)
    fields: dict[str, Any] = {"keypoints": values.ravel().tolist(), "num_keypoints": int(placed.sum())}
    if ((status != Status.GIVEN) & (status != (Status.ABSENT if labels.items[row].crowd else Status.MISSING))).any():
        fields["keypoint_status"] = [STATUS_NAMES[code] for code in status.tolist()]
    if np.isfinite(radii).any():
        fields["keypoint_radius90"] = nulled(radii)
    if labels.point_extra:
        fields["keypoint_fields"] = {name: cells[row].tolist() for name, cells in labels.point_extra.items()}
    return fields


def _images(labels: LabelSet, writing: Writing) -> tuple[list[dict[str, Any]], dict[int, Any]]:
    """The records of the photos, and each row's image id. The input's ids stay unless they collide."""
    images, photos = [], by_photo(labels)
    for item in (labels.items[rows[0]] for rows in photos):
        width, height = item.size or (0, 0)
        image = {"id": None, "file_name": writing.link(item), "width": width, "height": height}
        images.append(image | item.extra.get("_image", {}) | ({"frame": "stored"} if item.stored_frame else {}))
    for image in image_records(labels):
        path = Path(str(image["file_name"]))
        images.append(image | {"file_name": relative(path, writing.home) if path.is_absolute() else path.as_posix()})
    if len({image["id"] for image in images} - {None}) < len(images):
        images = [image | {"id": number} for number, image in enumerate(images, 1)]
    return images, {row: image["id"] for image, rows in zip(images, photos, strict=False) for row in rows}


def _categories(classes: Sequence[ObjectClass]) -> list[dict[str, Any]]:
    """The input's ids stay unless they collide."""
    keep = len({kind.extra.get("id") for kind in classes} - {None}) == len(classes)
    categories = []
    for number, kind in enumerate(classes, 1):
        category = {"id": number, "name": class_title(kind), **kind.extra} | ({} if keep else {"id": number})
        skeleton = [[one + 1, other + 1] for one, other in kind.edges]
        categories.append(category | {"keypoints": kind.scheme.names, "skeleton": skeleton})
    return categories


def _write(labels: LabelSet, writing: Writing) -> None:
    write_json(as_coco(labels, writing), writing.folder / f"{writing.stem}.json")


FORMAT = Format(
    "coco",
    (".json",),
    r'"(images|annotations|categories|licenses|info)"\s*:',
    _read,
    _write,
    holds=("ids", "names", "hidden", "absent", "boxes", "attributes", "status", "classes", "bare", "crowds"),
    flagged=True,
)
