"""The Python side of viewer.js."""

from typing import Any

import numpy as np
from nicegui import ui
from numpy.typing import NDArray

from facekit.labels import STATUS_NAMES, LabelSet
from facekit.report.camera import framing, viewing_axes
from facekit.review.media import Media

ui.scene  # noqa: B018  Loading this element puts NiceGUI's three.js into the page's import map.

CLOSE_UP = 0.6


class Viewer(ui.element, component="viewer.js"):
    """Shows one item with one landmark picked. If editable, it emits `place`, `pick` and `command`."""

    def __init__(self, editable: bool, keys: tuple[str, ...] = ()) -> None:
        super().__init__()
        self._props["editable"] = editable
        self._keys = list(keys)
        self._camera: dict[str, Any] = {"aim": 0}

    def aim(self, labels: LabelSet, row: int, column: int, media: Media, extras: dict[str, NDArray]) -> None:
        """Choose the camera for the next `show`: on the picked point, and square to the surface there."""
        points, focus = labels.points[row], np.array([labels.points[row, column], *extras.values()])
        placed = np.concatenate([points, focus])
        placed = placed[np.isfinite(placed[:, 0])]
        outline = np.eye(labels.dimension) if media.outline is None else media.outline
        centre, span = framing(placed if len(placed) > 2 else np.concatenate([placed, outline]))
        spot, close = centre, span
        if np.isfinite(focus).any():
            spot, close = (
                (np.nanmin(focus, 0) + np.nanmax(focus, 0)) / 2,
                np.nanmax(np.fmax.reduce(focus) - np.fmin.reduce(focus)),
            )
            close = max(CLOSE_UP * span, 1.6 * close)
        axes = np.eye(2)
        if labels.dimension == 3:
            axes = viewing_axes(placed if media.outline is None and len(placed) else outline, spot, span / 4)
        self._camera = {
            "aim": self._camera["aim"] + 1,
            "axes": axes.tolist(),
            "whole": {"centre": centre.tolist(), "span": span},
            "close": {"centre": (0.65 * spot + 0.35 * centre).tolist(), "span": 1.25 * float(close)},
        }

    def show(self, labels: LabelSet, row: int, column: int, media: Media, extras: dict[str, NDArray]) -> None:
        """Draw the item. `extras` are other positions of the picked point, by their kind."""
        scheme, radius = labels.scheme, labels.radius90[row, column]
        curves = [curve.points + curve.points[: int(curve.closed)] for curve in scheme.curves]
        self._props["view"] = {
            "row": row,
            "column": column,
            "url": f"media/{row}" if media.content else None,
            "note": media.problem,
            "names": scheme.names,
            "points": [point.tolist() if np.isfinite(point).all() else None for point in labels.points[row]],
            "status": [STATUS_NAMES[status] for status in labels.status[row]],
            "curves": [[scheme.index[name] for name in curve if name in scheme.index] for curve in curves],
            "radius": float(radius) if np.isfinite(radius) and "suggested" not in extras else None,
            "extras": {kind: point.tolist() for kind, point in extras.items()},
            "keys": self._keys,
            **media.facts,
            **self._camera,
        }
        self.update()
