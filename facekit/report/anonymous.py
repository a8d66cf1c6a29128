"""A result without anything that points to a person or a machine.

Only what is known to be harmless passes. Free text can quote a path or a name in any form, so it is left out.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from facekit.io.runs.result import Result
from facekit.judge.reasons import Reason
from facekit.labels import Item

WITHHELD = "withheld"
STATISTICS = ("noise_share", "denoise_worthwhile", "shape_only", "vertices", "scans_in_mean", "median_variation")
PLAIN_WORDS = re.compile(r"[a-z ,;'-]*")


def anonymised(result: Result) -> Result:
    """Number the items, subjects, raters and trials in the order of the labels' file, and drop media and paths."""
    items, summary = result.labels.items, result.summary
    aliases = {
        kind: {name: f"{prefix}{n}" for n, name in enumerate(dict.fromkeys(getattr(i, kind) for i in items), 1) if name}
        for kind, prefix in (("id", "item "), ("subject", "S"), ("rater", "R"), ("trial", "T"))
    }
    private = {name.lower() for names in aliases.values() for name in names if len(name) > 2}
    private |= {item.media.stem.lower() for item in items if item.media}

    def plain(text: str) -> str:
        """Keep the fixed names of faults, and drop a phrase that quotes an item."""
        if text in Reason:
            return text
        words = re.split("[ ,;]+", text)
        phrases = {" ".join(words[start:end]) for end in range(len(words) + 1) for start in range(end)}
        return text if PLAIN_WORDS.fullmatch(text) and not phrases & private else WITHHELD

    def alias(kind: str, name: object) -> str:
        return aliases[kind].get(str(name), "")

    suspects = result.ranking
    if suspects is not None:
        suspects = replace(suspects, reason=np.where(np.isin(suspects.reason, [*Reason]), suspects.reason, WITHHELD))
    columns = {"item": "id", "subject": "subject", "rater": "rater", "trial": "trial"}
    tables = {
        name: table.assign(**{c: [alias(kind, cell) for cell in table[c]] for c, kind in columns.items() if c in table})
        for name, table in result.tables.items()
    }
    kept = {name: summary[name] for name in ("job", "method", "versions", "replicates", "agreement") if name in summary}
    pairs, review = summary.get("shared_landmarks", []), summary.get("review", {})
    sets = {title: f"Set {n}" for n, title in enumerate(dict.fromkeys(t for pair in pairs for t in pair["sets"]), 1)}
    conflicts = [
        {"item": alias("id", c["item"]), "landmark": c["landmark"], "cause": ""} for c in review.get("conflicts", [])
    ]
    kept |= {
        "shared_landmarks": [pair | {"sets": [sets[title] for title in pair["sets"]]} for pair in pairs],
        **_statistics(summary),
        "classes": {name: _statistics(entry) for name, entry in summary.get("classes", {}).items()},
        "settings": _without_text(summary.get("settings", {})),
        "timings": summary.get("timings", {}),
        "warnings": [WITHHELD] * len(summary.get("warnings", [])),
        "skipped": [{"item": WITHHELD, "reason": WITHHELD}] * len(summary.get("skipped", [])),
        "flagged": [{"item": alias("id", f["item"]), "reason": plain(f["reason"])} for f in summary.get("flagged", [])],
        "review": _without_text(review) | {"conflicts": conflicts},
        "comparison": {name: value for name, value in summary.get("comparison", {}).items() if name != "other"},
    }
    unnamed = tuple(
        Item(
            **{kind: alias(kind, getattr(item, kind)) for kind in aliases},  # type: ignore[arg-type]
            extra={name: item.extra[name] for name in ("_space", "_units") if name in item.extra},
            object_class=item.object_class,
            crowd=item.crowd,
        )
        for item in items
    )
    return replace(result, labels=replace(result.labels, items=unnamed), summary=kept, ranking=suspects, tables=tables)


def _statistics(record: Mapping[str, Any]) -> dict[str, Any]:
    return {"statistics": {name: value for name, value in record.get("statistics", {}).items() if name in STATISTICS}}


def _without_text(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _without_text(inner) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_without_text(inner) for inner in value]
    return value if value is None or isinstance(value, int | float) else WITHHELD
