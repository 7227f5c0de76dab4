"""The IMCG model: multi-order spatial and channel correlations.

Their products are taken in FP32 whatever the precision of the convolutions, as FP16 overflows in
the attention scores and stalls the Newton-Schulz iteration.
"""

import torch
from torch import Tensor, nn


def _rows(features: Tensor) -> Tensor:
    """(B, D, H, W) features as the paper's (B, N, D) matrices, in FP32."""
    return features.float().flatten(2).transpose(1, 2)


class SpatialCorrelations(nn.Module):
    """Eq. 1-3: P' = lambda * softmax(PP' + PQ' + QQ') Q + Q.

    The three products are one, [P, Q][P + Q, Q]'. Unscaled, as in the paper, the diagonal can turn
    the softmax into the identity; `scaled` gives the rows unit length and learns a temperature.
    """

    def __init__(self, scaled: bool) -> None:
        super().__init__()
        self.strength = nn.Parameter(torch.zeros(()))  # lambda
        self.log_sharpness = nn.Parameter(torch.ones(())) if scaled else None

    def attention(self, p: Tensor, q: Tensor) -> Tensor:
        """Eq. 1: (B, N, D) twice to (B, N, N)."""
        if self.log_sharpness is not None:
            p, q = (rows * (rows.square().sum(2, keepdim=True) + 1e-6).rsqrt() for rows in (p, q))
        queries, keys = torch.cat([p, q], 2), torch.cat([p + q, q], 2)
        if self.log_sharpness is not None:
            queries = queries * self.log_sharpness.float().exp()
        return (queries @ keys.transpose(1, 2)).softmax(2)

    def forward(self, before: Tensor, after: Tensor) -> Tensor:
        with torch.autocast(after.device.type, enabled=False):
            q = _rows(after)
            third_order = self.attention(_rows(before), q) @ q * self.strength.float()
        return after + third_order.transpose(1, 2).reshape(after.shape).to(after.dtype)


def covariance_root(rows: Tensor, steps: int) -> Tensor:
    """Eq. 4-10: the square root of the covariance of (B, N, D) rows, as (B, D, D).

    The iteration starts from the covariance over its trace. From the covariance itself, as the
    paper prints it, it diverges.
    """
    centred = rows - rows.mean(1, keepdim=True)
    covariance = centred.transpose(1, 2) @ centred / rows.shape[1]
    identity = torch.eye(rows.shape[2], dtype=rows.dtype, device=rows.device)
    trace = (covariance * identity).sum((1, 2), keepdim=True) + 1e-6
    y = covariance / trace
    z = 1.5 * identity - 0.5 * y  # the first step, where Z is the identity
    y = y @ z
    for _ in range(steps - 1):
        correction = 1.5 * identity - 0.5 * (z @ y)
        y, z = y @ correction, correction @ z
    return y * trace.sqrt()


def _gate(width: int) -> nn.Sequential:
    """Eq. 12 and 15. The text swaps the two widths; Table I has D to D/4 to D."""
    return nn.Sequential(nn.Linear(width, width // 4), nn.ReLU(), nn.Linear(width // 4, width), nn.Sigmoid())


class ChannelCorrelations(nn.Module):
    """Eq. 11-17: channels rescaled by a gate on their means plus a gate on their covariance."""

    def __init__(self, width: int, second_order: bool, steps: int, stride: int = 1) -> None:
        super().__init__()
        self.first_order = _gate(width)
        self.second_order = _gate(width) if second_order else None
        self.steps, self.stride = steps, stride

    def forward(self, features: Tensor) -> Tensor:
        sample = features if self.stride == 1 else features[:, :, :: self.stride, :: self.stride]
        scale = self.first_order(sample.mean((2, 3)))
        if self.second_order is not None:
            with torch.autocast(features.device.type, enabled=False):
                row_means = covariance_root(_rows(sample), self.steps).mean(2)
            scale = scale + self.second_order(row_means.to(features.dtype))
        return features * scale[:, :, None, None]
