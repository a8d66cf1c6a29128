"""report.html: one file that opens offline and runs no script."""

import html
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from facekit.io.runs.result import Result
from facekit.labels import LabelSet
from facekit.report.anonymous import anonymised
from facekit.report.close_up import INSET, SIDE
from facekit.report.consistency import comparison, raters, replicates, shared_landmarks
from facekit.report.doubt import review_order
from facekit.report.gallery import cards
from facekit.report.methods import flattened, methods
from facekit.report.origins import origins
from facekit.report.overview import overview
from facekit.report.sections import accuracy, noise, suspects, uncertainty
from facekit.report.statistics import MeasuredClass, denoising, effect, measured_classes, shape_statistics
from facekit.report.surfaces import surface_sections
from facekit.report.tables import Section

MOST_NOTES = 50


def write_report(
    result: Result,
    path: Path,
    truth: LabelSet | None = None,
    anonymous: bool = False,
    classes: Sequence[MeasuredClass] = (),
) -> None:
    """Write the report. Its size does not grow with the number of items.

    Args:
        truth: Labels known to be right, for the error curves.
        anonymous: Leave out photos, surfaces, shapes, paths and the names of items, subjects and raters.
        classes: The result's `measured_classes`, if the caller has them.
    """
    shown = anonymised(result) if anonymous else result
    summary, order = shown.summary, review_order(shown)
    of_classes, effects = _of_each_class(classes or measured_classes(result), anonymous)
    candidates = [
        None if truth is None else accuracy(result, truth),
        *surface_sections(shown, None if anonymous else path.parent),
        suspects(shown, order),
        *of_classes,
        *(make(shown) for make in (uncertainty, shared_landmarks, replicates, raters, comparison)),
    ]
    sections = [section for section in candidates if section]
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
        overview=overview(shown),
        findings=" ".join(section.finding for section in sections if section.finding),
        effect=" ".join(effects),
        cards=cards(shown, order, draw=not anonymous),
        prose=_with_options_as_code,
        side=SIDE,
        inset=INSET,
        sections=sections,
        notes={title: lines for title, lines in notes.items() if lines},
        most_notes=MOST_NOTES,
        records={title: dict(flattened(summary[key])) for title, key in records.items() if summary.get(key)},
        methods=methods(shown),
    )
    path.write_text(page, "utf-8", errors="replace")


def _of_each_class(classes: Sequence[MeasuredClass], anonymous: bool) -> tuple[list[Section], list[str]]:
    """The sections on noise and shape, which name no item, and each class's `effect`."""
    sections, effects = [], []
    for suffix, own, change in classes:
        effects.append(effect(change, suffix))
        made = [shape_statistics(own, change, anonymous), origins(own.labels), noise(own), denoising(own, change)]
        for section in filter(None, made):
            finding = section.finding and f"{section.finding.removesuffix('.')}{suffix}."
            sections.append(replace(section, title=section.title + suffix, finding=finding))
    return sections, effects


def _with_options_as_code(text: str) -> str:
    """The text as HTML. A line would otherwise break between an option's dashes."""
    return re.sub(r"(?<!\S)--[a-z]+( [A-Z]+\b)?", r"<code>\g<0></code>", html.escape(text, quote=False))
