"""dlib's regression trees as a rival, run by an outside script in an interpreter that has dlib."""

import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch import Tensor

from facekit.errors import InputError
from facekit.io.formats import read_labels
from facekit.io.label_formats.coco import write_coco
from facekit.labels import LabelSet, Scheme
from facekit.locator.runtime import Runtime


def check_dlib(python: str, script: Path) -> None:
    """Raise `InputError` unless the interpreter can run the script."""
    _call([python, str(script), "--help"])


def label_with_dlib(
    python: str, script: Path, sources: Sequence[Path], targets: Mapping[str, LabelSet], runtime: Runtime
) -> dict[str, LabelSet]:
    """Train one model on the sources, and label every target with it. Known points are not used."""
    items = [item for target in targets.values() for item in target.items]

    def compute() -> tuple[list[str], Tensor]:
        faces = [replace(item, id=str(number + 1)) for number, item in enumerate(items)]
        with TemporaryDirectory() as folder:
            given, found = Path(folder, "targets.json"), Path(folder, "found.json")
            write_coco(LabelSet.build(Scheme(()), faces, np.empty((len(faces), 0, 2))), given)
            _call([python, str(script), str(given), str(found), *map(str, sources), "--threads", "1"])
            labels = read_labels(found)
        return list(labels.scheme.names), torch.from_numpy(labels.points)

    names, points = runtime.cached("dlib", compute)
    parts = points.split([len(target) for target in targets.values()])
    return {
        name: LabelSet.build(Scheme(tuple(names)), target.items, part.numpy())
        for (name, target), part in zip(targets.items(), parts, strict=True)
    }


def _call(command: list[str]) -> None:
    cure = "Set dlib_python to an interpreter that has dlib, numpy and pillow, or to null to go without the rival."
    try:
        subprocess.run(command, check=True, capture_output=True, text=True)
    except OSError as error:
        raise InputError(f"{command[0]}: it cannot be run ({error.strerror}). {cure}") from error
    except subprocess.CalledProcessError as error:
        last_line = "".join(error.stderr.splitlines()[-1:])
        raise InputError(f"{command[1]} failed: {last_line}. {cure}") from error
