"""report.html, and the delays of the review page in Chromium."""

import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from playwright.sync_api import Page, sync_playwright

from benchmarks.speed.bench import Bench, Row, Timing, timed
from benchmarks.speed.made_up import photo_set, range_image, scan_set
from facekit.io.run_folder import write_result
from facekit.io.runs.result import Result, Suspects
from facekit.jobs.consistency import measure_consistency
from facekit.labels import LabelSet, Status
from facekit.options.consistency import ConsistencyOptions
from facekit.report.page import write_report

SMALL, ROUNDS = 100, 5
READY = ".live[data-ready=true]"
# Times the next `event` until a frame in which the part at `selector` has changed and the item is drawn.
STOPWATCH = """([event, selector]) => {
  const text = () => document.querySelector(selector).textContent;
  window.elapsed = new Promise((done) => addEventListener(event, () => {
    const start = performance.now(), before = text();
    const look = () => {
      const spent = performance.now() - start;
      if (text() !== before && document.querySelector(".live").dataset.ready === "true") done(spent);
      else spent > 20000 ? done(NaN) : requestAnimationFrame(look);
    };
    requestAnimationFrame(look);
  }, { once: true, capture: true }));
}"""


def rows(bench: Bench) -> Iterator[Row]:
    photos, scans, vertices = bench.size(25_000, SMALL), bench.size(5_000, SMALL), bench.size(2_000_000, 22_000)
    cases = [
        (f"{SMALL} photos", partial(_transfer, bench, SMALL)),
        (f"{photos:,} photos", partial(_transfer, bench, photos)),
        (f"{SMALL} scans", partial(_audit, bench, SMALL, 22_000)),
        (f"{scans:,} scans", partial(_audit, bench, scans, 22_000)),
        (f"2 scans of {vertices:,} vertices", partial(_audit, bench, 2, vertices)),
    ]
    for number, (name, make) in enumerate(cases):
        (folder := bench.scratch / str(number)).mkdir()
        result = make(folder)
        report = timed(partial(write_report, result, folder / "report.html"), repeats=3)
        yield Row(f"`report.html`, {name}", report, note=f"{(folder / 'report.html').stat().st_size / 1e6:.2f} MB")
        write_result(result, folder)
        if browser := shutil.which("chromium"):
            yield _review(name, folder, browser)
        else:
            print("The review page is left out, because chromium is not on PATH.", file=sys.stderr)


def _result(job: str, folder: Path, labels: LabelSet, old: np.ndarray, **more: object) -> Result:
    counts = {"items": len(labels), "landmarks": len(labels.scheme), "suspects": 0, "points": {}}
    return Result(folder, labels, old, {"job": job, "counts": counts, "warnings": [], "flagged": []}, **more)


def _transfer(bench: Bench, count: int, folder: Path) -> Result:
    labels = photo_set(bench, count)
    radius90 = np.random.default_rng(0).uniform(2, 6, labels.status.shape).round(2)
    labels = replace(labels, status=np.full_like(labels.status, Status.ESTIMATED), radius90=radius90)
    return _result("transfer", folder, labels, labels.points * np.nan)


def _audit(bench: Bench, count: int, vertices: int, folder: Path) -> Result:
    """The items take turns on a few files, more than the page keeps in memory."""
    files = [bench.scratch / f"{vertices}-{number}.ply" for number in range(min(count, 10))]
    range_image(vertices).export(files[0])
    for file in files[1:]:
        shutil.copyfile(files[0], file)
    labels = scan_set(count)
    labels = replace(labels, items=tuple(replace(i, media=files[n % len(files)]) for n, i in enumerate(labels.items)))
    score = np.random.default_rng(0).exponential(1, labels.status.shape)
    suspects = Suspects(score, np.where(score > 3, "slip", "ok").astype(object), labels.points + 3)
    found = measure_consistency(labels, ConsistencyOptions())
    result = _result("audit", folder, labels, labels.points, ranking=suspects, tables=found.tables)
    return replace(result, summary=result.summary | found.summary)


def _review(name: str, folder: Path, browser: str) -> Row:
    """The row times the command until the first item is drawn; its CPU time is the server's by then.

    Memory is the server's peak. Without a GPU, Chromium draws scans on the same cores.
    """
    command = [sys.executable, "-m", "facekit", "review", folder, "--browser=false"]
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=browser, args=["--enable-unsafe-swiftshader"])
        page, start = chromium.new_page(viewport={"width": 1360, "height": 820}), time.perf_counter()
        page.set_default_timeout(120_000)
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                page.goto(server.stdout.readline().split()[-1])
                page.wait_for_selector(READY)
                seconds, (cpu_seconds, _) = time.perf_counter() - start, _usage(server.pid)
                decision, other = np.nanmedian([_delays(page) for _ in range(1 if "vertices" in name else ROUNDS)], 0)
                _, memory = _usage(server.pid)
            finally:
                server.terminate()
                server.communicate()
    note = f"Then {decision:.0f} ms from accepting to the next point, and {other:.0f} ms to any other item."
    return Row(f"`review` until its first item shows, {name}", Timing(seconds, cpu_seconds, None, memory), note=note)


def _usage(process: int) -> tuple[float, float]:
    """The CPU seconds and the peak memory of a running process, on Linux."""
    ticks = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[11:13]
    peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[1]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), 1024 * int(peak)


def _delays(page: Page) -> tuple[float, float]:
    page.wait_for_timeout(500)
    page.evaluate(STOPWATCH, ["keydown", ".progress"])
    page.keyboard.press("a")
    decision = page.evaluate("window.elapsed")
    page.wait_for_timeout(500)
    page.evaluate(STOPWATCH, ["pointerup", ".item-name"])
    page.locator(".entry:not(.current)").first.click()
    return decision, page.evaluate("window.elapsed")
