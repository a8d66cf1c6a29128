"""Options of the review page."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class PageOptions:
    """How the page is served.

    Args:
        port: The port to listen on, at 127.0.0.1. With 0, any free one.
        browser: Open the page in the default browser.
    """

    port: int = 0
    browser: bool = True


@dataclass(frozen=True)
class ReviewOptions(PageOptions):
    """Check and fix a result in the browser, most doubtful points first.

    Args:
        folder: The folder of a finished run.
        media: The folder of the photos or scans, if they have moved since the run.
    """

    folder: str
    media: str | None = None
