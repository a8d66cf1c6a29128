import os

import pytest

from facekit.errors import InputError
from facekit.io.runs.decisions import LOG, Decision, append_log, read_log, standing
from facekit.io.runs.lock import sole_writer


def move(x=1 / 3):
    return Decision("move", 'a "}\n\u2028é', "=1+1", (x, 2.0), box=(0, 0, 5, 5))


def test_a_log_cut_at_any_byte_keeps_what_was_confirmed_and_goes_on(tmp_path):
    first, second, third = move(), move(2), move(3)
    append_log(tmp_path, [first])
    start = (tmp_path / LOG).stat().st_size
    append_log(tmp_path, [second])
    whole = (tmp_path / LOG).read_bytes()
    for end in range(start, len(whole) + 1):
        (tmp_path / LOG).write_bytes(whole[:end])
        kept = [first, second] if end >= len(whole) - 1 else [first]
        assert read_log(tmp_path) == kept
        append_log(tmp_path, [third])
        assert read_log(tmp_path) == [*kept, third]


def test_the_line_is_synced_before_the_call_returns(tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda _: synced.append(read_log(tmp_path)))
    append_log(tmp_path, [decision := move()])
    assert synced[0] == [decision]


def test_a_failed_write_leaves_no_decision(tmp_path, monkeypatch):
    def full(_):
        raise OSError("No space left on device")

    append_log(tmp_path, [first := move()])
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        append_log(tmp_path, [move(2)])
    assert read_log(tmp_path) == [first]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("rubbish", "line 2: not a decision"),
        ('{"format": 1, "action": "move", "item": "a", "landmark": "b"}', "line 2: not a decision"),
        ('{"format": 99, "new": 1}', "Upgrade facekit"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, message):
    append_log(tmp_path, [move()])
    (tmp_path / LOG).write_text((tmp_path / LOG).read_text() + line + "\n")
    with pytest.raises(InputError, match=message):
        read_log(tmp_path)


def test_undoing_brings_back_the_decision_before():
    first, second = move(), move(2)
    assert standing([first, second, Decision("undo", "a", "b", undoes=second.id)]) == [first]


def test_one_writer_at_a_time(tmp_path):
    with sole_writer(tmp_path), pytest.raises(InputError, match="in use"), sole_writer(tmp_path):
        pass
