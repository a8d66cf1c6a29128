"""decisions.jsonl: what a person decided in a review, as a log that only grows.

Each line is one JSON object that names its format version. Undoing is a new line, so logs can be merged by id.
"""

import json
import math
import os
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from facekit.errors import InputError

LOG = "decisions.jsonl"
FORMAT_VERSION = 3
PLACING = ("click", "move", "accept", "keep")
ACTIONS = (*PLACING, "absent", "add", "delete", "undo")

Point = tuple[float, ...]


@dataclass(frozen=True)
class Decision:
    """One decision on one point or one whole object, and what the input looked like when it was made.

    Attributes:
        action: A `click` gives a point its first label, which is then `given`. The others of `PLACING` review one.
        landmark: Empty for `add` and `delete`, and for an `undo` of those.
        position: Where the person put the point; None unless the action is one of `PLACING`.
        original: The point's position in the job's input, or the centre of a deleted object's; None if it had none.
        media: The name of the item's photo or scan.
        digest: A digest of that file.
        undoes: For `undo`, the id of the decision that no longer stands.
        object_class: For `add`, the new object's class.
        alike: For `delete`, how many objects of the photo had this box and this centre. For `add`, this box.
    """

    action: str
    item: str
    landmark: str
    position: Point | None = None
    original: Point | None = None
    rater: str = ""
    trial: str = ""
    media: str = ""
    digest: str = ""
    box: Point | None = None
    undoes: str = ""
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    time: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="milliseconds"))
    object_class: str = ""
    alike: int = 0

    @property
    def action_id(self) -> str:
        """The decisions that one action made share it, and are undone together."""
        return self.id.partition("-")[0]

    def __post_init__(self) -> None:
        if self.action not in ACTIONS:
            raise ValueError(f"unknown action {self.action!r}")
        if (self.position is None) == (self.action in PLACING):
            raise ValueError(f"the position does not fit the action {self.action!r}")
        if self.action == "add" and len(self.box or ()) != 4:
            raise ValueError("an added object needs a box")
        if not all(map(math.isfinite, (*(self.position or ()), *(self.original or ())))):
            raise ValueError("a coordinate is not finite")


@dataclass(frozen=True)
class Conflict:
    """A decision that is not applied, because the input has changed since it was made."""

    decision: Decision
    cause: str


def as_one_action(decisions: Sequence[Decision]) -> list[Decision]:
    """Give each the id of the first, followed by its own number, and the first's time."""
    first = decisions[0]
    return [first, *(replace(d, id=f"{first.id}-{n}", time=first.time) for n, d in enumerate(decisions[1:], 1))]


def read_log(folder: Path) -> list[Decision]:
    """Every line of a folder's log, oldest first. A last line that a crash cut short was never confirmed."""
    path = folder / LOG
    lines = path.read_bytes().split(b"\n") if path.exists() else []
    decisions = []
    for number, line in enumerate(lines, 1):
        if not line.strip() or (number == len(lines) and _is_cut_short(line)):
            continue
        try:
            record = json.loads(line)
            if (version := record.pop("format")) <= FORMAT_VERSION:
                values: dict = {k: tuple(v) if isinstance(v, list) else v for k, v in record.items()}
                decisions.append(Decision(**values))
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise InputError(f"{path}, line {number}: not a decision ({error}). Repair or delete that line.") from error
        if version > FORMAT_VERSION:
            raise InputError(f"{path}, line {number}: a later facekit wrote it (format {version}). Upgrade facekit.")
    return decisions


def append_log(folder: Path, decisions: Sequence[Decision]) -> None:
    """Add lines, and return only when they are on the disk. The caller is the `sole_writer`."""
    if not decisions:
        return
    text = "".join(json.dumps(_record(decision)) + "\n" for decision in decisions)
    new = not (folder / LOG).exists()
    with (folder / LOG).open("a+b", buffering=0) as file:
        file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
        if file.read(1) not in (b"", b"\n"):
            file.seek(0)
            tail = file.read().rpartition(b"\n")[2]
            if _is_cut_short(tail):
                file.truncate(file.tell() - len(tail))
            else:
                text = "\n" + text
        end = file.seek(0, os.SEEK_END)
        try:
            if file.write(text.encode()) < len(text):
                raise OSError(f"{folder / LOG}: the disk is full.")
            os.fsync(file.fileno())
        except OSError:
            file.truncate(end)
            raise
    if new and os.name == "posix":
        directory = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(directory)
        finally:
            os.close(directory)


def in_order(log: Iterable[Decision]) -> list[Decision]:
    """Oldest first. A log that was merged from several is not."""
    return sorted(log, key=lambda decision: decision.time)


def standing(log: Iterable[Decision]) -> list[Decision]:
    """The decisions that were not undone, oldest first. On one point, the last of them holds."""
    log = in_order(log)
    undone = {decision.undoes for decision in log}
    return [decision for decision in log if decision.action != "undo" and decision.id not in undone]


def _record(decision: Decision) -> dict[str, object]:
    """A line has the earliest format that can hold it: 2 for a whole object, and 3 for a click."""
    record = asdict(decision)
    if decision.landmark:
        del record["object_class"], record["alike"]
    return {"format": 3 if decision.action == "click" else 1 if decision.landmark else 2} | record


def _is_cut_short(line: bytes) -> bool:
    """Whether this is the start of a decision, or the zeros that a power cut leaves, and not someone's own text."""
    try:
        json.loads(line)
    except ValueError:
        return b'{"format": '.startswith(line.rstrip(b"\0")[:11])
    return False
