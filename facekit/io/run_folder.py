"""The files of a run folder: written from a result, and read back as one."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from facekit.errors import InputError
from facekit.io.export.spreadsheet import read_csv, write_csv
from facekit.io.label_formats.coco import read_coco, write_coco
from facekit.io.label_formats.format import relative
from facekit.io.label_formats.table import read_table, write_table
from facekit.io.media.archives import unpacked_again
from facekit.io.runs.contents import DIGESTS
from facekit.io.runs.decisions import read_log
from facekit.io.runs.journal import require_whole
from facekit.io.runs.long_table import Columns, axes, long_table
from facekit.io.runs.result import Result, Suspects
from facekit.io.runs.reviewed import Reviewed
from facekit.io.runs.rounding import only_rounded
from facekit.io.runs.set_aside import SET_ASIDE, with_set_aside, write_set_aside
from facekit.io.runs.stored_items import readers_notes, seen_from
from facekit.io.runs.unreviewed import UNREVIEWED, without_decisions, write_unreviewed
from facekit.io.runs.work_folder import SUMMARY
from facekit.labels import STATUS_NAMES, LabelSet, ObjectClass, Scheme, Status, Visibility
from facekit.options.reading import ReadOptions

if TYPE_CHECKING:
    from pandas import DataFrame

FORMAT_VERSION = 1
LABELS = {2: "labels.json", 3: "labels.csv"}
NAME_COLUMNS = ["item", "scan", "subject", "landmark", "worst_landmark", "first", "second", "rater", "trial"]


def is_run_folder(path: Path) -> bool:
    """Whether a job wrote this folder."""
    return (path / "run.json").is_file() and (path / "points.csv").is_file()


def result_files(job: str, dimension: int) -> list[str]:
    """The names of the files that a job may write, but for the audit's tables of consistency."""
    judged = [] if job in ("transfer", "label", "register") else ["suspects.csv", "noise.csv"]
    return [
        LABELS[dimension],
        "points.csv",
        "run.json",
        "config.yaml",
        "report.html",
        "model.ckpt",
        UNREVIEWED,
        SET_ASIDE,
        *judged,
    ]


def write_result(result: Result, folder: Path) -> None:
    """Write the labels and tables into `folder`, and summary.json last.

    Paths to media are relative to `result.folder`, where the files will lie in the end.
    """
    write_points(result, folder)
    write_tables(result.tables, folder)
    if (suspects := result.suspects) is not None:
        write_csv(suspects, folder / "suspects.csv")
    write_record(result, folder)
    write_summary(result.counted().summary, folder)


def write_record(result: Result, folder: Path) -> None:
    """Write run.json."""
    labels, home = result.labels, result.folder.resolve()
    items = [[*i.key, i.media and relative(i.media, home), i.stored_frame, readers_notes(i)] for i in labels.items]
    record = {"format_version": FORMAT_VERSION, "dimension": labels.dimension, "scheme": asdict(labels.scheme)}
    record |= {"classes": [asdict(kind) for kind in labels.object_classes]} if labels.classes else {}
    _write_json(record | {"items": items, "tables": [*result.tables]}, folder / "run.json")


def write_for_undoing(base: Result, versions: Sequence[LabelSet], folder: Path) -> None:
    """Keep what decisions have changed or removed in any of the versions that the labels' file may hold."""
    write_unreviewed(base.labels, versions, folder)
    write_set_aside(base, versions, folder)


def write_summary(summary: Mapping[str, Any], folder: Path) -> None:
    """Write summary.json. Its list of files gains those that lie in `folder`."""
    files = sorted({path.name for path in folder.iterdir()} | {SUMMARY, *summary.get("files", [])})
    _write_json({"format_version": FORMAT_VERSION, **summary, "files": files}, folder / SUMMARY, indent=2)


def write_tables(tables: Mapping[str, DataFrame], folder: Path) -> None:
    for name, table in tables.items():
        write_csv(table, folder / f"{name}.csv")


def write_points(result: Result, folder: Path) -> None:
    """Write the labels' file and points.csv: all that changes when a point moves."""
    labels = result.labels
    write = write_coco if labels.dimension == 2 else write_table
    write(seen_from(labels, folder, result.folder), folder / LABELS[labels.dimension])
    columns = {"status": np.array(STATUS_NAMES, dtype=object)[labels.status]}
    columns |= axes("old_", result.old_points) | axes("new_", labels.points) | {"radius90": labels.radius90}
    write_csv(long_table(labels, columns), folder / "points.csv")


def read_run_labels(folder: Path, options: ReadOptions = ReadOptions()) -> LabelSet:  # noqa: B008
    """The labels of a run, with their status, uncertainty, media and scheme, and with every decision applied."""
    labels, old_points, _ = _read(folder, options)
    reviewed = Reviewed(as_the_job_left(Result(folder, labels, old_points, {}), options.media), read_log(folder))
    return reviewed.labels.select(reviewed.remaining())


def read_result(folder: Path) -> Result:
    """Everything that a job wrote, apart from its model and its pages, with every decision applied."""
    result, log = as_the_job_left(read_written(folder)), read_log(folder)
    return Reviewed(result, log).result() if log else result


def as_the_job_left(written: Result, media: str | None = None) -> Result:
    """Take every decision out of what the files hold. Objects that were added stay, with no points."""
    whole = with_set_aside(written, media)
    return replace(whole, labels=without_decisions(whole.labels, written.folder))


def read_written(folder: Path, media: str | None = None) -> Result:
    """The result as its files hold it. After a review was killed, they can be behind the log of decisions."""
    import pandas as pd

    labels, old_points, record = _read(folder, ReadOptions(media=media))
    suspects = None
    if (folder / "suspects.csv").exists():
        column = Columns(read_csv(folder / "suspects.csv"), labels)
        suspects = Suspects(column.numbers("score"), column.text("reason"), column.points("suggested_"))
    tables = {name: read_csv(folder / f"{name}.csv") for name in record["tables"]}
    for table in tables.values():
        for name in table.columns.difference(NAME_COLUMNS):
            numbers = pd.to_numeric(table[name], errors="coerce")
            if not str(name).startswith(("landmark", "rater")) and (numbers.notna() | (table[name] == "")).all():
                table[name] = numbers
    summary = {key: value for key, value in _read_json(folder / SUMMARY).items() if key != DIGESTS}
    return Result(folder, labels, old_points, summary, suspects, tables)


def _read(folder: Path, options: ReadOptions) -> tuple[LabelSet, NDArray[np.float64], dict[str, Any]]:
    require_whole(folder)
    if not (folder / SUMMARY).exists() or not is_run_folder(folder):
        raise InputError(f"{folder} holds no finished run. Run the job that writes it, or name another folder.")
    record = _read_json(folder / "run.json")
    if record["format_version"] > FORMAT_VERSION:
        raise InputError(f"{folder}: a later facekit wrote it (format {record['format_version']}). Upgrade facekit.")
    read = read_coco if record["dimension"] == 2 else read_table
    labels = read(folder / LABELS[record["dimension"]], ReadOptions(media=options.media))
    scheme = Scheme.union([Scheme.from_dict(record["scheme"]), Scheme(labels.scheme.names)])
    stored = {tuple(row[:3]): row for row in record["items"]}
    rows = [stored.get(item.key) for item in labels.items]
    if record["dimension"] == 2 and len(rows) == len(stored) and not all(rows) and not (folder / SET_ASIDE).exists():
        rows = record["items"]  # COCO numbers its annotations, where the input may have named them.
    items = []
    for item, row in zip(labels.items, rows, strict=True):
        if row:
            media = item.media if options.media else row[3] and Path(os.path.normpath(folder.resolve() / row[3]))
            extra = {**item.extra, **(row[5] if len(row) > 5 else {})}
            item = replace(item, id=row[0], rater=row[1], trial=row[2], media=media, stored_frame=row[4], extra=extra)
        items.append(unpacked_again(item))
    labels = replace(labels.in_scheme(scheme), items=tuple(items), origin=folder)
    if record["dimension"] == 3 and "classes" in record:  # A table holds only their names.
        labels = replace(labels, classes=tuple(map(ObjectClass.from_dict, record["classes"])))

    column = Columns(read_csv(folder / "points.csv"), labels)
    names = column.text("status")
    status = np.select([names == name for name in STATUS_NAMES], list(Status), labels.status)
    # A point that someone moved in the labels' file since the run is that person's label.
    untouched = only_rounded(written := column.points("new_"), labels.points)
    # Decisions are matched and undone by exact positions. A given point that did not come in is a click.
    old_points = column.points("old_")
    restored = untouched & ((status != Status.GIVEN) | np.isnan(old_points[..., 0])) & (folder / UNREVIEWED).exists()
    visibility = np.where((status == Status.ABSENT) & ~labels.placed, Visibility.ABSENT, labels.visibility)
    labels = LabelSet.build(
        scheme,
        items,
        np.where(restored[..., None], written, labels.points),
        visibility,
        status=np.where(untouched, status, Status.GIVEN),
        radius90=np.where(untouched, column.numbers("radius90"), np.nan),
        **{name: getattr(labels, name) for name in ("point_extra", "extra", "origin", "format", "classes")},
    )
    return labels, old_points, record


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is damaged ({error}). Run the job again into another folder.") from error


def _write_json(record: dict[str, Any], path: Path, indent: int | None = None) -> None:
    """JSON has no NaN, so a figure that could not be measured is null."""
    plain = json.loads(json.dumps(record, default=lambda value: value.tolist()), parse_constant=lambda _: None)
    path.write_text(json.dumps(plain, indent=indent, ensure_ascii=False) + "\n", "utf-8")
