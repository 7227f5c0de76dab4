"""A small fully convolutional face detector that also predicts roll."""

import torch
from torch import Tensor, nn

from mmdn_rt.network.blocks import Dense, conv_norm, conv_norm_relu
from mmdn_rt.network.config import DetectorConfig

# A size output of zero means a face this many pixels wide.
BASE_SIZE = 40.0


class FaceDetector(nn.Module):
    def __init__(self, config: DetectorConfig) -> None:
        super().__init__()
        self.config = config
        at_4, at_8, at_16, at_32 = config.widths
        self.to_8 = nn.Sequential(
            nn.Conv2d(3, at_4, 4, 4, bias=False),
            nn.BatchNorm2d(at_4),
            nn.ReLU(inplace=True),
            conv_norm_relu(at_4, at_8, stride=2),
            Dense(at_8),
        )
        self.to_16 = nn.Sequential(conv_norm_relu(at_8, at_16, stride=2), Dense(at_16))
        self.to_32 = nn.Sequential(conv_norm_relu(at_16, at_32, stride=2), Dense(at_32))
        self.from_32 = nn.Sequential(conv_norm(at_32, at_16, 1), nn.Upsample(scale_factor=2))
        self.from_16 = nn.Sequential(Dense(at_16), conv_norm(at_16, at_8, 1), nn.Upsample(scale_factor=2))
        self.head = nn.Sequential(Dense(at_8), nn.Conv2d(at_8, 6, 1))
        with torch.no_grad():
            self.head.get_parameter("1.bias")[0] = -4  # few cells hold a face

    def cells(self, tiles: Tensor) -> Tensor:
        """(B, H, W, 3) uint8 BGR, sides multiples of 32, to (B, 6, H/8, W/8) in FP32.

        Channels: face logit; offset x and y, in face sizes; log size; cosine and sine of the roll.
        """
        pixels = tiles.to(next(self.parameters()).dtype) * (1 / 64) - 2
        at_8 = self.to_8(pixels.permute(0, 3, 1, 2))
        at_16 = self.to_16(at_8)
        at_16 = at_16 + self.from_32(self.to_32(at_16))
        return self.head(at_8 + self.from_16(at_16)).float()

    def forward(self, tiles: Tensor) -> Tensor:
        """(B, 6, H/8, W/8): score; x and y of the centre from the cell's, and size, in pixels; roll as x and y."""
        logit, offset, log_size, roll = self.cells(tiles).split([1, 2, 1, 2], 1)
        size = log_size.exp() * BASE_SIZE
        return torch.cat([logit.sigmoid(), offset * size, size, roll], 1)
