"""The networks that a study can train. Each maps a slice to the logits of its outline."""

import torch
from monai.networks.blocks import FeaturePyramidNetwork
from monai.networks.nets import UNETR, EfficientNetBNFeatures, UNet, ViT
from torch import Tensor, nn
from torch.nn import functional

from candidscan.bench.choices import Architecture

PATCH_PX = 8
TOKEN_WIDTH = 96
EFFICIENTNET_WIDTHS = [24, 40, 112, 320]
PYRAMID_WIDTH = 64


class PatchTransformer(nn.Module):
    """A vision transformer whose every token gives the outline of its own patch."""

    def __init__(self, size_px: int) -> None:
        super().__init__()
        self.encoder = ViT(
            in_channels=1,
            img_size=size_px,
            patch_size=PATCH_PX,
            hidden_size=TOKEN_WIDTH,
            mlp_dim=2 * TOKEN_WIDTH,
            num_layers=5,
            num_heads=4,
            pos_embed_type="sincos",
            spatial_dims=2,
        )
        self.outline = nn.Linear(TOKEN_WIDTH, PATCH_PX**2)

    def forward(self, image: Tensor) -> Tensor:
        patches = self.outline(self.encoder(image)[0]).transpose(1, 2)
        return functional.fold(patches, image.shape[2:], PATCH_PX, stride=PATCH_PX)


class EfficientPyramid(nn.Module):
    """A feature pyramid on EfficientNet-B0, as in CTSCAN, but from random weights."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = EfficientNetBNFeatures(
            "efficientnet-b0",
            pretrained=False,
            spatial_dims=2,
            in_channels=1,
            norm=("batch", {"momentum": 0.1}),  # the default lags too far behind in a short run
        )
        self.pyramid = FeaturePyramidNetwork(2, EFFICIENTNET_WIDTHS, PYRAMID_WIDTH)
        self.outline = nn.Sequential(
            nn.BatchNorm2d(PYRAMID_WIDTH), nn.ReLU(), nn.Conv2d(PYRAMID_WIDTH, 1, 3, padding=1)
        )

    def forward(self, image: Tensor) -> Tensor:
        stages = {str(depth): stage for depth, stage in enumerate(self.encoder(image)[1:])}
        levels = list(self.pyramid(stages).values())
        merged = torch.stack([_resized(level, levels[0]) for level in levels]).sum(dim=0)
        return _resized(self.outline(merged), image)


def _resized(features: Tensor, like: Tensor) -> Tensor:
    return functional.interpolate(features, like.shape[2:], mode="bilinear")


def build_network(architecture: Architecture, size_px: int) -> nn.Module:
    """The CNN, the transformer and the hybrid each have about 0.4 million weights."""
    network: nn.Module
    match architecture:
        case Architecture.CNN:
            network = UNet(
                2, 1, 1, (16, 32, 64, 128), (2, 2, 2), num_res_units=2, norm="batch", act="relu"
            )
        case Architecture.TRANSFORMER:
            network = PatchTransformer(size_px)
        case Architecture.HYBRID:
            network = UNETR(
                in_channels=1,
                out_channels=1,
                img_size=size_px,
                feature_size=8,
                hidden_size=40,
                mlp_dim=80,
                num_heads=4,
                norm_name="batch",
                spatial_dims=2,
            )
        case Architecture.FPN_EFFICIENTNET_B0:
            network = EfficientPyramid()
    return network
