"""Keeps a run folder's files up to date with a review's log."""

from pathlib import Path

from facekit.io.digests import file_digest
from facekit.io.run_folder import LABELS, write_for_undoing, write_points, write_record, write_summary
from facekit.io.runs.moving import amend_result
from facekit.io.runs.result import Result
from facekit.io.runs.set_aside import SET_ASIDE
from facekit.io.runs.work_folder import drafting
from facekit.labels import LabelSet
from facekit.review.products import write_products


class Saver:
    """Remembers what the labels' file may hold, starting with the `written` labels."""

    def __init__(self, folder: Path, written: LabelSet) -> None:
        self._folder, self._file = folder, folder / LABELS[written.dimension]
        self._versions, self._digests = [written], [file_digest(self._file)]

    def save(self, base: Result, result: Result, products: bool) -> Result:
        """Replace the files that decisions change, each at once. A kill between two of them loses nothing."""
        with drafting(self._folder) as draft:
            if products:
                result = write_products(result, draft)
            self._versions.append(result.labels)
            write_for_undoing(base, self._versions, draft)
            write_points(result, draft)
            if any((place / SET_ASIDE).exists() for place in (draft, self._folder)):
                write_record(result, draft)
            write_summary(result.summary, draft)
            if file_digest(self._file) not in self._digests:
                raise OSError(
                    f"{self._file} was edited meanwhile, and is left alone. Start the review again to merge both."
                )
            self._digests.append(file_digest(draft / self._file.name))
            amend_result(self._folder, draft, self._file.name)
        self._versions, self._digests = [result.labels], self._digests[-1:]
        return result
