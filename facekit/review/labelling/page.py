"""The review page, with a field for the landmarks' names and a chart that tells when to stop."""

from collections.abc import Callable

import numpy as np
from nicegui import ui
from nicegui.events import GenericEventArguments

from facekit.errors import InputError
from facekit.labels import Status
from facekit.labels.progress import finished, waiting
from facekit.labels.scheme_file import split_names
from facekit.report.wording import counted, landmark_name
from facekit.review.labelling.session import LabellingSession
from facekit.review.labelling.tab import LabellingTab
from facekit.review.layout import BLUR, box
from facekit.review.page import Page
from facekit.review.queue import Entry

BARS, RECENT = 20, 5


class LabellingPage(Page):
    session: LabellingSession
    command = "label"
    tab_class = LabellingTab

    def __init__(self, session: LabellingSession, changed: Callable[[], None]) -> None:
        self.scheme, self.reloading = session.labels.scheme, False
        super().__init__(session, changed)
        ui.context.client.on_delete(lambda: session.on_show.pop(self, None))

    def add_elements(self) -> None:
        named = bool(len(self.scheme))
        self.layout.objects.visible &= named
        with self.layout.more:
            if self.session.labelling.takes_names:
                self.names = ui.input("Landmarks", value=", ".join(self.scheme.names)).classes("names")
                self.names.props('dense outlined bottom-slots hint="With commas between them, then Enter"')
                self.names.props("autofocus" * (not named))
                self.names.on("keydown.enter", self.name_landmarks, js_handler="(event) => emit(event.target.value)")
                self.names.on("keydown.escape", js_handler=BLUR)
            with box("agreement") as self.agreement:
                ui.label("Proposals against what you confirmed").classes("caption")
                with box("bars"):
                    self.bars = [box("bar") for _ in range(BARS)]
                self.recent = ui.label().classes("recent")
                ui.label("Each bar is an item. Stop when they are low enough, or no longer fall.").classes("soft")
            self.activity = ui.label().classes("soft activity")

    async def name_landmarks(self, event: GenericEventArguments) -> None:
        try:
            if (names := split_names(event.args)) and tuple(names) != self.scheme.names:
                async with self.session.writing:
                    self.session.name_landmarks(names)
        except (InputError, OSError) as error:
            self.tab.say(f"NOT saved: {error}", failed=True)
        self.changed()

    def refresh(self) -> None:
        """Other landmarks make another page."""
        if self.scheme is self.labels.scheme:
            super().refresh()
            self.session.on_show[self] = self.tab.row
            self.show_agreement()
        elif not self.reloading:
            self.reloading = True
            self.layout.viewer.client.run_javascript("location.reload()")

    def answer(self, name: str, event: GenericEventArguments) -> None:
        if not self.reloading:
            super().answer(name, event)

    def show_agreement(self) -> None:
        session, items = self.session, self.session.agreement(BARS)
        self.activity.text, self.agreement.visible = session.activity, bool(items)
        means = [item.distances.mean() for item in items]
        for bar, mean in zip(self.bars, [*means, *[None] * (BARS - len(means))], strict=True):
            bar.visible = mean is not None
            bar.style(f"height: {100 * (mean or 0) / (max(means, default=0) or 1):.0f}%")
        if recent := items[-RECENT:]:
            distances, clicked = np.concatenate([one.distances for one in recent]), sum(one.clicked for one in recent)
            self.recent.text = (
                f"On the last {counted(len(recent), 'item')}: {session.length(distances.mean())} off on average, "
                f"and you moved {clicked} of {len(distances)}."
            )

    def show_details(self, extras: dict[str, np.ndarray]) -> None:
        super().show_details(extras)
        if not len(self.scheme):
            self.layout.landmark.text = "Name the landmarks"

    def together(self, offers: int, part: int) -> dict[str, str]:
        done = not waiting(self.labels.select([self.tab.row])).any()
        caption = f"Confirm {counted(offers, 'proposal')}" if offers else "Next item" * done
        return {"enter": caption if self.tab.column is not None else ""}

    def progress(self) -> str:
        return f"{finished(self.labels).sum():,} of {counted(len(self.session.reviewed.remaining()), 'item')} done"

    def left_to_do(self, waiting: int) -> str:
        if not len(self.scheme):
            return ""
        return "First the items that teach the most" if waiting else super().left_to_do(waiting)

    def and_others(self, entry: Entry) -> str:
        return counted(entry.count, "point") if entry.count > 1 else landmark_name(self.scheme.names[entry.column])

    def brief(self, entry: Entry) -> str:
        return "to click" if self.labels.status[entry.row, entry.column] == Status.MISSING else super().brief(entry)
