"""A result's classes, one by one, for the sections that measure shapes and noise."""

import numpy as np

from facekit.io.runs.result import Result, Suspects
from facekit.labels.classes import Part, class_title, split_classes

MOST_CLASSES = 6


def largest_classes(result: Result) -> dict[str, Result]:
    """Each as a result of its own, by the words that end its headings. A set of one class needs none."""
    if len(result.labels.object_classes) == 1:
        return {"": result}
    parts = [part for part in split_classes(result.labels) if part.labels.placed.any()]
    largest = sorted(parts, key=lambda part: -len(part.rows))[:MOST_CLASSES]
    return {f" (class {class_title(part.labels.object_classes[0])})": _own(result, part) for part in largest}


def _own(result: Result, part: Part) -> Result:
    cells = np.ix_(part.rows, [result.labels.scheme.index[name] for name in part.labels.scheme.names])
    if (ranking := result.ranking) is not None:
        ranking = Suspects(ranking.score[cells], ranking.reason[cells], ranking.suggested[cells])
    tables = {
        name: table[table["class"].fillna("").astype(str) == part.name] if "class" in table else table
        for name, table in result.tables.items()
    }
    summary = {**result.summary, **result.summary.get("classes", {}).get(part.name, {})}
    return Result(result.folder, part.labels, result.old_points[cells], summary, ranking, tables)
