"""report.html: one file that opens offline and runs no script."""

from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from facekit.io.runs.result import Result
from facekit.labels import LabelSet
from facekit.report.anonymous import anonymised
from facekit.report.gallery import SIDE, cards
from facekit.report.prose import flattened, methods, verdict
from facekit.report.sections import accuracy, sections

MOST_NOTES = 50


def write_report(result: Result, path: Path, truth: LabelSet | None = None, anonymous: bool = False) -> None:
    """Write the report. Its size does not grow with the number of items.

    Args:
        truth: Labels known to be right, for the error curves.
        anonymous: Leave out photos, surfaces, shapes, paths and the names of items, subjects and raters.
    """
    shown = anonymised(result) if anonymous else result
    summary, found = shown.summary, verdict(shown)
    name = result.folder.resolve().name
    conflicts = summary.get("review", {}).get("conflicts", [])
    notes = {
        "Warnings": summary.get("warnings", []),
        "Flagged items": [f"{flag['item']}: {flag['reason']}" for flag in summary.get("flagged", [])],
        "Decisions that were not applied": [f"{c['item']}, {c['landmark']}: {c['cause']}" for c in conflicts],
        "Skipped items": [f"{skip['item']}: {skip['reason']}" for skip in summary.get("skipped", [])],
    }
    records = {"Settings": "settings", "Figures of the method": "statistics", "Seconds spent": "timings"}
    environment = Environment(
        loader=PackageLoader("facekit.report", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("page.html").render(
        job=summary.get("job", "run"),
        name="" if anonymous or name == summary.get("job") else name,
        anonymous=anonymous,
        verdict=found,
        cards=cards(shown, draw=not anonymous),
        side=SIDE,
        sections=([] if truth is None else [accuracy(result, truth)]) + sections(shown),
        notes={title: lines for title, lines in notes.items() if lines},
        most_notes=MOST_NOTES,
        records={title: dict(flattened(summary[key])) for title, key in records.items() if summary.get(key)},
        methods=methods(shown, found),
    )
    path.write_text(page, "utf-8", errors="replace")
