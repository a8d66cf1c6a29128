"""A job's labels in the input's own format and in that of `--to`, each in a folder of the run."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from facekit.errors import InputError
from facekit.io.export.near_duplicates import across_splits, warning_about
from facekit.io.export.write import check_export, export
from facekit.io.label_formats.registry import FORMATS
from facekit.io.runs.result import Result
from facekit.labels import LabelSet
from facekit.options.export import ExportOptions

NATIVE = {2: "coco", 3: "csv"}


class Exports:
    """Making it checks what was asked for, so that a mistake stops the job before its long work."""

    def __init__(self, data: LabelSet, options: object) -> None:
        self.data, self.options = data, options if isinstance(options, ExportOptions) else None
        self.formats: list[str] = []
        if self.options is None:
            return
        own = FORMATS.get(self.data.format)
        if own and own.write and own.name != NATIVE[self.data.dimension]:
            self.formats.append(own.name)
        if self.options.to:
            self.formats = [*{*self.formats, check_export(self.data, self.options.to, self.options).name}]
        elif not self.formats and replace(ExportOptions(), seed=self.options.seed) != _own_fields(self.options):
            raise InputError("The options for an export need --to, which names its format.")

    def write(self, result: Result, draft: Path) -> Result:
        """Write the exports, and add them and any near-duplicates across splits to the summary."""
        twins = across_splits(self.data)
        warnings, exports = [*result.summary["warnings"], *warning_about(twins)], {}
        for name in sorted(self.formats):
            assert self.options is not None
            try:
                summary = export(result.labels, draft / name, name, self.options, home=result.folder / name)
            except InputError as error:
                # The run itself is whole, and `convert` can write it in another format.
                shutil.rmtree(draft / name, ignore_errors=True)
                warnings.append(f"Nothing was written as {name}. {error}")
            else:
                exports[name] = {key: summary[key] for key in ("counts", "not_held_by_the_format")}
                warnings += summary["warnings"]
        entries = {"warnings": list(dict.fromkeys(warnings)), "exports": exports, "near_duplicates": twins}
        return replace(result, summary={**result.summary, **entries})


def _own_fields(options: ExportOptions) -> ExportOptions:
    """A config.yaml may spell out a validation share of 0, which asks for no export."""
    own = ExportOptions(**{name: getattr(options, name) for name in vars(ExportOptions())})
    return replace(own, val_share=own.val_share or ExportOptions.val_share)


def files_of(sets: Sequence[LabelSet]) -> set[Path]:
    """The labels' files and folders and their media, which no result may cover."""
    origins = {labels.origin for labels in sets if labels.origin}
    return origins | {item.media for labels in sets for item in labels.items if item.media}
