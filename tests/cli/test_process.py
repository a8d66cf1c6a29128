import shutil
import subprocess
import sys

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
