"""DINOv2's tokens: the frozen features that the finder and the votes read."""

import hashlib
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm

from facekit.photos.heatmap.backbone import load_weights
from facekit.photos.heatmap.feature_cache import FeatureCache

ARCHITECTURE = "vit_small_patch14_reg4_dinov2"
BLOCKS = (2, 5, 8)  # later blocks say more of what a token shows, and less of where
TOKEN, WIDTH = 14, 384  # a token's side in pixels, and its channels in each block
CHANNELS = len(BLOCKS) * WIDTH
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Features(nn.Module):
    """The first blocks of the transformer. Its weights are rounded to half precision, which is how a model holds them.

    Args:
        weights: A hub model, a file, or `none` for a random start.
    """

    def __init__(self, weights: str = "none") -> None:
        from timm import create_model

        super().__init__()
        transformer: Any = create_model(ARCHITECTURE, dynamic_img_size=True, weight_init="skip")
        load_weights(transformer, weights, ARCHITECTURE, "--heatmap.features")
        transformer.prune_intermediate_layers(BLOCKS, prune_norm=True)
        self.transformer: Any = transformer
        self.half().float().requires_grad_(False)
        self.register_state_dict_post_hook(_halve)
        self.cache = FeatureCache()

    def forward(self, images: Tensor) -> Tensor:
        """(B, H / TOKEN, W / TOKEN, CHANNELS) from RGB images (B, 3, H, W) in 0..1. A CPU computes each only once."""
        pixels = (images * 255).round().byte()
        if pixels.device.type != "cpu":
            return self._tokens(pixels).float()
        last = self.transformer.blocks[-1].mlp.fc2.bias.numpy().tobytes() + self.transformer.reg_token.numpy().tobytes()
        setting = last + repr((BLOCKS, pixels.shape[1:], torch.is_autocast_enabled("cpu"))).encode()
        keys = [hashlib.sha256(setting + image.numpy().tobytes()).hexdigest() for image in pixels]
        found = {row: tokens for row, key in enumerate(keys) if (tokens := self.cache.get(key)) is not None}
        if missing := [row for row in range(len(keys)) if row not in found]:
            for row, tokens in zip(missing, self._tokens(pixels[missing]), strict=True):
                self.cache.put(keys[row], tokens)
                found[row] = tokens
        return torch.stack([found[row].float() for row in range(len(keys))])

    def _tokens(self, pixels: Tensor) -> Tensor:
        mean, deviation = torch.tensor([MEAN, DEVIATION]).to(pixels.device, non_blocking=True)[..., None, None]
        blocks = self.transformer.forward_intermediates(
            (pixels / 255 - mean) / deviation, BLOCKS, output_fmt="NLC", intermediates_only=True
        )
        tokens = layer_norm(torch.stack(blocks, 2).float(), (WIDTH,)).half()
        return tokens.view(len(pixels), pixels.shape[2] // TOKEN, -1, CHANNELS)


def _halve(module: nn.Module, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    state.update({name: tensor.half() for name, tensor in state.items() if name.startswith(prefix)})
