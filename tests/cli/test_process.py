import shutil
import subprocess
import sys

import pytest

from facekit.synthetic import write_scans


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


@pytest.mark.parametrize(("ending", "code"), [("return 0", 0), ("return 143", 143), ("raise KeyError", 1)])
def test_a_quick_exit_loses_no_output_thread_or_handler(ending, code, tmp_path):
    script = f"""
import atexit, tempfile, threading
from facekit.cli.process import exit_after
def work():
    global folder
    folder = tempfile.TemporaryDirectory(dir={str(tmp_path)!r})
    atexit.register(print, "handler", end="")
    threading.Thread(target=lambda: threading.main_thread().join() or print("thread")).start()
    print("result")
    {ending}
exit_after(work)
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (ended.returncode, ended.stdout) == (code, "result\nthread\nhandler")
    assert not list(tmp_path.iterdir())


def test_an_audit_of_labels_alone_imports_no_lightning(tmp_path):
    scans = write_scans(tmp_path, subjects=6, replicates=1, pitch=8.0)
    shutil.rmtree(scans.scans)
    script = """
import sys
from facekit.cli.main import main
sys.exit(main() or ", ".join({"lightning", "torchvision", "tensorboard"} & set(sys.modules)) or 0)
"""
    command = [sys.executable, "-c", script, "audit", scans.labels, "--out", tmp_path / "run"]
    ended = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert ended.returncode == 0, ended.stdout
    assert "No scans were read" in ended.stdout
    assert ended.stdout.endswith("report.html\n")
