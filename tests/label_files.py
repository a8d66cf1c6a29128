"""Small sets, photos and scans for the tests of reading and writing."""

import json

import numpy as np
import trimesh
from PIL import Image

from facekit.io.formats import read_labels
from facekit.labels import Item, LabelSet, Scheme
from facekit.options.reading import ReadOptions

NAMES = ("eye_l", "eye_r", "nose", "mouth_l", "mouth_r")
FACE = np.array([[20.5, 15.25], [44.5, 15.25], [32.5, 26.0], [24.0, 36.75], [41.0, 36.75]])
PAW = np.array([[55.0, 42.0], [72.0, 45.0], [60.0, 56.0]])


def read(path, check=True, **options):
    return read_labels(path, ReadOptions(**options), check)


def photo(path, size=(80, 60), orientation=1, seed=0):
    """A smooth random picture, stored at `size`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = np.random.default_rng(seed).integers(0, 256, (6, 8, 3), dtype=np.uint8)
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(pixels).resize(size, Image.Resampling.BICUBIC).save(
        path, **({"exif": exif} if orientation > 1 else {})
    )
    return path


def faces(folder, count=4, shape=FACE, names=NAMES, **fields):
    """One face on each of `count` photos."""
    rng = np.random.default_rng(0)
    items = [
        Item(str(row + 1), photo(folder / "images" / f"p{row}.jpg", seed=row), (15, 10, 35, 32), (80, 60), **fields)
        for row in range(count)
    ]
    return LabelSet.build(Scheme(names), items, (shape + rng.normal(0, 0.3, (count, *shape.shape))).round(2))


def coco_file(path, images, annotations, names=NAMES):
    categories = [{"id": 1, "name": "face", "keypoints": list(names)}]
    annotations = [{"id": at + 1, "image_id": 1, "category_id": 1} | face for at, face in enumerate(annotations)]
    path.write_text(json.dumps({"images": images, "annotations": annotations, "categories": categories}))
    return path


def zoo(folder, count=4):
    """A COCO file with a cat, a paw and a car with no keypoints on each photo, and a crowd of cats on the first."""
    rng = np.random.default_rng(0)
    categories = [
        {"id": 1, "name": "cat", "keypoints": list(NAMES), "skeleton": [[1, 3], [2, 3]]},
        {"id": 5, "name": "paw", "keypoints": ["toe", "nose", "heel"], "skeleton": [[1, 3]]},
        {"id": 7, "name": "car", "supercategory": "vehicle"},
    ]
    images, objects = [], []
    for at in range(count):
        name = photo(folder / "images" / f"p{at}.jpg", seed=at).name
        images.append({"id": at, "file_name": name, "width": 80, "height": 60})
        for kind, box, shape in ((1, [15, 10, 35, 32], FACE), (5, [52, 40, 24, 18], PAW)):
            points = (shape + rng.normal(0, 0.3, shape.shape)).round(2)
            objects.append({"image_id": at, "category_id": kind, "bbox": box, "keypoints": flat(points)})
        objects.append({"image_id": at, "category_id": 7, "bbox": [2, 45, 30, 12]})
    objects.insert(3, {"image_id": 0, "category_id": 1, "bbox": [0, 0, 80, 60], "iscrowd": 1, "keypoints": [0] * 15})
    annotations = [{"id": at + 1} | one for at, one in enumerate(objects)]
    (folder / "zoo.json").write_text(
        json.dumps({"images": images, "annotations": annotations, "categories": categories})
    )
    return folder / "zoo.json"


def flat(points, flag=2):
    return [value for x, y in np.asarray(points).tolist() for value in (x, y, flag)]


def bone():
    """A lopsided surface away from the origin, and six of its vertices."""
    mesh = trimesh.creation.icosphere(3)
    mesh.vertices = (mesh.vertices * (30, 20, 10) + mesh.vertices[:, :1] ** 2 * 8 + (70, -45, 20)).astype(np.float32)
    return mesh, mesh.vertices[[0, 3, 5, 8, 10, 100]].round(3)


def scan(path, mesh, space=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    data = mesh.export(file_type="ply")
    path.write_bytes(data.replace(b"element", f"comment SPACE={space}\nelement".encode(), 1) if space else data)
    return path


def fcsv(path, points, labels, space="LPS"):
    rows = [
        f"{at},{x},{y},{z},0,0,0,1,1,1,0,{name},,"
        for at, ((x, y, z), name) in enumerate(zip(points, labels, strict=True))
    ]
    path.write_text("\n".join([f"# CoordinateSystem = {space}", *rows]) + "\n")
    return path


def markups(points, labels, kind="Fiducial", undefined=(), **fields):
    """One list of a .mrk.json."""
    states = ["undefined" if name in undefined else "defined" for name in labels]
    rows = zip(labels, np.asarray(points).tolist(), states, strict=True)
    return {
        "type": kind,
        "controlPoints": [{"label": n, "position": p, "positionStatus": s} for n, p, s in rows],
    } | fields


def mrk_json(path, *lists):
    path.write_text(json.dumps({"markups": lists}))
    return path


def table(path, points, scans=("a",)):
    rows = [f"{name},p{at},{x},{y},{z}" for name in scans for at, (x, y, z) in enumerate(np.asarray(points).tolist())]
    path.write_text("\n".join(["scan,landmark,x,y,z", *rows]) + "\n")
    return path
