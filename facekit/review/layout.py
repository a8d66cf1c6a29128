"""The page's elements. Users' names only ever go into labels and options, which a browser shows as text."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib.resources import files
from typing import Any

from nicegui import ui

from facekit.io.runs.recognition import media_name
from facekit.labels.classes import class_title
from facekit.report.wording import counted
from facekit.review.queue import STATUSES, Filter
from facekit.review.session import Session
from facekit.review.viewer import Viewer

QUEUE_ROWS = 20
FACTS = ("Reason", "Suggestion", "Original", "90% radius", "Item")
BUTTONS = {"a": "Accept", "k": "Keep original", "x": "Absent", "u": "Undo", "p": "Back", "n": "Skip"}
TOGETHER = {"enter": "Enter", "shift+a": "⇧A", "g": "G", "v": "V"}
SWITCHES = {"i": "Stay on the item", "o": "Other raters"}
# A click goes the way of its key, through the viewer, which knows what the person has seen.
CLICK = '(e) => document.dispatchEvent(new CustomEvent("review-command", {detail: {key: "%s", clicks: e.detail}}))'
# The keys go back to the item once a choice is made.
BLUR = "() => setTimeout(() => document.activeElement.blur(), 50)"
HELP = {
    "Place": "click, drag, arrow keys",
    "Other point": "click it, or , and .",
    "Zoom": "wheel, pinch, + -, F fits",
    "Hide points": "H",
}
VIEW_HELP = {
    2: {"Pan": "drag, Shift + arrows", "Rotate": "right drag, Q E"},
    3: {"Pan": "right drag, Shift + arrows", "Rotate": "drag, Q E W S"},
}


def box(classes: str, tag: str = "div") -> ui.element:
    return ui.element(tag).classes(classes)


def menu(options: Any, label: str, choose: Callable[[Any], None], value: str | None = None) -> ui.select:
    made = ui.select(options, label=label, value=value, clearable=value is None, on_change=lambda e: choose(e.value))
    for event in ("popup-hide", "clear"):
        made.on(event, js_handler=BLUR)
    # A menu takes the focus back when its transition ends, which has to be before `BLUR`.
    return made.props("dense outlined options-dense :transition-duration=0")


class PageLayout:
    """Builds the page, and holds the elements that change."""

    def __init__(
        self,
        session: Session,
        command: str,
        chosen: Filter,
        set_filter: Callable[..., None],
        open_entry: Callable[[int], None],
        set_new_class: Callable[[str | None], None],
        open_empty_photo: Callable[[int], None],
    ) -> None:
        self.session = session
        classes = session.labels.object_classes if len(session.labels.object_classes) > 1 else ()
        self._classes = {kind.name: class_title(kind) for kind in classes if len(kind.scheme)}
        self.buttons: dict[str, ui.button] = {}
        ui.add_css(files("facekit.review").joinpath("page.css").read_text("utf-8"))
        ui.colors(primary="#0f766e")
        with box("shell"):
            with box("top", "header"):
                ui.label("facekit").classes("brand")
                ui.label(f"{command} · {session.folder.resolve().name}").classes("run")
                self.message = ui.label().classes("message").props("role=status")
                self.progress = ui.label().classes("progress")
            with box("queue", "nav"):
                self._queue(chosen, set_filter, open_entry)
            with box("stage"):
                self.viewer = Viewer(editable=True)
                with box("together"):
                    for key, shown in TOGETHER.items():
                        self._button(key, "", shown)
                with box("actions"):
                    for key, caption in BUTTONS.items():
                        self._button(key, caption)
            with box("details", "aside"):
                self._details(set_new_class, open_empty_photo)

    def _button(self, key: str, caption: str, shown: str = "") -> None:
        button = ui.button(caption, color="primary" if key == "a" else None).on("click", js_handler=CLICK % key)
        with button.props("unelevated no-caps").classes(f"key-{key.replace('+', '-')}"):
            ui.label(shown or key.upper()).classes("kbd").props("aria-hidden=true")
        self.buttons[key] = button

    def _queue(self, chosen: Filter, set_filter: Callable[..., None], open_entry: Callable[[int], None]) -> None:
        def select(options: Any, name: str, value: str | None = None) -> None:
            label = name.removeprefix("object_").title()
            menu(options, label, lambda chosen: set_filter(**{name: chosen}), value).classes(f"filter-{name}")

        with box("filters"):
            search = ui.input("Item or file name", on_change=lambda event: set_filter(item=event.value or None))
            search.props("dense outlined clearable debounce=250").classes("filter-item")
            for event in ("keydown.enter", "keydown.escape", "clear"):
                search.on(event, js_handler=BLUR)
            select(dict(enumerate(self.session.labels.scheme.names)), "landmark")
            if raters := sorted({item.rater for item in self.session.labels.items} - {""}):
                select(raters, "rater")
            if self._classes:
                select(self._classes, "object_class")
            select(STATUSES, "status", chosen.status)
            select(self.session.queue.reasons(), "reason")
        with box("switches"):
            for key, caption in SWITCHES.items():
                self._button(key, caption)
            self.buttons["o"].visible = any(item.rater or item.trial for item in self.session.labels.items)
        self.waiting = ui.label().classes("soft waiting")
        if strays := len(self.session.reviewed.strays):
            note = f"{counted(strays, 'earlier decision')} found no item or landmark here; summary.json lists them."
            ui.label(note).classes("conflict")
        self._entries = []
        with box("entries"):
            for position in range(QUEUE_ROWS):
                with box("entry", "button").on("click", partial(open_entry, position), []) as entry:
                    parts = [ui.label().classes(part) for part in ("entry-item", "entry-point", "entry-why")]
                self._entries.append((entry, parts))

    def _details(self, set_new_class: Callable[[str | None], None], open_empty_photo: Callable[[int], None]) -> None:
        def choose(row: int | None) -> None:
            if row is not None:
                photos.value = None  # The same photo can then be chosen again.
                open_empty_photo(row)

        with box("objects") as self.objects:  # They come first, so that they never move under the pointer.
            self._button("b", "Add object")
            self._button("d", "Delete")
            if self._classes:
                menu(self._classes, "Class to add, if another", set_new_class).classes("new-class")
            if empty := self.session.reviewed.objects.empty_photos:
                names = {-place: media_name(photo) for place, photo in enumerate(empty, 1)}
                photos = menu(names, f"Open an empty photo ({len(names):,})", choose).classes("empty-photo")
        self.objects.visible = self.session.labels.dimension == 2
        with box("about"):
            with box("heading"):
                self.landmark = ui.label().classes("landmark")
                self.badge = ui.label()
            self.item = ui.label().classes("soft item-name")
            with box("facts"):
                self._facts = {name: (ui.label(name).classes("soft"), ui.label()) for name in FACTS}
            with box("conflict") as self.conflict_box:
                self.conflict = ui.label()
                ui.label("the earlier position").classes("swatch earlier")
                self._button("r", "Apply again")
        self.more = box("more")
        with box("typical") as self.typical_box:
            ui.label("On a typical item").classes("caption")
            self.typical = Viewer(editable=False)
        with box("help"):
            with box("legend"):
                for kind in ("given", "estimated", "corrected", "reviewed", "original", "suggested"):
                    ui.label(kind).classes(f"swatch {kind}")
            with box("facts keys"):
                for what, how in (HELP | VIEW_HELP[self.session.labels.dimension]).items():
                    ui.label(what).classes("soft")
                    ui.label(how)

    def list_entries(self, entries: Sequence[tuple[str, str, str, bool]]) -> None:
        """Each entry is an item, a point, a reason and whether the item is on show."""
        for position, (entry, parts) in enumerate(self._entries):
            if position >= len(entries):
                entry.classes(replace="entry hidden")
                continue
            *texts, current = entries[position]
            entry.classes(replace="entry current" if current else "entry")
            for part, text in zip(parts, texts, strict=True):
                part.text = str(text)

    def list_facts(self, facts: Mapping[str, str | None]) -> None:
        for name, (caption, value) in self._facts.items():
            caption.visible = value.visible = bool(facts.get(name))
            value.text = facts.get(name) or ""

    def offer(self, captions: Mapping[str, str]) -> None:
        """Show those of the buttons for a whole item that have a caption."""
        for key in TOGETHER:
            self.buttons[key].text, self.buttons[key].visible = captions.get(key, ""), bool(captions.get(key))

    def switch(self, key: str, on: bool) -> None:
        self.buttons[key].props(f'aria-pressed="{str(on).lower()}"')

    def confirm(self, text: str, failed: bool = False) -> None:
        self.message.text = text
        self.message.classes(replace="message failed" if failed else "message")
