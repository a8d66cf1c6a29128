"""Runs the manual's code in a process that has the wheel's facekit. docs/architecture.md states the rules."""

import contextlib
import io
import os
import re
import runpy
import shlex
import shutil
import sys
import textwrap
from dataclasses import fields, replace
from pathlib import Path
from unittest import mock

import numpy as np
import yaml

ROOT = Path(__file__).parents[1]
NOT_RUN = "# Not run in CI"
OTHER_PROGRAMS = ("pip", "pytest", "micromamba", "tensorboard", "ssh", "apt-get")
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```|(?<=\n\n)((?:    [^\n]*\n)+)", re.DOTALL | re.MULTILINE)


def use_wheel(unpacked, samples):
    sys.path.insert(0, str(unpacked))
    import facekit

    assert Path(facekit.__file__).is_relative_to(unpacked)
    write_stand_ins(samples)


def write_stand_ins(folder):
    """Every file and folder that the manual names, apart from those that its own commands write."""
    from facekit.io.export.write import export
    from facekit.io.label_formats.coco import write_coco
    from facekit.io.label_formats.table import write_table
    from facekit.io.run_folder import write_result
    from facekit.io.runs.result import Result
    from facekit.labels import LabelSet, Scheme
    from facekit.labels.scheme_file import load_scheme
    from facekit.synthetic import make_photos, make_scans
    from facekit.synthetic.files import KNOWN_POINTS
    from tests.pages import summary

    def part(rows, names):
        return faces.select(rows).in_scheme(Scheme(tuple(names)))

    faces = make_photos(folder / "images", 18, 0)
    names, mine = faces.scheme.names, part(range(15, 18), KNOWN_POINTS)
    sets = {"faces.json": part(range(12), names), "theirs.json": part(range(12), names), "mine.json": mine}
    sets |= {"afw.json": part(range(12, 15), KNOWN_POINTS), "A.json": part(range(6), names)}
    sets |= {"B.json": part(range(6, 12), names), "TARGET/labels.json": mine}
    for name, scheme in (("lapa.json", load_scheme("lapa106")), ("cofw.json", load_scheme("cofw29"))):
        shape = np.random.default_rng(0).uniform(30, 130, (len(scheme), 2))
        for one, other in ([scheme.index[point] for point in pair] for pair in scheme.mirror):
            shape[other] = 80 if one == other else 160 - shape[one, 0], shape[one, 1]
        sets[name] = LabelSet.build(Scheme(tuple(map(str, range(len(scheme))))), mine.items, [shape] * len(mine))
    for name, labels in sets.items():
        (folder / name).parent.mkdir(exist_ok=True)
        write_coco(labels, folder / name)
    export(part(range(6), names[:20]), folder / "lfpw", "pts")
    export(part(range(6, 12), names[10:]), folder / "helen", "helen")
    export(mine, folder / "dlib", "dlib", home=folder)
    (folder / "dlib/labels.xml").rename(folder / "mine.xml")
    (run := folder / "standing/transfer").mkdir(parents=True)
    write_result(Result(run, faces, faces.points, summary("transfer", faces)), run)

    truth, noisy = make_scans(folder / "scans", 3, 2, noise=1.0, slips=0.05, pitch=4.0)
    tables = {"bones/labels.csv": noisy, "careful/labels.csv": truth, "LABELS.csv": noisy, "truth.csv": truth}
    for name, labels in tables.items():
        (folder / name).parent.mkdir(exist_ok=True)
        write_table(labels, folder / name)
        if "/" in name:
            shutil.copytree(folder / "scans", (folder / name).with_name("scans"))
    for name in ("template", "svr"):
        export(noisy, folder / "standing" / name / "evaluation", "csv")
    gaps = noisy.keep(np.arange(noisy.placed.size).reshape(noisy.placed.shape) != 3).select(range(5))
    export(replace(gaps, items=tuple(replace(item, subject="") for item in gaps.items)), folder / "pelves", "slicer")
    (folder / "pelves/summary.json").unlink()
    (folder / "specimens.csv").write_text("specimen,sex\n" + "".join(f"{item.id},F\n" for item in gaps.items))
    for name, items in (("pelves", gaps.items), ("new_scans", noisy.items[5:]), ("SCANS", noisy.items[5:])):
        (folder / name).mkdir(exist_ok=True)
        for item in items:
            shutil.copy(item.media, folder / name)


def run_page(page, samples, folder):
    """Returns what the page's code printed."""
    shutil.copytree(samples, folder)
    os.chdir(folder)
    text, names = page.read_text("utf-8"), {}
    for run in Path("standing").iterdir():
        if f"runs/{run.name}" in text and f"--out runs/{run.name}" not in text:
            shutil.copytree(run, Path("runs", run.name))
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        for language, fenced, indented in BLOCK.findall(text):
            code = fenced or textwrap.dedent(indented)
            runs = not code.startswith(NOT_RUN)
            if language == "python":
                compiled = compile(code, page.name, "exec")
                if runs:
                    exec(compiled, names)
            elif language == "yaml":
                yaml.safe_load(code)
            elif language in ("sh", ""):
                for line in code.replace("\\\n", " ").splitlines():
                    run_line(shlex.split(line, comments=True), runs)
    return printed.getvalue()


def run_line(words, runs):
    while words and re.match(r"\w+=", words[0]):
        words = words[1:]
    match words:
        case ["facekit", *rest] | ["python3", "bootstrap.py", "facekit", *rest]:
            (run_facekit if runs and not needs_benchmark_data(rest) else parse_facekit)(rest)
        case ["torchrun", *rest]:
            parse_facekit(rest[rest.index("facekit") + 1 :])
        case ["python3", "bootstrap.py", *rest]:
            run_line(rest, runs)
        case ["python", "-m", "facekit.downstream.train_detector" as module, *rest]:
            with mock.patch("sys.argv", [module, *rest, "--steps=2", "--size=32", "--backbone=none"]):
                runpy.run_module(module, run_name="__main__")
        case ["python", "-m", module, *rest]:
            check_script(ROOT / module.replace(".", "/") / "__main__.py", rest)
        case ["python", script, *rest]:
            check_script(ROOT / script, rest)
        case _:
            assert not words or words[0] in OTHER_PROGRAMS, f"No rule for: {shlex.join(words)}"


def needs_benchmark_data(words):
    return any("../shared" in (ROOT / word).read_text("utf-8") for word in words if word.startswith("configs/"))


def check_script(path, words):
    source = path.read_text("utf-8")
    assert [word for word in words if word.startswith("--") and f'"{word}"' not in source] == [], path


def run_facekit(words):
    from facekit.cli.main import main
    from facekit.options import jobs
    from tests import tiny_jobs

    smallest = tiny_jobs.HEATMAP | tiny_jobs.VOTING | tiny_jobs.SRILF | tiny_jobs.CONSENSUS
    if options := getattr(jobs, f"{words[0].title()}Options", None):
        groups = {field.name: field.name for field in fields(options) if field.name in smallest}
    else:
        groups = {"model.voting": "voting"} if "configs/quick.yaml" in words else {}
    small = [f"--{at}.{name}={value}" for at, group in groups.items() for name, value in smallest[group].items()]
    with mock.patch("facekit.review.app._serve", mock.AsyncMock()):
        assert main([*words, *small]) == 0, shlex.join(words)


def parse_facekit(words):
    from facekit.cli.main import main

    try:
        code = main([*words, "--print_config"])
    except SystemExit as stop:
        code = stop.code
    assert not code, shlex.join(words)
