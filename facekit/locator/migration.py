"""Bring a model.ckpt from each earlier format to the next. facekit 0.1.0 and 0.2.0 wrote format 1."""

import math
from typing import Any

import torch

SRILF = {"outline": "unit_shape", "kept": "candidate_counts", "usual_unlikeness": "median_dissimilarity"}
# method: {old name: new name}, of tensors and of metadata
RENAMED = {
    "voting": {f"{part}_askew": f"{part}_jittered" for part in ("words", "shapes", "columns", "groups")},
    "heatmap": {"template": "reference_shape", "template_box": "reference_box", "doubt": "median_deviation"},
    "consensus": {
        "template_reliefs": "template_descriptors",
        "template_usual_fit": "template_reference_fit",
        "usual_misfit": "reference_misfit",
        "usual_mass": "reference_mass",
        "usual_afloat": "reference_off_surface",
    },
    "lscu": SRILF,
    "template": SRILF,
    "svr": SRILF,
}


def from_format_1(record: dict[str, Any]) -> dict[str, Any]:
    """The same model under the names of format 2."""
    names = RENAMED.get(record["method"], {})
    metadata, tensors = (
        {names.get(name, name): value for name, value in record[part].items()} for part in ("facts", "state_dict")
    )
    if record["method"] == "voting" and not metadata.pop("last_clue", None):
        # The last predictor of 0.1.0's radii was the log distance to a known point, at most 100. Holding it there
        # leaves the radii of faces without known points as they were.
        tensors["offsets"] += tensors["slopes"][-1] * math.log(100)
        tensors["slopes"][-1] = 0
    if record["method"] == "consensus":
        tensors["reference_unseen"] = torch.tensor(1.8)  # one constant for all models, then
    return {"method": record["method"], "settings": record["settings"], "metadata": metadata, "state_dict": tensors}


def from_format_2(record: dict[str, Any]) -> dict[str, Any]:
    """A heatmap model's network becomes its only estimator."""
    if record["method"] != "heatmap":
        return record
    metadata = dict(record["metadata"])
    network = {name: metadata.pop(name) for name in ("heads", "fold_of_photo", "held_photos", "median_deviation")}
    tensors = {f"network_{name}" if name.startswith("held_") else name: t for name, t in record["state_dict"].items()}
    return record | {"metadata": metadata | {"estimators": {"network": network}}, "state_dict": tensors}
