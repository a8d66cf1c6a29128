"""Settings of the default method on photos."""

from dataclasses import dataclass

from facekit.errors import InputError


@dataclass(frozen=True)
class HeatmapSettings:
    """The default method on photos: heads on frozen features and, for large sets, a network of its own.

    Args:
        effort: How long it learns, as a multiple of what the number of labelled objects calls for.
        features: The weights of DINOv2-small with registers: a timm model on huggingface.co, or a local file.
        tokens: The side of the heads' view of an object, in tokens of 14 pixels.
        folds: How many heads there are. Each never sees one share of the objects, and judges those.
        network_from: The number of labels of a typical landmark from which a network is trained too.
        backbone: The network's first weights: a timm ResNet, a local .safetensors or .pth file, or `none`.
        architecture: The torchvision ResNet that those weights fit.
        size: The side of the network's input in pixels, a multiple of 16.
        batch_size: Objects in each step of the network's training.
    """

    effort: float = 1.0
    features: str = "timm/vit_small_patch14_reg4_dinov2.lvd142m"
    tokens: int = 16
    folds: int = 3
    network_from: int = 300
    backbone: str = "timm/resnet18.a1_in1k"
    architecture: str = "resnet18"
    size: int = 128
    batch_size: int = 16

    def __post_init__(self) -> None:
        least = {"tokens": 4, "folds": 2, "network_from": 10, "size": 32, "batch_size": 2}
        for name, bound in least.items():
            if getattr(self, name) < bound:
                raise InputError(f"heatmap.{name} must be {bound} or more; it is {getattr(self, name)}.")
        if not self.effort > 0 or self.size % 16:
            raise InputError(
                f"heatmap needs an effort above 0 and a size that 16 divides; it got {self.effort} and {self.size}."
            )
