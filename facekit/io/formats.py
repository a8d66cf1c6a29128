"""Recognise a file or folder of labels, and read it."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from facekit.errors import InputError
from facekit.io.export.carried import find_carried
from facekit.io.label_formats import slicer_scene
from facekit.io.label_formats.format import Format, Reading, few
from facekit.io.label_formats.morphometrics import NAMES
from facekit.io.label_formats.registry import FORMATS, SUFFIXES, format_named, recognise
from facekit.io.media.archives import is_archive, top_folder, unpack, unpacked_again, with_archive
from facekit.io.reading.assemble import read_files
from facekit.io.reading.bare import read_bare, with_whole_photos
from facekit.io.reading.covariates import with_covariates
from facekit.io.reading.pairing import media_stem, walk
from facekit.io.reading.placement import check_placement
from facekit.io.reading.text import codec
from facekit.io.reading.tps_frame import out_of_tps_frame
from facekit.io.run_folder import LABELS, is_run_folder, read_run_labels
from facekit.labels import LabelSet, Scheme
from facekit.labels.classes import by_class, with_absent
from facekit.labels.name_conflicts import out_of_order
from facekit.labels.naming import with_map, with_scheme
from facekit.labels.splits import split_of_path
from facekit.options.reading import ReadOptions

_COMPANION = re.compile(
    rf"(?i)(readme|licen[cs]e|notes)\.\w+|summary\.json|(sliders|geomorph_(pairs|surfaces|specimens))\.csv|.*{re.escape(NAMES)}"
)
_BY_SUFFIX = {".json": "coco", ".csv": "csv", ".tsv": "csv", ".tps": "tps", ".xml": "dlib"}


def read_labels(path: Path | str, options: ReadOptions = ReadOptions(), check: bool = True) -> LabelSet:  # noqa: B008
    """Read a label file, a folder of them, a run folder, or photos or scans with no labels; any of them zipped.

    Args:
        check: Open the scans, and refuse labels that lie on them only in another frame or in other units.
    """
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path}: no such file or folder.")
    codec(options.encoding)
    archives: dict[Path, Path] = {}
    inside = _unzipped(path, archives)
    media = options.media and str(_unzipped(Path(options.media), archives))
    try:
        labels = _read(inside, replace(options, media=media), archives, check)
    except InputError as error:
        message = str(error)
        for folder, archive in archives.items():
            message = message.replace(str(folder), str(archive))
        raise InputError(message) from error
    items = tuple(with_archive(unpacked_again(item), archives) for item in labels.items)
    return with_covariates(replace(labels, items=items, origin=labels.origin if inside == path else path), options)


def _unzipped(path: Path, archives: dict[Path, Path]) -> Path:
    """What a .zip holds: a folder, or a Slicer scene if it is one. Any other path stays as it is."""
    if not is_archive(path) or path.suffix.lower() != ".zip":
        return path
    archives[folder := unpack(path)] = path
    scenes = list(top_folder(folder).glob("[!.]*.mrml"))
    return scenes[0] if len(scenes) == 1 else top_folder(folder)


def _read(path: Path, options: ReadOptions, archives: dict[Path, Path], check: bool) -> LabelSet:
    run = path.parent if path.is_file() and path.name in LABELS.values() else path
    reading = Reading(path, options, None if is_run_folder(run) else find_carried(path), archives=archives)
    labels = out_of_tps_frame(read_run_labels(run, options) if is_run_folder(run) else _read_new(reading))
    if reading.carried:
        scheme = Scheme.from_dict(reading.carried["scheme"])
        labels = with_absent(labels.in_scheme(Scheme.union([scheme, Scheme(labels.scheme.names)])))
    if options.boxes == "photo":
        labels = with_whole_photos(labels)
    own = bool(reading.carried) or is_run_folder(run)
    labels = by_class(labels, lambda part: _named(part, options, guess=not own))
    reading.warnings = list(labels.warnings)
    if (ordered := set(labels.extra.get("_by_order", ()))) and (
        odd := [n for n in out_of_order(labels) if n in ordered]
    ):
        reading.warn(f"the points of {few(odd)} have no names, and do not seem to be in the order of the others.")
    if check and labels.dimension == 3 and not is_run_folder(run):
        check_placement(labels, reading)
    return replace(labels, warnings=tuple(reading.warnings))


def _named(labels: LabelSet, options: ReadOptions, guess: bool) -> LabelSet:
    labels = with_scheme(labels, options.scheme, options.trust_names, guess)
    return with_map(labels, options.rename, options.scheme, options.trust_names) if options.rename else labels


def _read_new(reading: Reading) -> LabelSet:
    path = reading.path
    files = list(walk(path)) if path.is_dir() else [path]
    if path.is_dir() and (table := reading.options.covariates):
        files = [file for file in files if file.name != Path(table).name or file.resolve() != Path(table).resolve()]
    media = {dimension: [f for f in files if media_stem(f.name, dimension) != f.name] for dimension in (3, 2)}
    if path.is_dir():
        form, files = _in_folder(files, reading)
    else:
        form = None if any(media.values()) else _of_file(path, reading)
    if form is None:
        if not any(media.values()):
            raise InputError(f"{path} holds no label files, photos or scans of a known kind.")
        # Photos beside scans are their textures.
        return read_bare(media[3] or media[2], 3 if media[3] else 2, reading)
    labels = read_files(form, files, reading)
    return replace(labels, format=labels.extra.get("table", labels.format))


def _named_format(reading: Reading) -> Format | None:
    if reading.carried:
        return FORMATS[reading.carried["format"]]
    return format_named(reading.options.format, "--format") if reading.options.format else None


def _of_file(path: Path, reading: Reading) -> Format:
    named, suffix = _named_format(reading), path.suffix.lower()
    if named and (suffix in named.suffixes or suffix not in SUFFIXES):
        return named
    if not path.stat().st_size:
        raise InputError(f"{path}: is empty. Save it again.")
    if suffix in slicer_scene.SUFFIXES:
        return FORMATS["slicer"]
    form = recognise(path, reading.options.encoding) or recognise(path, reading.options.encoding, any_suffix=True)
    if form := form or named or FORMATS.get(_BY_SUFFIX.get(suffix, "")):
        return form
    hint = "Save the sheet as CSV" if suffix in (".xlsx", ".xls", ".ods") else "Name its format with --format"
    raise InputError(f"{path}: is in no format that facekit recognises ({', '.join(sorted(FORMATS))}). {hint}.")


def _in_folder(files: Sequence[Path], reading: Reading) -> tuple[Format | None, list[Path]]:
    """The one format of a folder's label files, and those files."""
    named = _named_format(reading)
    for kind in (kind for kind in FORMATS.values() if kind.project and named in (None, kind)):
        if (index := reading.path / kind.project).is_file() and recognise(index, reading.options.encoding) is kind:
            return kind, [index]
    candidates = [file for file in files if file.suffix.lower() in SUFFIXES and not _COMPANION.fullmatch(file.name)]
    scenes = [file for file in candidates if file.suffix.lower() in slicer_scene.SUFFIXES]
    candidates = [file for file in candidates if file.suffix.lower() not in slicer_scene.SUFFIXES]
    if reading.carried and named:
        return named, [file for file in candidates if file.suffix.lower() in named.suffixes]
    found: dict[str, list[Path]] = defaultdict(list)
    for file in sorted(candidates, key=lambda file: file.suffix.lower() not in FORMATS["yolo"].suffixes):
        if "yolo" in found and file.suffix == ".txt":
            continue
        with reading.at(file):
            form = recognise(file, reading.options.encoding)
            found[form.name if form else ""].append(file)
    unknown = found.pop("", [])
    if "slicer" in found:
        found["slicer"] += found.pop("fcsv", [])
    # A scene beside label files is mostly a backup. In a folder for each scene, the files have the same names.
    loose = [file.name for group in found.values() for file in group]
    if scenes and (
        not loose or (len(scenes) > 1 and len(set(loose)) < len(loose) and found.keys() <= {"slicer", "fcsv"})
    ):
        return FORMATS["slicer"], scenes
    if scenes:
        reading.warn(
            f"read the label files, and passed over {few(file.name for file in scenes)}. Name a scene to read it."
        )
    if named and (fitting := [file for file in candidates if file.suffix.lower() in named.suffixes]):
        return named, found.get(named.name) or fitting
    if len(found) > 1:
        kinds = ", ".join(f"{name} ({few((file.name for file in group), 2)})" for name, group in found.items())
        raise InputError(f"{reading.path} holds labels in several formats: {kinds}. Name one file, or give --format.")
    form = FORMATS[next(iter(found))] if found else None
    chosen = found[form.name] if form else []
    # A file that is like the labels, or named after a photo or scan, is most likely a broken label file.
    suffixes = {file.suffix.lower() for file in chosen}
    stems = {media_stem(f.name, size) for f in files for size in (2, 3) if media_stem(f.name, size) != f.name}
    if form is None and (suspect := [file for file in unknown if file.stem in stems or file.suffix.lower() == ".json"]):
        if suspect[0].suffix == ".txt":
            raise InputError(f"{suspect[0]}: its format is not recognised. Give --format, or for YOLO add a data.yaml.")
        form, chosen = _of_file(suspect[0], reading), suspect
    elif form and form.name != "yolo" and (form.unit != "set" or len(chosen) > 1):
        chosen = sorted(chosen + [file for file in unknown if file.suffix.lower() in suffixes])
    taken = set(chosen)
    if passed := [file.name for file in unknown if file not in taken]:
        reading.warn(f"passed over {few(passed)}, in which no labels were recognised.")
    side_by_side = len(chosen) > 1 and len({file.parent for file in chosen}) == 1
    if form and form.name == "coco" and side_by_side and not all(split_of_path(Path(file.name)) for file in chosen):
        raise InputError(f"{reading.path} holds several COCO files: {few(f.name for f in chosen)}. Name one.")
    return form, chosen
