"""The hourglass unit of Table I."""

from torch import Tensor, nn

from mmdn_rt.network.blocks import Bottleneck, Dense, conv_norm, conv_norm_relu
from mmdn_rt.network.config import MMDNConfig
from mmdn_rt.network.correlations import SpatialCorrelations


def residual_blocks(config: MMDNConfig, width: int, count: int) -> nn.Sequential:
    block = Bottleneck if config.layers == "bottleneck" else Dense
    return nn.Sequential(*(block(width) for _ in range(count)))


class Hourglass(nn.Module):
    """One level, with every level below it inside."""

    def __init__(self, config: MMDNConfig, depth: int = 0) -> None:
        super().__init__()
        level, below = config.levels[depth : depth + 2]
        pooled = config.layers == "bottleneck" and level.width == below.width
        self.branch = residual_blocks(config, level.width, level.branch_blocks)
        self.down = nn.MaxPool2d(2) if pooled else conv_norm_relu(level.width, below.width, stride=2)
        self.entry = residual_blocks(config, below.width, below.entry_blocks)
        self.inner = Hourglass(config, depth + 1) if depth + 2 < len(config.levels) else None
        self.narrow = nn.Identity() if level.width == below.width else conv_norm(below.width, level.width, 1)
        self.up = nn.Upsample(scale_factor=2)
        self.merge = residual_blocks(config, level.width, level.merge_blocks)
        correlated = depth == config.spatial_level and config.spatial_correlations != "none"
        self.correlations = SpatialCorrelations(config.spatial_correlations == "scaled") if correlated else None

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The output, shaped as the input, and the features of the deepest level."""
        below = deepest = self.entry(self.down(features))
        if self.inner is not None:
            below, deepest = self.inner(below)
        output = self.merge(self.branch(features) + self.up(self.narrow(below)))
        if self.correlations is not None:
            output = self.correlations(features, output)
        return output, deepest
