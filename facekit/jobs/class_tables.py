"""Where the figures of several classes stand in a run's tables and in its summary."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import pandas as pd


def stacked(tables: Mapping[str, Mapping[str, pd.DataFrame]]) -> dict[str, pd.DataFrame]:
    """The tables of several classes, with those of one name as one table that starts with the column `class`."""
    pieces: dict[str, dict[str, pd.DataFrame]] = defaultdict(dict)
    for kind, own in tables.items():
        for name, table in own.items():
            pieces[name][kind] = table
    return {name: pd.concat(own, names=["class"]).reset_index(0).reset_index(drop=True) for name, own in pieces.items()}


def with_entries(summary: Mapping[str, Any], entries: Mapping[str, Any]) -> dict[str, Any]:
    """A summary with more entries. Those under `classes` are added to each class's own."""
    joined = {**summary, **{name: entry for name, entry in entries.items() if entry is not None}}
    if "classes" in joined:
        old, new = summary.get("classes", {}), entries.get("classes", {})
        joined["classes"] = {name: old.get(name, {}) | new.get(name, {}) for name in old | new}
    return joined
