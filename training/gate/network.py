"""The gate: a frozen DINOv2 encoder, small heads, a contrast network and familiar slices."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional
from transformers import Dinov2Model

from candidscan.training.gate.sequence import ContrastNet

ENCODER = "facebook/dinov2-small"
INPUT_PX = 196
PATCH_PX = 14
WIDTH = 384
# Early layers still know tissue contrast, which the last one has learned to ignore.
POOLED_LAYERS = (2, 5, 8, 11)
NEIGHBOURS = 3
# The probe is the surer of the two sequence readers, but not the better one.
PROBE_WEIGHT = 0.5


class GateEncoder(nn.Module):
    """Features of a slice: the class token first, then the mean patch of several layers."""

    def __init__(self) -> None:
        super().__init__()
        dino = Dinov2Model.from_pretrained(ENCODER, attn_implementation="eager")
        self.patches = dino.embeddings.patch_embeddings.projection
        self.layers = dino.encoder.layer
        self.norm = dino.layernorm
        tokens = torch.zeros(1, 1 + (INPUT_PX // PATCH_PX) ** 2, WIDTH)
        positions = dino.embeddings.interpolate_pos_encoding(tokens, INPUT_PX, INPUT_PX).detach()
        self.class_token = nn.Parameter(dino.embeddings.cls_token + positions[:, :1])
        self.positions = nn.Parameter(positions[:, 1:].contiguous())

    def forward(self, image: Tensor) -> Tensor:
        patches = self.patches(((image - 0.45) / 0.225).expand(-1, 3, -1, -1))
        placed = patches.flatten(2).mT + self.positions
        tokens = torch.cat([self.class_token.expand(len(image), -1, -1), placed], dim=1)
        pooled = []
        for index, layer in enumerate(self.layers):
            tokens = layer(tokens)
            if index in POOLED_LAYERS:
                pooled.append(functional.layer_norm(tokens[:, 1:], (WIDTH,)).mean(dim=1))
        return torch.cat([self.norm(tokens[:, 0]), *pooled], dim=1)


class GateNetwork(nn.Module):
    def __init__(
        self,
        encoder: GateEncoder,
        *,
        brain: nn.Module,
        sequence: nn.Module,
        contrast: ContrastNet,
        bank: NDArray[np.float32],
    ) -> None:
        super().__init__()
        self.encoder, self.brain, self.sequence, self.contrast = encoder, brain, sequence, contrast
        familiar = functional.normalize(torch.from_numpy(bank[:, :WIDTH]))
        self.bank = nn.Parameter(familiar.T.contiguous())

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Scores for brain MRI and each sequence, the distance to familiar slices, an embedding."""
        features = self.encoder(image)
        embedding = functional.normalize(features[:, :WIDTH])
        novelty = 1 - (embedding @ self.bank).topk(NEIGHBOURS).values.mean(dim=1)
        by_contrast = self.contrast(functional.avg_pool2d(image, 2))
        sequence = (by_contrast + PROBE_WEIGHT * self.sequence(features)).softmax(1)
        return self.brain(features)[:, 0].sigmoid(), sequence, novelty, embedding
