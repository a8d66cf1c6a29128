"""Where a run computes."""

from dataclasses import dataclass

from facekit.errors import InputError


@dataclass(frozen=True)
class TrainerOptions:
    """Lightning's own options.

    Args:
        accelerator: `cpu`, `cuda` or `auto`, which takes CUDA where it is present.
        devices: How many devices or processes to use on each machine, or which.
        num_nodes: How many machines take part.
        strategy: How several devices share the work.
        precision: Precision of networks. By default bfloat16 where the hardware has it, else float32.
    """

    accelerator: str = "auto"
    devices: int | list[int] | str = 1
    num_nodes: int = 1
    strategy: str = "auto"
    precision: str | None = None

    def __post_init__(self) -> None:
        if any(word in self.strategy for word in ("spawn", "fork", "notebook")):
            raise InputError(f"trainer.strategy {self.strategy} cannot hand results back. Give `ddp` or `auto`.")
