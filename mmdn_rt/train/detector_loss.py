"""The detector's objective: a focal loss on each cell, and an L1 loss on the faces' geometry."""

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from mmdn_rt.network.detector import FaceDetector


class DetectorLoss(nn.Module):
    def __init__(self, network: FaceDetector, roll_weight: float) -> None:
        super().__init__()
        self.network, self.roll_weight = network, roll_weight

    def forward(self, batch: dict[str, Tensor], progress: Tensor) -> dict[str, Tensor]:
        cells = self.network.cells(batch["tiles"])
        logit, share = cells[:, 0], batch["share"]
        score, faces = logit.sigmoid(), share.sum().clamp(min=1)
        gap = (cells[:, 1:] - batch["geometry"]).abs()
        trust = share * batch["precision"].sqrt()
        return {
            "missed": (softplus(-logit) * (1 - score) * share).sum() / faces,
            "false_alarm": 0.5 * torch.where(batch["negative"], softplus(logit) * score, 0).sum() / faces,
            "place": 2 * (gap[:, :3].sum(1) * trust).sum() / faces,
            "roll": self.roll_weight * (gap[:, 3:].sum(1) * trust).sum() / faces,
        }
