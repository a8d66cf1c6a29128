"""`facekit review`: serve the page on this machine until it is stopped."""

import asyncio
import secrets
import signal
import socket
import sys
import threading
import time
import webbrowser
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name

from facekit.errors import InputError
from facekit.io.run_folder import is_run_folder
from facekit.io.runs.decisions import LOG
from facekit.io.runs.journal import Journal, require_whole
from facekit.io.runs.lock import sole_writer
from facekit.io.runs.result import Result
from facekit.options.review import ReviewOptions
from facekit.review.session import Session

LOOPBACK = "127.0.0.1"
SECONDS_BEFORE_SAVING = 0.2
POINTS_PER_SECOND_OF_PAUSE = 50_000
PAGE = "facekit.review.page:Page"

# Runs beside the server, and is given a function that brings all pages up to date.
Background = Callable[[Callable[[], None]], Coroutine[None, None, None]]


def run(options: ReviewOptions) -> Result:
    """Review a run folder. On Ctrl+C, bring its files, its exports and its report up to date."""
    folder = Path(options.folder)
    require_whole(folder)
    if not is_run_folder(folder):
        raise InputError(
            f"{folder} is not a run folder. Name the --out folder of an audit, a correction or a transfer."
        )
    with sole_writer(folder), listen(options.port) as listener:
        session = Session(folder, options.media)
        if Journal.read(folder) or _written(folder / LOG) > _written(folder / "report.html"):
            session.catch_up()  # The last review was killed.
        serve(session, listener, options.browser)
        return session.catch_up() if session.changed else session.reviewed.result()


def _written(path: Path) -> int:
    return path.stat().st_mtime_ns if path.exists() else 0


def listen(port: int) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, port))
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on port {port} ({error}). Give another --port, or leave it out.") from error


def serve(session: Session, listener: socket.socket, browser: bool, page: str = PAGE, *background: Background) -> None:
    """Return on Ctrl+C or SIGTERM. `page` names the class of the pages."""
    # uvicorn stops on a signal and then raises it again, and SIGTERM's default would skip the last save.
    handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt):
            asyncio.run(_serve(session, listener, browser, page, background))
    finally:
        signal.signal(signal.SIGTERM, handler)


async def _serve(
    session: Session, listener: socket.socket, browser: bool, page_name: str, background: Sequence[Background]
) -> None:
    import uvicorn
    from fastapi import FastAPI, Response
    from nicegui import app, ui

    from facekit.review.guard import Guard
    from facekit.review.media import load_media
    from facekit.review.page import Page

    pages: list[Page] = []
    page_class = resolve_name(page_name)

    def refresh_all() -> None:
        for page in pages:
            page.refresh()

    @ui.page("/", response_timeout=60)
    def index() -> None:
        pages.append(page := page_class(session, refresh_all))
        ui.context.client.on_delete(lambda: pages.remove(page))

    @app.get("/media/{row}")
    def media(row: int) -> Response:
        if (item := session.item(row)) is None:
            return Response(status_code=404)
        found = load_media(item, session.labels.dimension)
        return Response(found.content, 200 if found.content else 404, {"Cache-Control": "no-store"}, found.type)

    port, token = listener.getsockname()[1], secrets.token_urlsafe(24)
    outer = FastAPI(openapi_url=None)
    ui.run_with(
        outer,
        mount_path=f"/{token}",
        title=f"facekit {page_class.command}",
        tailwind=False,
        binding_refresh_interval=None,
        reconnect_timeout=30,
        gzip_middleware_factory=None,
        show_welcome_message=False,
    )
    address = f"http://{LOOPBACK}:{port}/{token}/"
    print(f"{page_class.command.title()} at {address}\nEach decision is saved at once. Stop with Ctrl+C.", flush=True)
    if browser:
        # A text browser would not return until it is closed.
        threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
    tasks = [asyncio.create_task(work) for work in (_keep_saving(session), *(one(refresh_all) for one in background))]
    config = uvicorn.Config(Guard(outer, token, port), log_level="warning", timeout_graceful_shutdown=2)
    await uvicorn.Server(config).serve([listener])
    for task in tasks:
        task.cancel()


async def _keep_saving(session: Session) -> None:
    """Let the labels' file follow the log when the person pauses. Saving a large set would hold up the page."""
    pause = max(SECONDS_BEFORE_SAVING, session.labels.status.size / POINTS_PER_SECOND_OF_PAUSE)
    while True:
        await asyncio.sleep(SECONDS_BEFORE_SAVING / 2)
        if session.unsaved and time.monotonic() - session.last_change > pause:
            try:
                async with session.writing:
                    await asyncio.to_thread(session.save, session.snapshot())
            except (OSError, InputError) as error:
                print(f"The labels' file is behind the log of decisions: {error}", file=sys.stderr)
