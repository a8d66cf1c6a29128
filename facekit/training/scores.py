"""Score label sets against a truth, and against each other."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from facekit.errors import InputError
from facekit.io.runs.result import Result
from facekit.labels import LabelSet
from facekit.labels.folds import related_groups
from facekit.metrics.curves import area_under_curve, average_precision, cumulative_errors, failure_rate
from facekit.metrics.errors import (
    Array,
    aligned,
    coverage,
    error_unit,
    face_size,
    item_errors,
    matching_rows,
    mean_and_error,
    point_errors,
)
from facekit.metrics.significance import paired_wilcoxon
from facekit.options.training import ScoringOptions

CED_STEPS = 200
UNITS = {"face": "percent of face size", "eyes": "percent of eye distance", "raw": "the labels' units"}


@dataclass(frozen=True)
class Score:
    """One set's errors.

    Attributes:
        errors: (N, L) in the order of the truth; NaN for points that were given or are missing.
        items: (n,) the mean error of each item that had points to find; NaN where none was found.
        figures: Its row of scores.csv.
    """

    errors: Array
    items: Array
    figures: dict[str, Any]


def shared_items(labels: LabelSet, truth: LabelSet) -> NDArray[np.bool_]:
    """(N,) the items of the truth that `labels` has. A set with none of them is refused."""
    if not (shared := matching_rows(labels, truth) >= 0).any():
        raise InputError(f"{labels.title} has no item of {truth.title}. Give a truth with the same ids.")
    return shared


class Scorer:
    """Measures the points of `truth` that `given` does not hold. Making one checks the options against the truth."""

    def __init__(self, truth: LabelSet, given: LabelSet | None, options: ScoringOptions) -> None:
        self.truth, self.given, self.options = truth, given and given.keep(given.known), options
        self.unit = options.unit if options.unit != "auto" else "face" if truth.dimension == 2 else "raw"
        self.lengths = error_unit(truth, options.unit, options.eyes)[:, None]
        self.fixed = aligned(self.given, truth) if self.given else np.full_like(truth.points, np.nan)
        self.wanted = truth.placed & np.isnan(self.fixed[..., 0]) & np.isfinite(self.lengths)
        if not self.wanted.any():
            raise InputError(
                f"{truth.title} has no point to score. Points that the target holds are given, not scored: "
                "name a truth with more points, or a target with fewer."
            )
        natural = float(np.nanmedian(face_size(truth.points))) / 10 if self.unit == "raw" else 10.0
        self.limit = options.limit or float(f"{natural:.2g}") or 1.0

    def score(self, labels: LabelSet) -> Score:
        """Measure a set, matched with the truth by ids and names."""
        shared_items(labels, self.truth)
        errors = point_errors(labels, self.truth, self.given, self.options.unit, self.options.eyes)
        if np.isnan(errors).all():
            raise InputError(
                f"{labels.title} has none of the points to score in {self.truth.title}. "
                "Give a truth with the same landmark names."
            )
        items = item_errors(errors)[self.wanted.any(1)]
        mean, standard_error, count = mean_and_error(items)
        moved = np.isfinite(self.fixed[..., 0]) & (aligned(labels, self.truth) != self.fixed).any(-1)
        figures = {
            "items": int(count),
            "mean": float(mean),
            "standard_error": float(standard_error),
            "median": float(np.nanmedian(items)),
            "auc": area_under_curve(items, self.limit),
            "failure_rate": failure_rate(items, self.limit),
            "missing_points": int((self.wanted & np.isnan(errors)).sum()),
            "given_points_moved": int(moved.sum()),
            "radius90_coverage": coverage(errors * self.lengths, aligned(labels, self.truth, labels.radius90)),
        }
        return Score(errors, items, figures)

    def ranking(self, result: Result) -> float:
        """The average precision with which a run's suspects list puts the wrong labels of its input first."""
        assert result.ranking is not None
        before = replace(result.labels, points=result.old_points)
        errors = point_errors(before, self.truth, None, self.options.unit, self.options.eyes)
        wrong = errors >= (self.options.wrong_from or self.limit / 2)
        return average_precision(aligned(before, self.truth, result.ranking.score), wrong)

    def tables(self, scores: Mapping[str, Score]) -> dict[str, pd.DataFrame]:
        """The evaluation's tables, for sets by name."""
        names, thresholds = self.truth.scheme.names, np.linspace(0, self.limit, CED_STEPS + 1)
        ids = [item.id for item in self.truth.select(self.wanted.any(1)).items]
        parts: dict[str, list[pd.DataFrame]] = {"scores": [], "landmarks": [], "items": [], "ced": []}
        for name, score in scores.items():
            mean, error, count = mean_and_error(score.errors)
            landmarks = {"landmark": names, "mean": mean, "standard_error": error, "items": count}
            shares = cumulative_errors(score.items, thresholds)
            parts["scores"].append(pd.DataFrame([{"labels": name} | score.figures]))
            parts["landmarks"].append(pd.DataFrame({"labels": name} | landmarks)[self.wanted.any(0)])
            parts["items"].append(pd.DataFrame({"labels": name, "item": ids, "error": score.items}))
            parts["ced"].append(pd.DataFrame({"labels": name, "error": thresholds, "share": shares}))
        tables = {name: pd.concat(part, ignore_index=True) for name, part in parts.items()}
        return tables | (self.tests(scores) if len(scores) > 1 else {})

    def tests(self, scores: Mapping[str, Score]) -> dict[str, pd.DataFrame]:
        """Wilcoxon's test of every two sets on the points that both have, overall and for each landmark.

        Scans of one subject, and faces of one photo, are not independent, so their errors are averaged first.
        """
        groups, overall, by_landmark = related_groups(self.truth.items), [], []
        for first, second in combinations(scores, 2):
            errors = np.stack([scores[first].errors, scores[second].errors])
            errors = np.where(np.isfinite(errors).all(0), errors, np.nan)
            one, other = (pd.DataFrame(np.c_[item_errors(e), e]).groupby(groups).mean().to_numpy() for e in errors)
            mean, _, count = mean_and_error(one - other)
            rows = [
                {"difference": mean[k], "subjects": count[k], "p_value": paired_wilcoxon(one[:, k], other[:, k])}
                for k in range(len(mean))
            ]
            pair = {"first": first, "second": second}
            overall.append(pair | rows[0])
            named = zip(self.truth.scheme.names, rows[1:], strict=True)
            by_landmark += [pair | {"landmark": name} | row for name, row in named if row["subjects"]]
        return {"wilcoxon": pd.DataFrame(overall), "wilcoxon_landmarks": pd.DataFrame(by_landmark)}
