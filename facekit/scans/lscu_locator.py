"""`correct --method lscu`: the paper's corrections, as they are."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from facekit.errors import InputError
from facekit.judge.reasons import Reason
from facekit.judge.verdict import Policy, Verdict
from facekit.labels import LabelSet
from facekit.locator.results import Estimate
from facekit.locator.runtime import Runtime
from facekit.scans.srilf.descriptor_locator import DescriptorLocator
from facekit.scans.srilf.lscu import corrected_labels, median_template

WARNING = (
    "LSCU's points are for training descriptors, and are no better as labels than the ones that came in. "
    "To correct labels, leave out --method."
)
SUSPECT_SCORE = 3.0


class LscuLocator(DescriptorLocator):
    """Moves each label to the vertex nearby that looks most like the landmark on one well-chosen scan."""

    method = "lscu"
    references: Tensor
    templates: Tensor

    def learn(self, sources: Sequence[LabelSet], runtime: Runtime, target: LabelSet | None = None) -> None:
        sets = [*sources, *([] if target is None else [target])]
        if not sets:
            raise InputError("LSCU has no labels to learn from. Estimated points and the test split do not count.")
        training = self.study(sets, runtime)
        self.metadata["radius"] = self.radius_share(self.settings.tolerance)
        marks, references = self.train_marks(training, self.metadata["radius"], runtime)
        self.register_buffers(references=references, templates=median_template(marks.descriptors))

    def locate(self, target: LabelSet, runtime: Runtime) -> Estimate:
        raise InputError("LSCU only moves labels that exist. To transfer with it, use --method template --radius R.")

    def judge(self, data: LabelSet, runtime: Runtime, policy: Policy = Policy()) -> Verdict:  # noqa: B008
        """The paper moves every label and weighs none, so this does not go through the judge.

        The score is a correction's length over its landmark's median. `radius90` is their 90th percentile.
        """
        given = data.in_scheme(self.scheme).points
        lengths = np.nan_to_num(self.lengths(given), nan=self.metadata["size"])

        def correct(row: int) -> Tensor:
            scan = self.scan(data.items[row], float(lengths[row]), keep=self.shares_store)
            labels = scan.local(given[row])
            return (corrected_labels(scan, labels, self.references[None], self.metadata["radius"])[0] - labels).double()

        moves = self.each_item(data, correct, runtime, "Correcting")
        shifts = LabelSet.build(self.scheme, data.items, torch.stack(moves).numpy()).in_scheme(data.scheme).points
        distance = np.linalg.norm(shifts, axis=-1)
        score = distance / _quantile(distance, 0.5).clip(self.settings.tolerance / 10)
        corrected = data.points + np.nan_to_num(shifts) * lengths[:, None, None]
        radius90 = np.where(_quantile(distance, 0.9) > 0, _quantile(distance, 0.9), np.nan) * lengths[:, None]
        return Verdict(
            corrected if policy.movable is None else np.where(policy.movable[..., None], corrected, data.points),
            corrected,
            radius90,
            score,
            np.where(score > SUSPECT_SCORE, np.array(Reason.FAR_FROM_MATCH, object), np.array(Reason.OK, object)),
            np.full(len(data.scheme), np.nan),
            warnings=(WARNING,),
            statistics={"radius": self.metadata["radius"] * self.metadata["size"], "size": self.metadata["size"]},
        )


def _quantile(values: NDArray[np.float64], share: float) -> NDArray[np.float64]:
    """Of each column's finite values; NaN where it has none."""
    return torch.from_numpy(values).nanquantile(share, dim=0).numpy()
