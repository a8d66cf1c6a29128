"""`uv run --module`, for a machine that has no uv. Any Python 3 that has pip or venv can start it.

python3 bootstrap.py facekit demo --out runs/demo
python3 bootstrap.py --extra vtk pytest
"""

import os
import shutil
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parent
TOOLS = ROOT / ".uv"


def find_uv():
    return shutil.which("uv") or shutil.which("uv", path=TOOLS / "bin")


def install_uv():
    """Put uv into the checkout, and leave the machine's Python as it is."""
    print(f"Installing uv into {TOOLS}", file=sys.stderr)
    with tempfile.TemporaryDirectory() as scratch:
        python = sys.executable
        if not find_spec("pip"):
            if not find_spec("ensurepip"):
                sys.exit(f"{python} has no pip. Install uv or pip: on Debian and Ubuntu, `apt install python3-pip`.")
            subprocess.check_call([python, "-m", "venv", scratch])
            python = Path(scratch, "Scripts" if os.name == "nt" else "bin", "python")
        if subprocess.call([python, "-m", "pip", "install", "-q", "--only-binary=uv", "-U", "--target", TOOLS, "uv"]):
            sys.exit("uv could not be installed. Check the connection, and run this again.")


def main(arguments):
    if not arguments:
        sys.exit(__doc__)
    if not find_uv():
        install_uv()
    if "PYENV_VERSION" in os.environ:  # pyenv sets it to this Python's version, which hides its others from uv
        os.environ["PYENV_VERSION"] = (ROOT / ".python-version").read_text().strip()
    command = [find_uv(), "run", "--project", str(ROOT), "--module", *arguments]
    if os.name == "nt":  # there, exec would hand the console back at once
        sys.exit(subprocess.call(command))
    os.execv(command[0], command)


if __name__ == "__main__":
    main(sys.argv[1:])
