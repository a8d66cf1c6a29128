import json
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import facekit
from facekit.cli.main import main
from facekit.cli.training import read
from facekit.experiments.base import Experiment
from facekit.io.formats import read_labels
from facekit.io.label_formats.coco import write_coco
from facekit.io.run_folder import read_result
from facekit.synthetic import write_scans
from facekit.training.data import LabelData
from facekit.training.train import already_trained, untrained

ROOT = Path(__file__).parents[2]
QUICK = ROOT / "configs/quick.yaml"


def run(*words):
    return main([str(word) for word in words])


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


@pytest.fixture(scope="module")
def quick(tmp_path_factory):
    out = tmp_path_factory.mktemp("quick")
    assert run("train", "--config", QUICK, "--out", out) == run("evaluate", "--config", QUICK, "--out", out) == 0
    return out


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    return write_scans(tmp_path_factory.mktemp("scans"), subjects=6, slips=0.1)


@pytest.mark.parametrize("config", ["quick", "voting", "heatmap", "template", "svr", "consensus"])
def test_each_method_has_a_config(config):
    options = read("train", "", ["--config", str(ROOT / f"configs/{config}.yaml")])[0]
    assert options.model.method == config.replace("quick", "voting")


def test_the_quick_config_evaluates_the_model_that_it_trained(quick):
    found = summary(quick / "evaluation")
    assert found["model"] == str(quick / "model.ckpt")
    figures = found["scores"]["voting"]
    assert figures["mean"] < 2.5 and figures["missing_points"] == figures["given_points_moved"] == 0
    assert len(pd.read_csv(quick / "evaluation/landmarks.csv")) == 21
    board = EventAccumulator(str(quick / "evaluation/tensorboard" / found["key"])).Reload()
    assert board.Scalars("result/mean")[0].value == pytest.approx(figures["mean"])
    assert board.Images("errors") and board.PluginTagToContent("hparams")


def test_a_job_and_evaluate_get_the_same_points_from_the_checkpoint(quick, tmp_path):
    model, target, truth = quick / "model.ckpt", quick / "generated/target.json", quick / "generated/truth.json"
    result = facekit.transfer(target, tmp_path / "job", model=model, progress=False)
    data = ["--data.target", target, "--data.truth", truth, "--data.labels+", result.folder]
    assert run("evaluate", "--out", tmp_path / "scores", "--model.checkpoint", model, *data) == 0
    means = pd.read_csv(tmp_path / "scores/scores.csv")["mean"].tolist()
    assert means == pytest.approx([summary(quick / "evaluation")["scores"]["voting"]["mean"]] * 2)


@pytest.mark.parametrize("change", [[], ["--seed=1"], ["--model.voting.words=64"], ["--data.source=[FAULTY]"]])
def test_a_model_is_reused_only_with_its_own_settings_and_sources(quick, change):
    words = ["--data.generate=null", f"--data.source=[{quick / 'generated/source.json'}]"]
    words += [word.replace("FAULTY", str(quick / "generated/faulty.json")) for word in change]
    options = read("evaluate", "", ["--config", str(quick / "config.yaml"), *words])[0]
    data = LabelData(options)
    data.setup("fit")
    trained = already_trained(untrained(options, data), options, data)
    assert (trained is None) == bool(change)


def test_cross_validation_on_scans(scans, tmp_path):
    data = ["--data.source+", scans.truth, "--data.folds", 2, "--data.labels+", scans.labels]
    assert run("evaluate", "--out", tmp_path, "--model.method", "template", *data) == 0
    assert summary(tmp_path / "evaluation")["scores"]["template"]["mean"] < 3
    tests = pd.read_csv(tmp_path / "evaluation/wilcoxon.csv")
    assert tests["subjects"].tolist() == [6] and tests["difference"][0] < 0
    result = read_result(tmp_path / "evaluation")
    assert result.describe().startswith("12 items with 11 landmarks: 132 estimated.")


def test_scores_agree_with_the_outside_scorer(data, tmp_path):
    scorer = runpy.run_path(str(data.parent / "tools/score.py"))
    given, truth, result = data / "faces2d/afw.known6.json", data / "faces2d/afw.truth.json", tmp_path / "result.json"
    labels, rng = read_labels(truth), np.random.default_rng(0)
    write_coco(replace(labels, points=rng.normal(labels.points, 6)).keep(rng.random(labels.placed.shape) < 0.9), result)
    expected = scorer["score_points"](*map(scorer["read"], (result, truth, given)))
    words = [
        "evaluate",
        "--out",
        tmp_path / "out",
        "--data.labels+",
        result,
        "--data.truth",
        truth,
        "--data.target",
        given,
    ]
    assert run(*words, "--scoring.limit", 5) == 0
    found = summary(tmp_path / "out")["scores"][str(result)]
    for name in ("items", "mean", "median", "missing_points", "given_points_moved"):
        assert found[name] == pytest.approx(expected[name], abs=1e-4)
    assert 1 - found["failure_rate"] == pytest.approx(expected["share_under_5"], abs=1e-4)
    assert run(*words) == 2 and run(*words, "--overwrite", "--scoring.unit", "eyes") == 0
    assert summary(tmp_path / "out")["scores"][str(result)]["mean"] == pytest.approx(
        expected["nme_outer_eye_corners"], abs=1e-4
    )


def test_an_audits_ranking_agrees_with_the_outside_scorer(data, scans, tmp_path):
    scorer, labels = runpy.run_path(str(data.parent / "tools/score.py")), tmp_path / "labels.csv"
    labels.write_bytes(scans.labels.read_bytes())
    audit = facekit.audit(labels, tmp_path / "audit", progress=False).folder
    expected = scorer["score_ranking"](audit / "suspects.csv", scorer["read"](labels), scorer["read"](scans.truth), 8)
    assert (
        run(
            "evaluate",
            "--out",
            tmp_path / "out",
            "--data.labels+",
            audit,
            "--data.truth",
            scans.truth,
            "--scoring.wrong_from",
            8,
        )
        == 0
    )
    assert summary(tmp_path / "out")["scores"][str(audit)]["average_precision"] == pytest.approx(
        expected["average_precision"], abs=1e-4
    )


class Greeting(Experiment):
    def __init__(self, word: str) -> None:
        self.word = word

    def run(self, out, runtime):
        (out / "greeting.txt").write_text(f"{self.word} {runtime.seed}")


def test_an_experiment_runs_and_its_saved_config_repeats_it(tmp_path):
    experiment = json.dumps({"class_path": f"{__name__}.Greeting", "init_args": {"word": "hello"}})
    assert run("evaluate", "--out", tmp_path / "a", "--seed", 3, "--experiment", experiment) == 0
    assert run("evaluate", "--config", tmp_path / "a/config.yaml", "--out", tmp_path / "b") == 0
    assert (tmp_path / "b/greeting.txt").read_text() == "hello 3"
    assert summary(tmp_path / "b")["files"] == ["config.yaml", "greeting.txt", "summary.json"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train", "nothing to train"),
        ("train --config missing.yaml", "missing.yaml"),
        ("train --model.method svr", "Give data.source"),
        ("train --model.method voting --data.source+ LABELS", "is for photos"),
        ("train --model.method svr --model.wrong 1", "model.wrong"),
        ("evaluate", "nothing to evaluate"),
        ("evaluate --data.folds 1", "2 or more"),
        ("evaluate --data.labels+ LABELS", "Give data.truth"),
        ("evaluate --model.checkpoint model.ckpt", "Give data.target"),
        (
            "evaluate --model.method svr --data.source+ LABELS --data.target LABELS --data.truth LABELS",
            "no point to score",
        ),
    ],
)
def test_bad_input_is_refused_before_any_work(words, message, scans, tmp_path, capsys):
    assert run(*(scans.labels if word == "LABELS" else word for word in words.split()), "--out", tmp_path / "out") == 2
    assert message in capsys.readouterr().err and not (tmp_path / "out").exists()
