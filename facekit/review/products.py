"""What a job made from its labels, the tables, the exports and the report, brought up to date with a review."""

import shutil
import sys
from dataclasses import fields, replace
from pathlib import Path

from facekit.errors import InputError
from facekit.io.export.write import export
from facekit.io.formats import read_labels
from facekit.io.label_formats.registry import FORMATS
from facekit.io.run_folder import write_tables
from facekit.io.runs.contents import files_in
from facekit.io.runs.listing import Listing
from facekit.io.runs.moving import refuse_obstacles
from facekit.io.runs.result import Result, quoted
from facekit.jobs.reporting import measured_again, reported
from facekit.options.export import ExportOptions


def write_products(result: Result, draft: Path) -> Result:
    """Write them into `draft`. Returns the result with their new figures."""
    settings, earlier = result.summary.get("settings", {}), result.tables
    result = measured_again(result)
    write_tables({name: table for name, table in result.tables.items() if table is not earlier[name]}, draft)
    if exports := result.summary.get("exports"):
        result = replace(result, summary={**result.summary, "exports": exports | _rewrite_exports(result, draft)})
    truth = None
    try:
        truth = read_labels(Path(settings["truth"])) if settings.get("truth") else None
    except InputError as error:
        print(f"The report has no error curves now. {error}", file=sys.stderr)
    return reported(result, draft, truth, settings.get("anonymous", False))


def _rewrite_exports(result: Result, draft: Path) -> dict[str, dict]:
    """An export that someone has changed stays."""
    settings, written = result.summary["settings"], {}
    options = ExportOptions(**{f.name: settings[f.name] for f in fields(ExportOptions) if f.name in settings})
    listing = Listing(result.folder)
    for name in sorted(set(result.summary["exports"]) & set(FORMATS)):
        home = result.folder / name
        try:
            summary = export(result.labels, draft / name, name, options, home=home)
            refuse_obstacles(listing, listing.under([name]), (f"{name}/{file}" for file in files_in(draft / name)), "")
        except InputError as error:
            shutil.rmtree(draft / name, ignore_errors=True)
            cure = f"facekit convert {quoted(result.folder)} --to {name} --out NEW_FOLDER"
            print(f"{home} lacks the latest decisions. {error} For an export that has them: {cure}", file=sys.stderr)
        else:
            written[name] = {key: summary[key] for key in ("counts", "not_held_by_the_format")}
    return written
