"""The tumour network: a ResNet-18 encoder, a feature pyramid, and heads for outline and type."""

from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, Self

import torch
from monai.networks.nets.resnet import ResNet
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional

from candidscan.data.vocabulary import TYPE_OUTPUTS
from candidscan.inference.networks.tumour import OUTLINE_CHANNELS, SEQUENCE_INPUTS

STAGE_WIDTHS = [64, 128, 256, 512]
PYRAMID_WIDTHS = [32, 64, 96, 128]
DETAIL_WIDTH = 16
OUTLINES = len(OUTLINE_CHANNELS)
PRESENCE_CELL_PX = 8


class Logits(NamedTuple):
    outline: Tensor
    """By slice, outline channel, row and column, at half the image's size."""
    presence: Tensor
    """The same in cells of `PRESENCE_CELL_PX`: whether what lies there is a tumour."""
    type: Tensor


def _block(inputs: int, outputs: int, kernel: int) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class TumourNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = ResNet(
            "basic",
            [2, 2, 2, 2],
            STAGE_WIDTHS,
            spatial_dims=2,
            n_input_channels=1,
            conv1_t_stride=2,
            feed_forward=False,
            bias_downsample=False,
        )
        self.lateral = nn.ModuleList(
            _block(stage, level, 1)
            for stage, level in zip(STAGE_WIDTHS, PYRAMID_WIDTHS, strict=True)
        )
        self.narrow = nn.ModuleList(
            _block(deeper, level, 1) for level, deeper in pairwise(PYRAMID_WIDTHS)
        )
        self.blend = nn.ModuleList(_block(level, level, 3) for level in PYRAMID_WIDTHS[:-1])
        self.sequence = nn.Linear(len(SEQUENCE_INPUTS), PYRAMID_WIDTHS[2], bias=False)
        self.outline = nn.Conv2d(PYRAMID_WIDTHS[0], OUTLINES, 3, padding=1)
        self.detail_context = nn.Conv2d(PYRAMID_WIDTHS[0], DETAIL_WIDTH, 1)
        self.detail_edges = nn.Conv2d(STAGE_WIDTHS[0], DETAIL_WIDTH, 1)
        self.detail = nn.Conv2d(DETAIL_WIDTH, OUTLINES, 3, padding=1)
        self.presence_wide = nn.Conv2d(STAGE_WIDTHS[3], OUTLINES, 1)
        self.presence_near = nn.Conv2d(PYRAMID_WIDTHS[1], OUTLINES, 3, padding=1)
        self.tumour_type = nn.Sequential(
            nn.Dropout(0.2), nn.Linear(sum(STAGE_WIDTHS[2:]), len(TYPE_OUTPUTS))
        )
        nn.init.constant_(self.outline.get_parameter("bias"), -4.0)
        for silent_at_first in (self.sequence, self.detail, self.presence_wide, self.presence_near):
            for parameter in silent_at_first.parameters():
                nn.init.zeros_(parameter)

    @classmethod
    def load(cls, weights: Path) -> Self:
        """Also from a bundle with one outline for all sequences: both channels start as that."""
        network, stored = cls(), load_file(weights)
        state = network.state_dict()
        network.load_state_dict(
            {name: stored.get(name, own).expand_as(own) for name, own in state.items()}
        )
        return network.eval()

    @classmethod
    def between(cls, first: Path, second: Path, share: float) -> Self:
        """The network whose weights lie `share` of the way from `first` to `second`."""
        network, target = cls.load(first), cls.load(second).state_dict()
        for name, weights in network.state_dict().items():
            if weights.is_floating_point():
                weights.lerp_(target[name], share)
        return network

    @classmethod
    def from_encoder(cls, weights: Path) -> Self:
        """From a ResNet-18 for colour pictures, whose first filters are summed to take grey."""
        network, stored = cls(), load_file(weights)
        stored["conv1.weight"] = stored["conv1.weight"].sum(dim=1, keepdim=True)
        network.encoder.load_state_dict(
            {name: stored[name] for name in network.encoder.state_dict()}
        )
        return network.eval()

    @staticmethod
    def is_whole_in(weights: Path) -> bool:
        """Whether `load` finds every layer there, so that the network answers as it did."""
        return weights.exists() and "detail.weight" in load_file(weights)

    def save(self, weights: Path) -> None:
        """Filters are kept in 16 bits, which halves the file."""
        state = self.state_dict().items()
        save_file({k: (v.half() if v.ndim > 1 else v).contiguous() for k, v in state}, weights)

    def forward(self, image: Tensor, sequence: Tensor) -> Logits:
        """`sequence` has a 1 for the slice's sequence, or none where that is not known."""
        encoder = self.encoder
        edges = encoder.act(encoder.bn1(encoder.conv1((image - 0.3) * 4)))
        features, stages = encoder.maxpool(edges), []
        for layer in (encoder.layer1, encoder.layer2, encoder.layer3, encoder.layer4):
            features = layer(features)
            stages.append(features)

        # Only the outlines are told the sequence. To the type it would give the source away.
        wide = self._level(2, self.lateral[3](stages[3]), stages[2])
        near = self._level(1, wide + self.sequence(sequence)[..., None, None], stages[1])
        fine = self._level(0, near, stages[0])
        coarse = self.outline(fine).float()
        context = functional.interpolate(self.detail_context(fine), scale_factor=2)
        detail = self.detail(functional.relu(context + self.detail_edges(edges)))
        presence = _enlarged(self.presence_wide(stages[3]).float(), 4) + self.presence_near(near)

        # The type is read from the lesion, since the rest of a slice gives its source away.
        lesion = coarse[:, :1].detach().sigmoid()
        at_lesion = [_pool(stages[2], lesion, 4), _pool(stages[3], lesion, 8)]
        types = self.tumour_type(torch.cat(at_lesion, dim=1)).float()
        return Logits(_enlarged(coarse, 2) + detail, presence, types)

    def _level(self, level: int, deeper: Tensor, stage: Tensor) -> Tensor:
        coarse = functional.interpolate(self.narrow[level](deeper), scale_factor=2)
        blended: Tensor = self.blend[level](coarse + self.lateral[level](stage))
        return blended


class Served(nn.Module):
    """The network as it is exported: both of its maps at the image's own size."""

    def __init__(self, network: TumourNet) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor, sequence: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        outline, presence, types = self.network(image, sequence)
        return _enlarged(outline, 2), _enlarged(presence, PRESENCE_CELL_PX), types


def _enlarged(logits: Tensor, factor: int) -> Tensor:
    return functional.interpolate(logits, scale_factor=factor, mode="bilinear")


def _pool(features: Tensor, lesion: Tensor, stride: int) -> Tensor:
    weights = functional.avg_pool2d(lesion, stride) + 1e-4
    return (features * weights).sum(dim=(2, 3)) / weights.sum(dim=(2, 3))
