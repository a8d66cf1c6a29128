"""facekit removes or replaces only what it wrote, and nobody reads half a result."""

import itertools
import json
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

import facekit
from facekit.errors import InputError
from facekit.io.formats import read_labels
from facekit.io.label_formats.coco import write_coco
from facekit.io.runs.contents import files_in
from facekit.io.runs.journal import JOURNAL
from facekit.io.runs.output import Output, generating
from tests.label_files import faces


class Killed(BaseException):
    pass


@contextmanager
def killed_at(step):
    """Stop before that many files were moved or removed."""
    count = itertools.count()

    def counted(function):
        def call(path, *arguments, **more):
            if path.name != ".facekit-lock" and next(count) == step:
                raise Killed
            return function(path, *arguments, **more)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in ("replace", "unlink"):
            patch.setattr(Path, name, counted(getattr(Path, name)))
        yield


def contents(folder):
    return {name: (folder / name).read_bytes() for name in files_in(folder) if (folder / name).is_file()}


def put(path, text="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def publish(out, text, names=("labels.csv", "tps/labels.tps"), overwrite=True):
    with Output(out, overwrite, {name.split("/")[0] for name in names}) as output, output.publishing() as draft:
        for name in names:
            put(draft / name, text)


@pytest.fixture
def source(tmp_path):
    write_coco(faces(tmp_path / "a"), tmp_path / "a/labels.json")
    return tmp_path / "a/labels.json"


def test_overwriting_removes_the_old_result_and_nothing_else(tmp_path):
    publish(tmp_path, "old")
    mine = ["notes.txt", "tps/analysis.R", "tensorboard/3fa9c1d3fa9c/events", ".facekit-work/draft/a", ".facekit-lock"]
    for name in mine:
        put(tmp_path / name)
    with pytest.raises(InputError, match="--overwrite"):
        publish(tmp_path, "new", overwrite=False)
    publish(tmp_path, "new")
    publish(tmp_path, "newer", ["labels.json"])
    assert set(contents(tmp_path)) == {*mine, "labels.json", "summary.json"}


@pytest.mark.parametrize("name", ["labels.csv", "tps/labels.tps", "summary.json", "tps/other.tps", "pts/a.pts"])
def test_an_edit_or_a_file_in_the_way_stops_the_command_before_its_work(tmp_path, name):
    publish(tmp_path, "old")
    put(tmp_path / name, (tmp_path / name).read_text() + " " if (tmp_path / name).exists() else "mine")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=name), Output(tmp_path, True, ["tps", "pts"]):
        pytest.fail("The work began.")
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["labels.csv", "noise.csv"])
def test_a_file_that_appears_or_changes_during_the_work_stays(tmp_path, name):
    publish(tmp_path, "old")
    with pytest.raises(InputError, match=name), Output(tmp_path, True) as output, output.publishing() as draft:
        put(draft / "noise.csv", "new")
        put(tmp_path / name)
    assert (tmp_path / name).read_text() == "mine" and (tmp_path / "tps/labels.tps").read_text() == "old"


@pytest.mark.parametrize("name", ["labels.csv", "tps", ".facekit-work", ".facekit-lock", "noise.csv"])
def test_nothing_is_written_or_removed_through_a_link(tmp_path, name):
    publish(out := tmp_path / "out", "old")
    if (out / name).exists():
        (out / name).rename(tmp_path / "elsewhere")
    (out / name).symlink_to(tmp_path / "elsewhere")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=name):
        publish(out, "new", ["labels.csv", "noise.csv", "tps/labels.tps"])
    assert contents(tmp_path) == before and (out / name).is_symlink()


def test_a_listed_name_cannot_lead_out_of_the_folder(tmp_path):
    publish(out := tmp_path / "out", "old")
    digest = json.loads((out / "summary.json").read_text())["digests"]["labels.csv"]
    outside = put(tmp_path / "outside", "old")
    with killed_at(1), pytest.raises(Killed):
        publish(out, "new")
    head, journal = (out / JOURNAL).read_text().splitlines()
    journal = json.loads(journal)
    journal["digests"] |= {name: [digest] for name in ("../outside", str(outside), "tps/../../outside")}
    (out / JOURNAL).write_text(f"{head}\n{json.dumps(journal)}")
    publish(out, "new")
    assert outside.read_text() == "old"


def test_on_a_disk_that_ignores_case_an_old_file_makes_way_for_its_new_spelling(tmp_path):
    publish(tmp_path, "old", ["a.pts"])
    if not (tmp_path / "A.pts").exists():
        (tmp_path / "A.pts").hardlink_to(tmp_path / "a.pts")
    publish(tmp_path, "new", ["A.pts"])
    assert set(contents(tmp_path)) == {"A.pts", "summary.json"}


@pytest.mark.parametrize("name", [".", "labels.csv", "tps/mine.ply", "x/../labels.csv"])
def test_an_input_is_never_written_over(tmp_path, name):
    with (
        pytest.raises(InputError, match="is an input"),
        Output(tmp_path, True, ["labels.csv", "tps"], [tmp_path / name]),
    ):
        pass


def test_a_folder_has_one_writer_and_a_helper_process_is_not_a_second(tmp_path):
    with Output(tmp_path):
        with pytest.raises(InputError, match="in use"), Output(tmp_path, wait=0):
            pass
        with Output(tmp_path, helper=True) as helper:
            helper.reserve(["labels.csv"])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("earlier", [None, "yolo"])
def test_a_kill_at_any_step_leaves_no_part_to_read_and_the_same_command_finishes(source, tmp_path, earlier):
    out, refused = tmp_path / "runs/out", 0
    (tmp_path / "link").symlink_to(out / "labels")
    for step in itertools.count():
        shutil.rmtree(out, ignore_errors=True)
        if earlier:
            facekit.convert(source, out, to=earlier)
        try:
            with killed_at(step):
                facekit.convert(source, out, to="yolo", overwrite=bool(earlier))
            break
        except Killed:
            pass
        if (out / JOURNAL).exists():
            refused += 1
            for path in (out, out / "data.yaml", out / "images/train", out / "labels/train", tmp_path / "link"):
                with pytest.raises(InputError, match="half written" if path.exists() else "no such"):
                    read_labels(path)
            with pytest.raises(InputError, match="holds no"):
                read_labels(out.parent)
        facekit.convert(source, out, to="yolo", overwrite=bool(earlier))
        assert len(read_labels(out)) == 4
    assert refused >= 10


def test_a_project_with_images_and_labels_is_not_overwritten(source, tmp_path):
    before = {name: put(tmp_path / "project" / name).read_bytes() for name in ("images/me.jpg", "labels/me.txt")}
    for overwrite in (False, True):
        with pytest.raises(InputError, match=r"images/me\.jpg") as refusal:
            facekit.convert(source, tmp_path / "project", to="yolo", overwrite=overwrite)
        assert "--overwrite" not in str(refusal.value) and contents(tmp_path / "project") == before


@pytest.mark.parametrize("lost", ["p1.jpg", "*"])
def test_media_that_are_not_found_cannot_be_copied(source, tmp_path, lost):
    for path in (tmp_path / "a/images").glob(lost):
        path.unlink()
    with pytest.raises(InputError, match="--copy-media finds no photo"):
        facekit.convert(source, tmp_path / "out", to="coco", copy_media=True)
    assert not (tmp_path / "out").exists()


def test_generated_inputs_replace_only_their_like(tmp_path):
    def generate(text):
        with generating(tmp_path) as draft:
            put(draft / "a.json", text)
            put(draft / "b.json", "same")

    put(tmp_path / "b.json", "same")
    for text in ("first", "first", "second"):
        generate(text)
        assert (tmp_path / "a.json").read_text() == text
    put(tmp_path / "a.json")
    with pytest.raises(InputError, match=r"a\.json"):
        generate("third")
    assert (tmp_path / "a.json").read_text() == "mine"
