"""SLEAP's .slp files, through sleap-io. The labelled frames of videos are saved as photos in the user's cache."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from facekit.errors import InputError
from facekit.io.label_formats.format import Format, Markup, Reading, Writing, by_photo, few, media_name, stem_of
from facekit.io.media.cache import cache_folder
from facekit.io.reading.empty_photos import empty_photo
from facekit.labels import LabelSet, ObjectClass, Scheme, Status

MOST_FRAMES = 20_000


def _library() -> ModuleType:
    try:
        import sleap_io
    except ImportError:
        raise InputError("SLEAP's files need sleap-io. Install facekit with its `sleap` extra.") from None
    return sleap_io


def _read(path: Path, reading: Reading) -> Iterator[Markup]:
    sleap = _library()
    try:
        project = sleap.load_slp(path.resolve(), open_videos=False)
    except (OSError, KeyError) as error:
        empty = not path.stat().st_size
        raise InputError(
            f"{'is empty' if empty else f'is not a whole SLEAP file ({error})'}. Save it again."
        ) from error
    frames = [frame for frame in project.labeled_frames if frame.instances or frame.is_negative]
    if len(frames) > MOST_FRAMES:  # Predictions for whole videos, beside the few frames that people labelled.
        labelled = [frame for frame in frames if frame.user_instances]
        if not 0 < len(labelled) <= MOST_FRAMES:
            raise InputError(f"has {len(frames):,} frames, over the limit of {MOST_FRAMES:,}. Export fewer.")
        reading.ignored["frames with only predictions"] += len(frames) - len(labelled)
        frames = labelled
    classes = {id(skeleton): _class(skeleton, len(project.skeletons)) for skeleton in project.skeletons}
    for kind in classes.values():
        reading.declare(kind)
    by_video = defaultdict(list)
    for frame in frames:
        by_video[id(frame.video)].append(frame)
    for own in by_video.values():
        for frame, (name, found, source) in zip(own, _photos(own, path, reading), strict=True):
            # A person's instance replaces the prediction that it was made from.
            instances = [*frame.user_instances, *frame.unused_predictions] if frame.user_instances else frame.instances
            markups = [_markup(name, instance, classes[id(instance.skeleton)]) for instance in instances]
            for markup in markups or [empty_photo(name)]:
                markup.media, markup.found, markup.extra["_image"] = name, found, source
                markup.extra |= {"video": stem_of(frame.video.filename)} if source else {}
                yield markup


def _class(skeleton: Any, total: int) -> ObjectClass:
    """SLEAP calls a skeleton `Skeleton-0`, which names no class."""
    name = skeleton.name or ""
    mirror = tuple((one, other) for one, other in map(sorted, skeleton.symmetry_names))
    scheme = Scheme(tuple(skeleton.node_names), mirror)
    return ObjectClass("" if total == 1 and name.startswith("Skeleton") else name, scheme, tuple(skeleton.edge_names))


def _markup(name: str, instance: Any, kind: ObjectClass) -> Markup:
    """A point that is not visible keeps whatever position it last had, so it is missing."""
    points = np.where(instance.points["visible"][:, None], instance.points["xy"], np.nan)
    markup = Markup(stem_of(name), points, kind.scheme.names, fields={"object_class": kind.name})
    markup.extra = {"individual": instance.track.name} if instance.track else {}
    if isinstance(instance, _library().PredictedInstance):
        markup.status = np.full(len(points), Status.ESTIMATED)
        markup.point_extra = {"confidence": [s if s == s else None for s in instance.points["score"].tolist()]}
    return markup


def _photos(frames: Sequence[Any], path: Path, reading: Reading) -> list[tuple[str, Path | None, dict[str, Any]]]:
    """For frames of one video: the photo's name, its file if it had to be cut out, and where it was cut from."""
    video = frames[0].video
    if isinstance(video.filename, list):
        return [(str(video.filename[frame.frame_idx]), None, {}) for frame in frames]
    stated = str(video.filename).replace("\\", "/")
    folder = Path(reading.options.media or path.parent)
    places = [path.parent / stated, *(folder / stated.split("/", cut)[-1] for cut in range(1, stated.count("/") + 1))]
    file = next((place.resolve() for place in [*places, folder / stated] if place.is_file()), None)
    embedded = file == path.resolve()
    title = stem_of(str((video.original_video or video).filename))
    names = [f"{title}_{frame.frame_idx:06}.png" for frame in frames]
    if file is None:
        reading.warn(f"the video {stated} was not found, and its labels are kept. Name its folder with --media.")
        found: Sequence[Path | None] = [None] * len(frames)
    else:
        found = _cut_out(file, video.backend_metadata.get("dataset"), frames, names, reading)
    source = {} if embedded else {"video_file": str(file or stated)}
    return [
        (name, photo, source | {"video_frame": frame.frame_idx})
        for name, photo, frame in zip(names, found, frames, strict=True)
    ]


def _cut_out(file: Path, dataset: str | None, frames: Sequence[Any], names: list[str], reading: Reading) -> list[Path]:
    from PIL import Image

    folder = cache_folder("frames", (str(file), dataset, file.stat().st_size, file.stat().st_mtime_ns))
    folder.mkdir(0o700, parents=True, exist_ok=True)
    video, lost = _library().Video.from_filename(str(file), dataset=dataset or None), []
    for index, name in sorted(zip((frame.frame_idx for frame in frames), names, strict=True)):
        if not (folder / name).is_file():
            try:
                pixels = video[index]
            except IndexError, ValueError, OSError:
                lost.append(index)
                continue
            Image.fromarray(pixels.squeeze()).save(draft := folder / f".{os.getpid()}.png", compress_level=1)
            draft.replace(folder / name)
    video.close()
    reading.warn(f"the labelled frames of {file.name} are kept as photos in {folder}.")
    if lost:
        reading.warn(f"{file.name} lacks the frames {few(lost)}.")
    return [folder / name for name in names]


def _write(labels: LabelSet, writing: Writing) -> None:
    """Frames go back onto their videos. Photos of one size make one video, as SLEAP needs."""
    sleap, kind = _library(), labels.object_classes[0]
    pairs = [pair for pair in labels.scheme.mirror if pair[0] != pair[1]]
    skeleton = sleap.Skeleton(list(labels.scheme.names), kind.edges, pairs, name=kind.name or "Skeleton-0")
    tracks = {name: sleap.Track(name) for item in labels.items if (name := str(item.extra.get("individual", "")))}
    groups = defaultdict(list)
    for rows in by_photo(labels):
        item = labels.items[rows[0]]
        groups[item.extra.get("_image", {}).get("video_file") or item.size].append(rows)
    frames = []
    for key, photos in groups.items():
        items = [labels.items[rows[0]] for rows in photos]
        files = key if isinstance(key, str) else [str(item.media or media_name(item)) for item in items]
        video = sleap.Video(files, open_backend=False, backend_metadata=_backend(files, items[0].size))
        for position, (item, rows) in enumerate(zip(items, photos, strict=True)):
            instances = [_instance(labels, row, skeleton, tracks) for row in rows]
            index = item.extra["_image"]["video_frame"] if isinstance(key, str) else position
            frames.append(sleap.LabeledFrame(video, index, instances))
    project = sleap.Labels(frames, skeletons=[skeleton])
    sleap.save_slp(project, str(writing.folder / f"{writing.stem}.slp"), verbose=False)


def _backend(files: str | list[str], size: tuple[int, int] | None) -> dict[str, Any]:
    if isinstance(files, str):
        return {"type": "MediaVideo", "filename": files}
    shape = [len(files), size[1], size[0], 3] if size else None
    return {"type": "ImageVideo", "filename": files[0], "filenames": files, "shape": shape, "grayscale": False}


def _instance(labels: LabelSet, row: int, skeleton: Any, tracks: dict[str, Any]) -> Any:
    """An item with only estimates is a prediction, on which SLEAP does not train until a person accepts it."""
    sleap, track = _library(), tracks.get(str(labels.items[row].extra.get("individual", "")))
    status = labels.status[row]
    known = (status < Status.MISSING) & (status != Status.ESTIMATED)
    if (status == Status.ESTIMATED).any() and not known.any():
        return sleap.PredictedInstance.from_numpy(labels.points[row], skeleton, track=track)
    instance = sleap.Instance.from_numpy(labels.points[row], skeleton, track=track)
    instance.points["complete"] = known
    return instance


FORMAT = Format(
    "sleap",
    (".slp",),
    "",
    _read,
    _write,
    by_photo=True,
    holds=("names",),
    origin="centre",
    flagged=True,
    stored_frame=True,
    check=_library,
)
