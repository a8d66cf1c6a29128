"""The sections on what a correction does to a paper's statistics, and on whether to denoise."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from facekit.io.runs.result import Result
from facekit.metrics.shape_change import ShapeChange, shape_change
from facekit.report import charts
from facekit.report.by_class import largest_classes
from facekit.report.history import denoised, review_sentence
from facekit.report.sections import label_noise
from facekit.report.tables import Section, Table
from facekit.report.wording import counted, item_noun, number

STATISTICS = {
    "procrustes_variance": "Procrustes variance",
    "directional_asymmetry": "Directional asymmetry",
    "fluctuating_asymmetry": "Fluctuating asymmetry",
}
SQUARED_MEAN_LENGTH = {2: np.pi / 4, 3: 8 / (3 * np.pi)}  # Of round Gaussian noise, over its mean squared length.
HEADLINES = {"procrustes_variance": "Procrustes variance", "fluctuating_asymmetry": "fluctuating asymmetry"}
TITLE = "Shape statistics, before and after"
NEGLIGIBLE = 1e-12  # Anything less is rounding.


class MeasuredClass(NamedTuple):
    """One of the `largest_classes`, and what `correct` and any review did to its shapes. Other jobs have no change."""

    suffix: str
    result: Result
    change: ShapeChange | None


def measured_classes(result: Result) -> list[MeasuredClass]:
    corrected, group = result.summary.get("job") == "correct", result.summary.get("settings", {}).get("group")
    return [
        MeasuredClass(suffix, own, shape_change(own.labels, own.old_points, group) if corrected else None)
        for suffix, own in largest_classes(result).items()
    ]


def effect(change: ShapeChange | None, suffix: str) -> str:
    """A sentence for the top of the report, if a statistic has changed."""
    figures = change.figures if change else {}
    changes = {words: _change(figures[key]) for key, words in HEADLINES.items() if key in figures}
    effects = " and ".join(f"the {words} by {share}" for words, share in changes.items() if share != "none")
    return f"All moves together changed {effects}{suffix}." if effects else ""


def shape_statistics(result: Result, change: ShapeChange | None, anonymous: bool) -> Section | None:
    if change is None:
        text = "They take three items that differ in shape, with three points each."
        return Section(TITLE, "", text) if result.summary.get("job") == "correct" else None
    figures, pictures = change.figures, {}
    components = figures["principal_components"]
    rows = [[caption, *_before_after(figures[key])] for key, caption in STATISTICS.items() if key in figures]
    rows += [[caption, *_before_after(entry)] for caption, entry in _named_distances(figures, anonymous).items()]
    shares = [
        [f"PC{n}", f"{pc['before']:.1%}", f"{pc['after']:.1%}", f"{pc['correlation']:.3f}"]
        for n, pc in enumerate(components, 1)
    ]
    tables = [
        Table("Variance, asymmetry and groups", ["Statistic", "Input", "Result", "Change"], rows, 1),
        Table("Share of the variance", ["Principal component", "Input", "Result", "Correlation of scores"], shares, 1),
    ]
    if len(components) > 1 and not np.allclose(*change.scores):
        names = [f"PC{n} of the input ({components[n - 1]['before']:.1%})" for n in (1, 2)]
        caption = "Each item on the input's first principal components, joined to where it lies in the result"
        before, after = change.scores[..., :2]  # Each is about its own mean, so items that stayed would seem to move.
        pictures[caption] = charts.score_plot(before, after - np.median(after - before, 0), names)
    return Section(TITLE, "", " ".join(_method(result, figures)), pictures, tables)


def _method(result: Result, figures: Mapping[str, Any]) -> Iterator[str]:
    yield (
        f"From a generalised Procrustes analysis of {counted(figures['items'], item_noun(result.labels))} and "
        f"{counted(figures['landmarks'], 'landmark')}, at unit centroid size and with no sliding."
    )
    if review_sentence(result.summary):
        yield "The result includes the review's decisions."
    if reflected := figures["reflected_items"]:
        yield f"Mirror images of the rest were reflected: {reflected:,}."
    if "fluctuating_asymmetry" in figures:
        if (count := figures["mirrored_landmarks"]) < figures["landmarks"]:
            yield f"Asymmetry is that of the {count:,} landmarks that have a mirror partner or lie on the midline."
        pose = ", and a photo's pose" if result.labels.dimension == 2 else ""
        yield f"Fluctuating asymmetry includes the labels' noise{pose}."
    else:
        yield "The landmarks have no mirror pairs, so asymmetry was not measured."
    if not figures["group_distances"]:
        yield "No groups were compared; --group COLUMN names them."


def denoising(result: Result, change: ShapeChange | None) -> Section | None:
    """Whether --denoise looks worthwhile, and what it costs a statistic."""
    summary, statistics = result.summary, result.summary.get("statistics", {})
    correcting, used = summary.get("job") == "correct", denoised(summary)
    measured = "denoise_worthwhile" in statistics and (label_noise(result) > 0).any()
    if summary.get("method") in ("lscu", "shape") or not (correcting or measured):
        return None
    if not (measured or used):
        return Section("Denoising", "", "This run could not measure any noise, so nothing speaks for --denoise.")
    finding, text = "", ["This run denoised the labels."] if used else []
    if measured:
        worthwhile = statistics["denoise_worthwhile"]
        advice = (
            f"Noise in the labels explains about {statistics['noise_share']:.0%} of their squared distance from the "
            f"predictions, so {'' if correcting else 'correct '}--denoise "
            f"{'looks' if worthwhile else 'does not look'} worthwhile for training a detector."
        )
        if worthwhile and not used:
            finding = advice
        else:
            text.append(advice)
    text.append(
        "Noise cannot be fully told from anatomy that the photo or surface does not show, and denoising removes some "
        "of both. That lowers the Procrustes variance and the fluctuating asymmetry, and can shrink the differences "
        "between groups."
    )
    if not used and change and (share := _noise_in_variance(result, change.figures)) >= 0.005:
        text.append(f"Here the estimated noise alone is about {min(share, 1):.0%} of the Procrustes variance.")
    if used and summary.get("settings", {}).get("group"):
        text.append("This run kept each group's mean, but not its variance. For that, run without --denoise.")
    else:
        text.append("For statistics, run without --denoise, or keep each group's mean with --group COLUMN.")
    return Section("Denoising", finding, " ".join(text))


def _noise_in_variance(result: Result, figures: Mapping[str, Any]) -> float:
    """The noise's summed variance at unit centroid size, less what the alignment absorbs, over the shapes' variance."""
    noise, dimension = np.nan_to_num(label_noise(result)), result.labels.dimension
    absorbed = (dimension * (dimension + 1) / 2 + 1) / (dimension * figures["landmarks"])
    variance = noise @ noise / SQUARED_MEAN_LENGTH[dimension] * (1 - absorbed) / figures["centroid_size"] ** 2
    return float(variance / figures["procrustes_variance"]["after"])


def _named_distances(figures: Mapping[str, Any], anonymous: bool) -> dict[str, Mapping[str, Any]]:
    """Groups can be people, so an anonymous report numbers them."""
    entries = figures["group_distances"]
    numbers = {key: n for n, key in enumerate(dict.fromkeys((e["column"], g) for e in entries for g in e["groups"]), 1)}
    named = {}
    for entry in entries:
        one, other = (numbers[entry["column"], name] if anonymous else name for name in entry["groups"])
        named[f"Distance of {'group' if anonymous else entry['column']} {one} from {other}"] = entry
    return named


def _before_after(pair: Mapping[str, Any]) -> list[str]:
    return [*(number(pair[side] if pair[side] > NEGLIGIBLE else 0) for side in ("before", "after")), _change(pair)]


def _change(pair: Mapping[str, Any]) -> str:
    before, after = pair["before"], pair["after"]
    if abs(after - before) <= NEGLIGIBLE:
        return "none"
    return f"{after / before - 1:+z.1%}".replace("-", "\N{MINUS SIGN}") if before > NEGLIGIBLE else number(None)
