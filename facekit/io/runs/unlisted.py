"""Releases 0.1.0 and 0.2.0 listed only a result's top entries, with no digests. Tell their files by other signs."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from facekit.errors import InputError
from facekit.io.label_formats.registry import FORMATS
from facekit.io.run_folder import LABELS, is_run_folder, read_written
from facekit.io.runs.contents import files_in, read_summary
from facekit.io.runs.journal import JOURNAL_OF_0_2_0, Journal
from facekit.io.runs.unreviewed import UNREVIEWED
from facekit.io.runs.work_folder import SUMMARY
from facekit.labels import Status

REWRITTEN_BY_A_REVIEW = (*LABELS.values(), "points.csv", "report.html", UNREVIEWED, SUMMARY)


def presumed_files(folder: Path, summary: Mapping[str, Any] | None, journal: Journal | None) -> dict[str, bool]:
    """For each file that such a release wrote, whether it seems unedited: it is no newer than the one written last."""
    if summary is None and journal is None:
        return {}
    names = set(map(str, summary["files"] if summary else journal and journal.incomplete))  # type: ignore[arg-type]
    last = _time(folder / (SUMMARY if summary else JOURNAL_OF_0_2_0))
    end_of_job = min(last, _time(folder / "run.json")) if is_run_folder(folder) else last
    found = {}
    for path in (path for path in folder.iterdir() if path.name in names and not path.is_symlink()):
        if path.is_file():
            found[path.name] = _time(path) <= (last if path.name in REWRITTEN_BY_A_REVIEW else end_of_job)
        elif summary is None:
            found |= {name: True for name in _files(folder, path) if _time(folder / name) <= last}
        elif "carried" in summary:
            found |= {name: _time(folder / name) <= last for name in _exported(folder, path, summary["carried"])}
        elif inner := read_summary(path):
            found |= {f"{path.name}/{name}": same for name, same in presumed_files(path, inner, None).items()}
    if summary and is_run_folder(folder) and _moved_by_hand(folder):
        found |= {name: False for name in LABELS.values() if name in found}
    return found


def _exported(folder: Path, inner: Path, carried: Mapping[str, Any]) -> Iterator[str]:
    """The files in a folder of an export that are its items' media, or their labels."""
    media = {entry.get("media") for entry in carried["items"]}
    handles = {entry.get("handle") for entry in carried["items"]}
    suffixes = (*FORMATS[carried["format"]].suffixes, ".txt") if carried["format"] in FORMATS else ()
    for name in _files(folder, inner):
        path = Path(name)
        if name in media or (path.suffix in suffixes and path.stem.removesuffix(".mrk") in handles):
            yield name


def _files(folder: Path, inner: Path) -> list[str]:
    return [f"{inner.name}/{name}" for name in files_in(inner) if (inner / name).is_file()]


def _moved_by_hand(folder: Path) -> bool:
    """A review or a copy renews the time of the labels' file. A given point that is not the input's still tells."""
    try:
        result = read_written(folder)
    except InputError, OSError:
        return False
    return bool((result.labels.points != result.old_points)[result.labels.status == Status.GIVEN].any())


def _time(path: Path) -> int:
    return path.stat().st_mtime_ns
