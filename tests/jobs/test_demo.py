"""tests/test_docs.py runs the whole demo, as the README gives it."""

from facekit.cli.main import main


def test_an_earlier_result_stops_the_demo_before_it_writes(tmp_path):
    (tmp_path / "correct").mkdir()
    (tmp_path / "correct/summary.json").write_text("{}")
    assert main(["demo", "--out", str(tmp_path)]) == 2
    assert [path.name for path in tmp_path.iterdir()] == ["correct"]
