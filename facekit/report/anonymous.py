"""A result without anything that points to a person or a machine.

Only what is known to be harmless passes. Free text can quote a path or a name in any form, so it is left out.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from facekit.io.runs.result import Result
from facekit.labels import Item

WITHHELD = "withheld"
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
        words = re.split("[ ,;]+", text)
        phrases = {" ".join(words[start:end]) for end in range(len(words) + 1) for start in range(end)}
        return text if PLAIN_WORDS.fullmatch(text) and not phrases & private else WITHHELD

    def alias(kind: str, name: object) -> str:
        return aliases[kind].get(str(name), "")

    suspects = result.ranking
    if suspects is not None:
        reason = suspects.reason.copy()
        named = np.isfinite(suspects.score) & (reason != "ok")
        safe = {text: plain(text) for text in set(reason[named])}
        reason[named] = [safe[text] for text in reason[named]]
        suspects = replace(suspects, reason=reason)
    columns = {"item": "id", "subject": "subject", "rater": "rater", "trial": "trial"}
    tables = {
        name: table.assign(**{c: [alias(kind, cell) for cell in table[c]] for c, kind in columns.items() if c in table})
        for name, table in result.tables.items()
    }
    kept = {name: summary[name] for name in ("job", "method", "versions", "replicates", "agreement") if name in summary}
    kept |= {
        "settings": _without_text(summary.get("settings", {})),
        "timings": summary.get("timings", {}),
        "warnings": [WITHHELD] * len(summary.get("warnings", [])),
        "flagged": [{"item": alias("id", f["item"]), "reason": plain(f["reason"])} for f in summary.get("flagged", [])],
        "review": _without_text(summary.get("review", {})),
        "comparison": {name: value for name, value in summary.get("comparison", {}).items() if name != "other"},
    }
    unnamed = tuple(Item(**{kind: alias(kind, getattr(item, kind)) for kind in aliases}) for item in items)  # type: ignore[arg-type]
    return replace(result, labels=replace(result.labels, items=unnamed), summary=kept, ranking=suspects, tables=tables)


def _without_text(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _without_text(inner) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_without_text(inner) for inner in value]
    return value if value is None or isinstance(value, int | float) else WITHHELD
