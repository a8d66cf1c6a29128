"""The Python side of viewer.js."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from nicegui import ui
from numpy.typing import NDArray

from facekit.labels import STATUS_NAMES, LabelSet, Visibility
from facekit.labels.classes import class_of
from facekit.report.camera import framing
from facekit.report.outlook import facing, up_axis
from facekit.review.media import Media

ui.scene  # noqa: B018  Loading this element puts NiceGUI's three.js into the page's import map.

CLOSE_UP = 0.6
OFFERS_FOR_A_WIDE_VIEW = 4
NOTHING_MORE: dict[str, Any] = {"extras": {}, "offers": {}, "part": [], "raters": [], "boxes": [], "answered": 0}


class Viewer(ui.element, component="viewer.js", esm={"facekit-review": "scripts"}):
    """Shows one item with one landmark picked. If editable, it emits `place`, `pick`, `box` and `command`."""

    def __init__(self, editable: bool) -> None:
        super().__init__()
        self._props["editable"] = editable
        self._camera: dict[str, Any] = {"aim": 0}

    def aim(
        self,
        labels: LabelSet,
        row: int,
        column: int | None,
        media: Media,
        extras: Mapping[str, NDArray] = {},
        offers: Mapping[int, NDArray] = {},
        whole: bool = False,
    ) -> None:
        """Choose the camera for the next `show`: upright and facing the picked point, or on all of many `offers`."""
        points = labels.points[row]
        focus = np.array([np.full(labels.dimension, np.nan) if column is None else points[column], *extras.values()])
        focus = focus[np.isfinite(focus[:, 0])]
        placed = np.array([*points[labels.placed[row]], *focus, *offers.values()]).reshape(-1, labels.dimension)
        outline = np.eye(labels.dimension) if media.outline is None else media.outline
        box = labels.items[row].box
        around = np.cumsum(np.reshape(box, (2, 2)), axis=0) if box else outline
        centre, span = framing(placed if len(placed) > 2 else np.concatenate([placed, around]))
        spot, close = centre, span
        if len(focus):
            spot, close = (focus.min(0) + focus.max(0)) / 2, max(CLOSE_UP * span, 1.6 * np.ptp(focus, axis=0).max())
        axes, up = np.eye(2), np.array([0.0, 0, -1])
        if labels.dimension == 3:
            surface = placed if media.outline is None and len(placed) else outline
            up = up_axis(labels.items[row], surface)
            axes = facing(surface, focus[0] if len(focus) else centre, up)
        self._camera = {
            "aim": self._camera["aim"] + 1,
            "axes": axes.tolist(),
            "up": up.tolist(),
            "wide": whole or len(offers) >= OFFERS_FOR_A_WIDE_VIEW,
            "whole": {"centre": centre.tolist(), "span": span},
            "close": {"centre": (0.65 * spot + 0.35 * centre).tolist(), "span": 1.25 * float(close)},
        }

    def show(self, labels: LabelSet, row: int, column: int | None, media: Media, number: int = 0, **more: Any) -> None:
        """Draw the item, whose row in the session is `number` if that is another.

        `more` goes to viewer.js as it is; `NOTHING_MORE` names what that may draw.
        """
        scheme, radius = labels.scheme, np.nan if column is None else labels.radius90[row, column]
        kind = class_of(labels, row)
        curves = [curve.points + curve.points[: int(curve.closed)] for curve in kind.scheme.curves] or kind.skeleton
        self._props["view"] = {
            "row": number or row,
            "column": column,
            "url": f"media/{number or row}" if media.content else None,
            "note": media.problem,
            "names": scheme.names,
            "points": [point.tolist() if np.isfinite(point).all() else None for point in labels.points[row]],
            "status": [STATUS_NAMES[status] for status in labels.status[row]],
            "occluded": np.flatnonzero(labels.visibility[row] == Visibility.HIDDEN).tolist(),
            "curves": [[scheme.index[name] for name in curve if name in scheme.index] for curve in curves],
            "radius": float(radius) if np.isfinite(radius) and "suggested" not in more.get("extras", ()) else None,
            **NOTHING_MORE | more,
            **media.facts,
            **self._camera,
        }
        self.update()
