"""What a job made from its labels, the exports and the report, brought up to date with a review."""

import shutil
import sys
from dataclasses import fields, replace
from pathlib import Path

from facekit.errors import InputError
from facekit.io.export.write import export
from facekit.io.formats import read_labels
from facekit.io.label_formats.registry import FORMATS
from facekit.io.runs.result import Result
from facekit.options.export import ExportOptions
from facekit.report.page import write_report

DRAFT = ".facekit-products"


def rewrite_products(result: Result) -> Result:
    """Returns the result with the exports' new counts in its summary."""
    draft, settings = result.folder / DRAFT, result.summary.get("settings", {})
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    if exports := result.summary.get("exports"):
        result = replace(result, summary={**result.summary, "exports": exports | _rewrite_exports(result, draft)})
    truth = None
    try:
        truth = read_labels(Path(settings["truth"])) if settings.get("truth") else None
    except InputError as error:
        print(f"The report has no error curves now. {error}", file=sys.stderr)
    write_report(result, draft / "report.html", truth, settings.get("anonymous", False))
    (draft / "report.html").replace(result.folder / "report.html")
    shutil.rmtree(draft)
    return result


def _rewrite_exports(result: Result, draft: Path) -> dict[str, dict]:
    """An export that someone has changed stays."""
    settings, written = result.summary["settings"], {}
    options = ExportOptions(**{f.name: settings[f.name] for f in fields(ExportOptions) if f.name in settings})
    for name in sorted(set(result.summary["exports"]) & set(FORMATS)):
        home = result.folder / name
        try:
            if home.exists() and _changed(home, result.folder):
                raise InputError("Its files were changed after facekit wrote them.")
            summary = export(result.labels, draft / name, name, options, home=home)
        except InputError as error:
            cure = f"facekit convert {result.folder} --to {name} --out NEW_FOLDER"
            print(f"{home} lacks the latest decisions. {error} For an export that has them: {cure}", file=sys.stderr)
            continue
        if home.exists():
            home.replace(draft / f"earlier-{name}")
        (draft / name).replace(home)
        _stamp(result.folder, name).touch()
        written[name] = {key: summary[key] for key in ("counts", "not_held_by_the_format")}
    return written


def _stamp(folder: Path, name: str) -> Path:
    return folder / f".facekit-exported-{name}"


def _changed(home: Path, folder: Path) -> bool:
    """Whether anything in an export is newer than the job's run.json and than the last review's rewrite."""
    last = max(path.stat().st_mtime_ns for path in (folder / "run.json", _stamp(folder, home.name)) if path.exists())
    return any(path.lstat().st_mtime_ns > last for path in (home, *home.rglob("*")))
