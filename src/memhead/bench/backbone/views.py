"""What a backbone is shown of a batch of pictures, and in which precision it computes."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from memhead.bench.backbone.presets import Preset

_BRIGHTNESS, _CENTRE = 63 / 255, 224 / 256


class View(nn.Module):
    """Bytes as floats from 0 to 1, with SLCA's augmentation if the preset has it.

    In training that is a crop of 8 to 100% of the area, with an aspect from 3:4 to 4:3, mirrored
    half the time and up to a quarter brighter or darker. Otherwise it is the centre. A whole
    batch is cut at once on its device, so that a GPU does not wait for the processor.
    """

    def __init__(self, preset: Preset) -> None:
        super().__init__()
        self.augment, self.side = preset.augment, preset.image_size

    def forward(self, images: Tensor) -> Tensor:
        pixels = images / 255
        if not self.augment:
            return pixels
        # A frame maps the output's square, from −1 to 1, into the picture's.
        frames = _CENTRE * torch.eye(2, 3, device=pixels.device).repeat(len(pixels), 1, 1)
        if self.training:
            area, aspect, x, y, mirror, light = torch.rand(6, len(pixels), device=pixels.device)
            area, aspect = 0.08 + 0.92 * area, (4 / 3) ** (2 * aspect - 1)
            width, height = (area * aspect).sqrt().clamp(max=1), (area / aspect).sqrt().clamp(max=1)
            frames[:, 0, 0], frames[:, 1, 1] = torch.where(mirror < 0.5, -width, width), height
            frames[:, 0, 2], frames[:, 1, 2] = (2 * x - 1) * (1 - width), (2 * y - 1) * (1 - height)
            pixels = pixels * (1 + _BRIGHTNESS * (2 * light - 1)).view(-1, 1, 1, 1)
        grid = functional.affine_grid(frames, [*pixels.shape[:2], self.side, self.side], False)
        return functional.grid_sample(pixels, grid, "bicubic", "border", False).clamp(0, 1)


class InBfloat16(nn.Module):
    """A backbone whose products are in bfloat16. Its weights and its features stay float32."""

    def __init__(self, backbone: nn.Module) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, images: Tensor) -> Tensor:
        with torch.autocast(images.device.type, torch.bfloat16):
            features: Tensor = self.backbone(images)
        return features.float()
