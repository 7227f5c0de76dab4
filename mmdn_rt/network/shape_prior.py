"""A learnt linear correction of each point by all the others. It is not in the paper."""

import torch
from torch import Tensor, nn

# Keeps an optimiser's usual step far under a heatmap pixel.
OUTPUT_UNIT = 0.1


class ShapePrior(nn.Module):
    """A heatmap says well where an outline is, but poorly where on it a point lies. The neighbours tell that."""

    usual: Tensor

    def __init__(self, points: int, rank: int) -> None:
        super().__init__()
        # The mean face's coordinates in heatmap pixels, which training fills in.
        self.register_buffer("usual", torch.zeros(2 * points))
        self.modes, self.correction = nn.Linear(2 * points, rank, bias=False), nn.Linear(rank, 2 * points)
        for weights in self.correction.parameters():
            nn.init.zeros_(weights)

    def forward(self, points: Tensor) -> Tensor:
        """(B, L, 2) in heatmap pixels, in and out."""
        departure = (points.flatten(1) - self.usual).to(self.modes.weight.dtype)
        return points + OUTPUT_UNIT * self.correction(self.modes(departure)).view(points.shape)
