"""The report's charts, each as the data URL of an SVG picture. A plotting library would add a second to every job."""

import base64
import io
from collections.abc import Mapping, Sequence
from html import escape

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from facekit.metrics.curves import cumulative_errors

TEAL, AMBER, INK, GRID = "#0f766e", "#d97706", "#334155", "#e2e8f0"
RAMP = np.array([(255, 252, 232), (253, 214, 130), (240, 140, 40), (180, 70, 10), (95, 35, 10)])
WIDTH = 500
MOST_TICKS = 30


def heat_map(matrix: NDArray[np.float64], names: Sequence[str], top: float, label: str) -> str:
    """A value for each pair of landmarks, coloured from 0 to `top`."""
    left, side, top = _margin(names), 300, top or 1
    parts = [
        _image(matrix / top, left, 10, side, side),
        _image(np.linspace(1, 0, 64)[:, None], left + side + 14, 10, 12, side),
        _text(left + side + 72, 10 + side / 2, label, turn=True),
    ]
    for index in range(0, len(names), -(-len(names) // MOST_TICKS)):
        along, name = (index + 0.5) * side / len(names), _short(names[index])
        parts += [_text(left - 5, 10 + along, name, "end", 10), _text(left + along, side + 15, name, "end", 10, True)]
    parts += [_text(left + side + 31, 10 + side * (1 - tick / top), f"{tick:g}", "start") for tick in _ticks(top)]
    return _url(parts, side + left + 15)


def box_plots(groups: Mapping[str, NDArray[np.float64]], label: str) -> str:
    """One box for each of the groups with the highest medians. Whiskers reach the 5th and 95th percentiles."""
    boxes = {name: np.percentile(values, (5, 25, 50, 75, 95)) for name, values in groups.items()}
    names = sorted(boxes, key=lambda name: -boxes[name][2])[:MOST_TICKS]
    left, step, top = _margin(names), min(28, 340 / len(names)), 1.05 * max(boxes[name][4] for name in names) or 1
    parts = _x_axis(left, bottom := 10 + step * len(names), top, label)
    for index, name in enumerate(names):
        low, first, median, third, high = left + boxes[name] / top * (WIDTH - 20 - left)
        y, half = 10 + step * (index + 0.5), 0.3 * step
        parts += [
            _text(left - 5, y, _short(name), "end", 10),
            _line([(low, y), (high, y)], TEAL),
            _line([(first, y - half), (third, y - half), (third, y + half), (first, y + half)], TEAL, fill="#ccece7"),
            _line([(median, y - half), (median, y + half)], TEAL, 2.5),
        ]
    return _url(parts, bottom + 45)


def error_curves(errors: Mapping[str, NDArray[np.float64]], label: str) -> str:
    """The cumulative distribution of each named set of finite errors; the last one stands out."""
    left, bottom, right = 55, 280, WIDTH - 20
    thresholds = np.linspace(0, 1.25 * max(np.quantile(values, 0.97) for values in errors.values()) or 1, 300)
    parts = [*_x_axis(left, bottom, thresholds[-1], label), _text(12, bottom / 2, "Share at or below (%)", turn=True)]
    for percent in range(0, 101, 20):
        y = bottom - percent / 100 * (bottom - 10)
        parts += [_line([(left, y), (right, y)], GRID), _text(left - 5, y, str(percent), "end")]
    for index, (name, colour) in enumerate(zip(errors, (AMBER, TEAL)[-len(errors) :], strict=True)):
        heights, y = bottom - cumulative_errors(errors[name], thresholds) * (bottom - 10), bottom - 36 + 20 * index
        parts += [
            _line(list(zip(np.linspace(left, right, len(heights)), heights, strict=True)), colour, 2.5),
            _line([(right - 30, y), (right - 8, y)], colour, 2.5),
            _text(right - 36, y, name, "end"),
        ]
    return _url(parts, bottom + 45)


def _x_axis(left: float, bottom: float, top: float, label: str) -> list[str]:
    parts = [_text((left + WIDTH - 20) / 2, bottom + 33, label)]
    for tick in _ticks(top):
        x = left + tick / top * (WIDTH - 20 - left)
        parts += [_line([(x, 10), (x, bottom)], GRID), _text(x, bottom + 13, f"{tick:g}")]
    return parts


def _ticks(top: float) -> NDArray[np.float64]:
    """At most seven round numbers from 0 to `top`."""
    steps = 10 ** np.floor(np.log10(top / 6)) * np.array([1, 2, 5, 10])
    return np.arange(0, 1.0001 * top, steps[steps >= top / 6.001][0])


def _short(name: str) -> str:
    return name if len(name) <= 18 else f"{name[:8]}…{name[-9:]}"


def _margin(names: Sequence[str]) -> float:
    return 14 + 5.8 * max(len(_short(name)) for name in names)


def _text(x: float, y: float, text: str, anchor: str = "middle", size: int = 12, turn: bool = False) -> str:
    place = f"translate({x:.1f} {y:.1f}) rotate({-90 * turn})"
    shown = escape("".join(filter(str.isprintable, text)))
    return f'<text transform="{place}" dy=".35em" text-anchor="{anchor}" font-size="{size}">{shown}</text>'


def _line(points: Sequence[tuple[float, float]], colour: str, width: float = 1, fill: str = "none") -> str:
    path = "L".join(f"{x:.1f} {y:.1f}" for x, y in points) + "z" * (fill != "none")
    return f'<path d="M{path}" stroke="{colour}" stroke-width="{width}" fill="{fill}"/>'


def _image(shares: NDArray[np.float64], x: float, y: float, width: float, height: float) -> str:
    """Values from 0 to 1 in the colours of the ramp, and NaN in white."""
    channels = [np.interp(shares, np.linspace(0, 1, len(RAMP)), channel) for channel in RAMP.T]
    Image.fromarray(np.nan_to_num(np.dstack(channels), nan=255).astype(np.uint8)).save(png := io.BytesIO(), "PNG")
    return (
        f'<image x="{x}" y="{y}" width="{width}" height="{height}" preserveAspectRatio="none" '
        f'style="image-rendering:pixelated" href="{data_url("image/png", png.getvalue())}"/>'
    )


def _url(parts: Sequence[str], height: float) -> str:
    size = f'width="{WIDTH}" height="{height:.0f}" viewBox="0 0 {WIDTH} {height:.0f}"'
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" fill="{INK}">{"".join(parts)}</svg>'
    return data_url("image/svg+xml", svg.encode())


def data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
