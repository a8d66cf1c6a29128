import json
from pathlib import Path

import pytest

from facekit.errors import InputError
from facekit.io.runs.work_folder import WorkFolder, check_output


def drafted(out, text, names=("labels.csv", "noise.csv")):
    work = WorkFolder(out, "0123456789ab")
    draft = work.draft()
    for name in names:
        (draft / name).write_text(text)
    (draft / "summary.json").write_text(json.dumps({"files": [*names, "summary.json"]}))
    return work


def test_overwriting_removes_the_old_result_and_nothing_else(tmp_path):
    drafted(tmp_path, "old").publish(False)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        check_output(tmp_path, [], False)
    drafted(tmp_path, "new", ["labels.json"]).publish(True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["labels.json", "notes.txt", "summary.json"]


def test_a_users_own_file_is_not_replaced(tmp_path):
    (tmp_path / "noise.csv").write_text("mine")
    with pytest.raises(InputError, match=r"noise\.csv"):
        drafted(tmp_path, "new").publish(False)
    assert (tmp_path / "noise.csv").read_text() == "mine"


@pytest.mark.parametrize("name", [".", "labels.csv", "model.ckpt"])
def test_an_input_is_never_written_over(tmp_path, name):
    with pytest.raises(InputError, match="is an input"):
        check_output(tmp_path, [tmp_path / name], True)


def test_a_stop_while_moving_leaves_no_summary_and_the_next_run_goes_on(tmp_path, monkeypatch):
    replace = Path.replace

    def failing(path, target):
        if path.name == "summary.json":
            raise OSError("No space left on device")
        return replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(Path, "replace", failing)
        drafted(tmp_path, "first").publish(False)
    assert not (tmp_path / "summary.json").exists()
    check_output(tmp_path, [], False)
    drafted(tmp_path, "second").publish(False)
    assert (tmp_path / "labels.csv").read_text() == "second"
