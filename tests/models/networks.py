"""Small torch networks that find a white square, so that their right answers are known."""

import torch
from torch import nn

SIDE_PX, CELL_PX = 128, 16


def _brightness(channels, outputs, kernel, stride=1):
    """Its last output is far above 0 where the picture is nearly white, and far below elsewhere."""
    layer = nn.Conv2d(channels, outputs, kernel, stride)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    nn.init.constant_(layer.weight[-1], 60 / (channels * kernel**2))
    nn.init.constant_(layer.bias[-1:], -48)
    return layer


def segmenter():
    """Logits of background and tumour."""
    return _brightness(1, 2, 1)


def classifier():
    return nn.Sequential(_brightness(3, 1, 3), nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Sigmoid())


class Detector(nn.Module):
    """One box for each cell of a grid, in any of the layouts that YOLO's exporters write."""

    def __init__(self, layout):
        super().__init__()
        self.layout, self.head = layout, _brightness(3, 1, CELL_PX, CELL_PX)
        middles = torch.arange(CELL_PX / 2, SIDE_PX, CELL_PX)
        self.register_buffer("centres", torch.cartesian_prod(middles, middles).flip(1)[None])

    def forward(self, image):
        scores, centres = self.head(image).sigmoid().reshape(1, -1, 1), self.centres
        sizes = torch.full_like(centres, CELL_PX)
        if self.layout == "corners":
            return torch.cat([centres - sizes / 2, centres + sizes / 2, scores, 0 * scores], 2)
        if self.layout == "yolov5":
            return torch.cat([centres, sizes, scores, torch.ones_like(scores)], 2)
        return torch.cat([centres, sizes, scores], 2).transpose(1, 2)
