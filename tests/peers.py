"""Programs that check facekit's work. Most live in interpreters of their own."""

import importlib
import os
import subprocess

import pytest


def peer_python(name):
    """The interpreter that FACEKIT_<NAME>_PYTHON names. Its absence skips a test, except in CI."""
    variable = f"FACEKIT_{name.upper()}_PYTHON"
    if not os.environ.get(variable):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"Set {variable} to an interpreter that has {name}.")
    return os.environ[variable]


def peer_module(name):
    """A package of an extra. Its absence skips a test, except in CI."""
    return importlib.import_module(name) if os.environ.get("CI") else pytest.importorskip(name)


def run_peer(name, script, *arguments):
    """Run a script in a peer's interpreter, and return what it prints."""
    command = [peer_python(name), "-I", "-c", script, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout
