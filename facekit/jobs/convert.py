"""Write labels in another format, alone or merged with other sets."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from facekit.io.export.write import export
from facekit.io.formats import read_labels
from facekit.io.label_formats.registry import format_named
from facekit.io.reading.covariates import with_covariates
from facekit.io.reading.pairing import FOLDERS
from facekit.io.reading.placement import check_frames
from facekit.io.runs.output import Output
from facekit.jobs.exports import files_of
from facekit.labels import LabelSet
from facekit.labels.matching import match_landmarks
from facekit.labels.merge import merge
from facekit.labels.name_conflicts import check_names
from facekit.labels.splits import splits_of_paths
from facekit.options.convert import ConvertOptions
from facekit.report.wording import counted


@dataclass(frozen=True)
class Conversion:
    """What `convert` read, and the summary of what it wrote."""

    folder: Path
    labels: LabelSet
    summary: Mapping[str, Any]

    def describe(self) -> str:
        counts, form = self.summary["counts"], self.summary["format"]
        size = f"{counted(counts['items'], 'item')} with {counted(counts['landmarks'], 'landmark')}"
        lines = [f"Wrote {size} as {form} to {self.folder}."]
        if {status for status, total in counts["points"].items() if total} - {"given"}:
            lines.append(f"Points: {', '.join(f'{n:,} {status}' for status, n in counts['points'].items() if n)}.")
        changes = {
            what: total for what, total in counts.items() if what not in ("items", "landmarks", "points", "splits")
        }
        lines += [f"{what.replace('_', ' ').capitalize()}: {total}" for what, total in changes.items()]
        if unheld := self.summary["not_held_by_the_format"]:
            listed = ", ".join(f"{what} ({total})" for what, total in unheld.items())
            lines.append(f"Kept in summary.json, since {form} has no place for them: {listed}.")
        return "\n".join(lines + [f"Warning: {warning}" for warning in self.summary["warnings"]])


def _in_split(labels: LabelSet, split: str) -> LabelSet:
    """`train.xml --merge test.xml` keeps the two apart."""
    if not split:
        return labels
    return replace(labels, items=tuple(replace(item, split=item.split or split) for item in labels.items))


def run(options: ConvertOptions) -> Conversion:
    form = format_named(options.to or "nothing", "--to")
    out, paths = Path(options.out), [Path(path) for path in (options.data, *options.merge)]
    with Output(out, options.overwrite, inputs=paths) as output:
        sets = [read_labels(path, replace(options, covariates=None), check=False) for path in paths]
        for one in sets if form.name in ("slicer", "fcsv") else ():  # Their files claim the frame of the scan.
            check_frames(one, far=False)
        sets = match_landmarks(sets, options.match, merging=True)
        if not options.trust_names:
            check_names(sets)
        splits = splits_of_paths([Path(path.resolve().name) for path in paths], options.splits_by_name)
        labels = merge([_in_split(one, split) for one, split in zip(sets, splits, strict=True)])
        labels = with_covariates(labels, options)
        if options.merge:
            from facekit.jobs.shared_landmarks import compare_shared_landmarks  # A plain conversion needs no SciPy.

            shared = compare_shared_landmarks(sets)
            labels = replace(labels, warnings=(*labels.warnings, *shared.warnings))
        copies = [FOLDERS[labels.dimension][0]] if options.copy_media or form.bundled else []
        output.reserve(copies, files_of(sets))
        with output.publishing() as draft:
            summary = export(labels, draft, form.name, options, home=out)
            output.reserve(summary["files"])
    return Conversion(out, labels, summary)
