"""Debian's Firefox, driven over WebDriver BiDi through the few calls of Playwright that `driving.py` makes.

Playwright itself sends it a command that the long-term release lacks.
"""

import json
import subprocess
import time
from contextlib import contextmanager
from itertools import count

from websockets.sync.client import connect

KEYS = {"Backspace": "\ue003", "Enter": "\ue006", "Shift": "\ue008"}
KEYS |= {"ArrowLeft": "\ue012", "ArrowUp": "\ue013", "ArrowRight": "\ue014"}
SECONDS_TO_START = 120


@contextmanager
def firefox(program, profile, viewport, errors):
    """Yield a browser context. Script errors are added to `errors`."""
    command = [program, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            port, end = profile / "WebDriverBiDiServer.json", time.monotonic() + SECONDS_TO_START
            while not (port.exists() and port.stat().st_size) and time.monotonic() < end:
                time.sleep(0.1)
            address = "ws://{ws_host}:{ws_port}/session".format(**json.loads(port.read_text()))
            with connect(address, proxy=None, ping_interval=None, max_queue=None) as socket:
                yield Context(socket, viewport, errors)
        finally:
            process.terminate()


class Context:
    def __init__(self, socket, viewport, errors):
        self.socket, self.viewport, self.errors, self.numbers = socket, viewport, errors, count()
        self.send("session.new", capabilities={})
        self.send("session.subscribe", events=["log.entryAdded"])

    def send(self, method, **params):
        self.socket.send(json.dumps({"id": (number := next(self.numbers)), "method": method, "params": params}))
        while (reply := json.loads(self.socket.recv(SECONDS_TO_START))).get("id") != number:
            if (event := reply["params"])["type"] == "javascript" and event["level"] == "error":
                self.errors.append(event["text"])
        assert reply["type"] == "success", reply
        return reply["result"]

    def add_init_script(self, script):
        self.send("script.addPreloadScript", functionDeclaration=f"() => {script}")

    def new_page(self):
        return Page(self)


class Page:
    def __init__(self, context):
        self.context, self.id = context, context.send("browsingContext.create", type="window")["context"]
        self.send("browsingContext.setViewport", viewport=context.viewport)
        self.keyboard, self.mouse = Keyboard(self), Mouse(self)

    def send(self, method, **params):
        return self.context.send(method, context=self.id, **params)

    def goto(self, url):
        self.send("browsingContext.navigate", url=url, wait="complete")

    def close(self):
        self.send("browsingContext.close")

    def evaluate(self, expression):
        script = {"expression": f"JSON.stringify(({expression}) ?? null)", "awaitPromise": False}
        done = self.context.send("script.evaluate", target={"context": self.id}, **script)
        assert done["type"] == "success", done
        return json.loads(done["result"]["value"])

    def act(self, kind, *actions):
        self.send("input.performActions", actions=[{"type": kind, "id": kind, "actions": actions}])


class Keyboard:
    def __init__(self, page):
        self.page = page

    def down(self, *keys, kind="keyDown"):
        self.page.act("key", *({"type": kind, "value": KEYS.get(key, key)} for key in keys))

    def up(self, *keys):
        self.down(*keys, kind="keyUp")

    def press(self, chord):
        self.down(*chord.split("+"))
        self.up(*reversed(chord.split("+")))


class Mouse:
    DOWN, UP = ({"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp"))

    def __init__(self, page):
        self.page = page

    def move(self, x, y, steps=1):
        self.page.act("pointer", {"type": "pointerMove", "x": x, "y": y, "duration": 20 * (steps - 1)})

    def down(self):
        self.page.act("pointer", self.DOWN)

    def up(self):
        self.page.act("pointer", self.UP)

    def click(self, x, y):
        self.move(x, y)
        self.page.act("pointer", self.DOWN, self.UP)

    def dblclick(self, x, y, delay):
        self.move(x, y)
        self.page.act("pointer", self.DOWN, self.UP, {"type": "pause", "duration": delay}, self.DOWN, self.UP)
