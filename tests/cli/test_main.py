import inspect
from dataclasses import fields

import pytest

import facekit
from facekit.cli.arguments import parse
from facekit.cli.main import COMMANDS, main
from facekit.options.jobs import TransferOptions


def test_arguments_are_taken_as_people_type_them():
    words = ["007", "--source", "1e3", "--overwrite", "--source=a: b", "--out", "12", "--heatmap.batch-size", "8"]
    values = parse("transfer", TransferOptions, words)
    assert (values["target"], values["out"], values["source"]) == ("007", "12", ["1e3", "a: b"])
    assert values["overwrite"] is True
    assert values["heatmap"]["batch_size"] == 8


def test_arguments_override_a_config(tmp_path):
    (tmp_path / "job.yaml").write_text("target: a\nout: b\nsource: [c]\nseed: 3\n")
    values = parse("transfer", TransferOptions, ["--config", str(tmp_path / "job.yaml"), "--source", "d"])
    assert (values["target"], values["source"], values["seed"]) == ("a", ["d"], 3)


def test_the_function_has_the_commands_names_and_defaults():
    values = parse("transfer", TransferOptions, ["a", "--out", "b"])
    parameters = inspect.signature(facekit.transfer).parameters
    assert set(parameters) == set(values)
    assert all(parameters[name].default == values[name] for name in ("seed", "method", "overwrite", "radius"))


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command, capsys):
    with pytest.raises(SystemExit) as stop:
        main([command, "--help"])
    assert stop.value.code == 0
    assert "--config" in capsys.readouterr().out


def test_help_explains_a_first_run_and_names_the_rest(capsys):
    texts = []
    for option in ("--help", "--help-all"):
        with pytest.raises(SystemExit):
            main(["transfer", option])
        texts.append(capsys.readouterr().out)
    brief, whole = texts
    assert all(f"--{field.name.replace('_', '-')}" in brief for field in fields(TransferOptions))
    assert "A labelled set to learn from" in brief and len(brief.splitlines()) < 60
    assert all(words in whole and words not in brief for words in ("The encoding of text", "--trainer.devices"))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("transfer a.json --out OUT", "a.json"),
        ("transfer a.json --out OUT --trainer.strategy ddp_spawn", "ddp_spawn"),
        ("transfer a.json --out OUT --source", "needs a value"),
        ("transfer a.json --out OUT --method magic", "magic"),
        ("correct nowhere.csv --out OUT", "nowhere.csv"),
        ("correct a.csv --out OUT --radius -1", "--radius"),
        ("correct a.csv --out OUT --heatmap.effort 0", "effort"),
        ("audit a.csv --out OUT --colour red", "--colour"),
        ("audit a.csv", "out"),
    ],
)
def test_bad_input_gets_code_2_and_its_cause(words, cause, tmp_path, capsys):
    assert main([str(tmp_path / "out") if word == "OUT" else word for word in words.split()]) == 2
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
