"""The configs that ship with facekit, which `--config` finds from any folder."""

from collections.abc import Sequence
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
FOLDER = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"  # a wheel; a checkout


def with_shipped_configs(words: Sequence[str]) -> list[str]:
    """Where `--config configs/NAME.yaml` names no file of the user's, point it at the shipped one."""
    found = list(words)
    for place, word in enumerate(words):
        option = "--config=" * word.startswith("--config=")
        if option or words[place - 1 : place] == ["--config"]:
            path = Path(word.removeprefix(option))
            if path.parent == Path("configs") and not path.exists() and (FOLDER / path.name).is_file():
                found[place] = f"{option}{FOLDER / path.name}"
    return found
