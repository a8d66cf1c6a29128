"""The methods by name. A new locator takes one line here."""

from typing import TYPE_CHECKING, Literal

# name: (its class, the jobs that take it as --method)
METHODS = {
    "voting": ("facekit.photos.voting_locator:VotingLocator", {"transfer"}),
    "heatmap": ("facekit.photos.heatmap_locator:HeatmapLocator", {"transfer", "correct"}),
    "template": ("facekit.scans.srilf_locator:TemplateLocator", {"transfer"}),
    "svr": ("facekit.scans.srilf_locator:SvrLocator", {"transfer"}),
    "consensus": ("facekit.scans.consensus_locator:ConsensusLocator", {"transfer", "correct"}),
    "lscu": ("facekit.scans.lscu_locator:LscuLocator", {"correct"}),
}
DEFAULT_METHOD = {2: "heatmap", 3: "consensus"}

if TYPE_CHECKING:
    TransferMethod = str
    CorrectMethod = str
else:
    TransferMethod, CorrectMethod = (
        Literal[tuple(name for name, (_, jobs) in METHODS.items() if job in jobs)] for job in ("transfer", "correct")
    )
