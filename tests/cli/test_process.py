import subprocess
import sys


def test_nothing_is_printed_after_the_result():
    """Triton, which torch's compiler imports, lists its objects at exit if the garbage collector cannot reach them."""
    script = """
import contextlib
from facekit.cli.main import main
with contextlib.suppress(ImportError):
    import triton
raise SystemExit(main())
"""
    ended = subprocess.run([sys.executable, "-c", script, "convert", "--help"], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (0, "")
