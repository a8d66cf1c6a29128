"""`facekit label`: serve the page while a second process learns, and then estimate the rest."""

import sys

from facekit.errors import InputError
from facekit.io.runs.result import Result
from facekit.jobs.label import FirstItems, first_items, open_labelling
from facekit.options.jobs import LabelOptions
from facekit.review.app import listen, serve
from facekit.review.labelling.learner import Learner
from facekit.review.labelling.schedule import Schedule
from facekit.review.labelling.session import LabellingSession

PAGE = "facekit.review.labelling.page:LabellingPage"


def run(options: LabelOptions) -> Result | FirstItems | None:
    if options.first is not None:
        return first_items(options, options.first)
    if options.out is None:
        raise InputError("Give --out a folder for the labels, or list the items to label first with --first N.")
    with listen(options.port) as listener, open_labelling(options, options.out) as labelling:
        session = LabellingSession(labelling)
        with Learner(labelling.job) as learner:
            session.compare(learner.compare(session.labels))
            serve(session, listener, options.browser, PAGE, Schedule(session, learner).run)
        return stop(session)


def stop(session: LabellingSession) -> Result | None:
    """Leave a whole run folder, also if nothing can be estimated."""
    labelling = session.labelling
    if not len(session.labels.scheme):
        print("No landmark was named, so nothing was written.")
        return None
    if labelling.is_finished(session.reviewed.base):
        return session.reviewed.result()
    if not labelling.can_learn(session.labels):
        print("Nothing is estimated, since no item is labelled yet.")
        return session.catch_up()
    print("Estimating all other items. Your decisions are saved, so Ctrl+C loses nothing.", file=sys.stderr, flush=True)
    session.save(session.snapshot())
    try:
        return labelling.finish(session.reviewed)
    except InputError as error:
        session.catch_up()
        raise InputError(f"Your labels are saved, but the other items were not estimated. {error}") from error
