"""When to learn again, and which items to estimate meanwhile."""

import asyncio
import math
import sys
import time
from collections.abc import Callable

import numpy as np

from facekit.errors import InputError
from facekit.labels import LabelSet, Status
from facekit.labels.progress import exact_points, teaching, waiting
from facekit.report.wording import counted
from facekit.review.labelling.learner import Learner
from facekit.review.labelling.session import LabellingSession

ITEMS_AT_ONCE = 8
LEAST_AHEAD = 32
SECONDS_FOR_AN_ITEM = 2  # of a quick person
GROWTH = 0.2  # the share of new or changed items that is worth learning again
SECONDS_BETWEEN_LOOKS = 0.1


class Schedule:
    """Before it learns again, there are enough proposals to last for as long as that took the time before."""

    def __init__(self, session: LabellingSession, learner: Learner) -> None:
        self.session, self.learner = session, learner
        self._has_model, self._reserve, self._failure = False, 0, ""
        finished = session.labelling.is_finished(session.reviewed.base)
        self._tried = _by_row(self._lesson()) if finished else None

    async def run(self, changed: Callable[[], None]) -> None:
        """Follow the session until cancelled."""
        session, idle_at = self.session, None
        try:
            await asyncio.to_thread(self.learner.warm_up)
            while True:
                if (state := (session.changes.total(), session.labels.scheme, session.shown())) == idle_at:
                    await asyncio.sleep(SECONDS_BETWEEN_LOOKS)
                elif not await self.step(changed):
                    idle_at = state
        finally:
            self.learner.kill()  # A thread waits for its answer.

    async def step(self, changed: Callable[[], None]) -> bool:
        """Learn, or estimate a few items; False if neither is due. After a failure, the next item tries again."""

        def say(activity: str) -> None:
            self.session.activity = activity
            changed()

        try:
            if self._is_due(lesson := self._lesson()):
                count = int(lesson.known.any(1).sum())
                say(f"Learning from {counted(count, 'item')}…" if count else "Learning…")
                await self._learn(lesson)
            elif rows := self._stale():
                say("Making proposals…")
                await self._propose(rows)
            else:
                say(self._failure)
                return False
        except (InputError, OSError) as error:
            self._has_model, self._failure = False, f"No new proposals. {error}"
            print(self._failure, file=sys.stderr)
        return True

    async def _learn(self, lesson: LabelSet) -> None:
        self._tried, start = _by_row(lesson), time.monotonic()
        await asyncio.to_thread(self.learner.learn, lesson)
        self._has_model, self._failure = True, ""
        self._reserve = math.ceil((time.monotonic() - start) / SECONDS_FOR_AN_ITEM)
        self.session.fresh.clear()

    async def _propose(self, rows: list[int]) -> None:
        session = self.session
        base, decided = session.reviewed.base.labels.select(rows), session.labels.select(rows)
        found = await asyncio.to_thread(self.learner.locate, exact_points(base, decided))
        if session.labels.scheme is decided.scheme:  # Or else the folder was written anew.
            session.take(found, rows)

    def _lesson(self) -> LabelSet:
        """The labels to learn from. An item that is being worked on is left out."""
        labels = self.session.labels
        rows, unfinished = teaching(labels), waiting(labels).any(1)
        rows[[row for row in self.session.shown() if unfinished[row]]] = False
        return labels.keep(labels.known & rows[:, None])

    def _is_due(self, lesson: LabelSet) -> bool:
        labels, labelling = self.session.labels, self.session.labelling
        if not (waiting(labels).any() and labelling.can_learn(lesson)):
            return False
        if self._tried is None:
            return True
        changed = len({row for row, _ in _by_row(lesson).items() ^ self._tried.items()})
        if not self._has_model:
            return changed > 0
        if changed < max(1, GROWTH * len(self._tried)) or labelling.job.options.model:
            return False
        ready = (labels.status == Status.ESTIMATED).any(1).sum()
        return bool(self.session.fresh and ready >= self._reserve) or not self._stale()

    def _stale(self) -> list[int]:
        """The next few items that the latest model has not seen, starting with those on show that lack proposals."""
        if not self._has_model:
            return []
        session = self.session
        lacking = [row for row in session.shown() if (session.labels.status[row] == Status.MISSING).any()]
        rows = dict.fromkeys([*lacking, *session.queue.upcoming(max(LEAST_AHEAD, self._reserve))])
        return [row for row in rows if row not in session.fresh][:ITEMS_AT_ONCE]


def _by_row(lesson: LabelSet) -> dict[int, bytes]:
    return {row: lesson.points[row].tobytes() for row in np.flatnonzero(lesson.known.any(1)).tolist()}
