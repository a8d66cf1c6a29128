"""The methods that each job takes as `--method`. `jobs/methods.py` has their classes."""

from typing import Literal

TransferMethod = Literal["voting", "heatmap", "template", "svr", "consensus"]
CorrectMethod = Literal["heatmap", "consensus", "lscu"]
DEFAULT_METHOD = {2: "heatmap", 3: "consensus"}
