"""The hourglass unit of Table I."""

from torch import Tensor, nn

from mmdn_rt.network.blocks import Basic, Bottleneck, Dense, conv_norm, conv_norm_relu
from mmdn_rt.network.config import MMDNConfig
from mmdn_rt.network.correlations import SpatialCorrelations


def residual_blocks(config: MMDNConfig, width: int, count: int, *, descending: bool = False) -> nn.Sequential:
    block = {"bottleneck": Bottleneck, "dense": Dense, "resnet": Basic if descending else Dense}[config.layers]
    return nn.Sequential(*(block(width) for _ in range(count)))


def _down(config: MMDNConfig, inputs: int, outputs: int) -> nn.Module:
    if config.layers == "resnet":
        return Basic(inputs, outputs)
    if config.layers == "bottleneck" and inputs == outputs:
        return nn.MaxPool2d(2)
    return conv_norm_relu(inputs, outputs, stride=2)


class Hourglass(nn.Module):
    """One level, with every level below it inside."""

    def __init__(self, config: MMDNConfig, depth: int = 0) -> None:
        super().__init__()
        level, below = config.levels[depth : depth + 2]
        self.branch = residual_blocks(config, level.width, level.branch_blocks)
        self.down = _down(config, level.width, below.width)
        self.entry = residual_blocks(config, below.width, below.entry_blocks, descending=True)
        self.inner = Hourglass(config, depth + 1) if depth + 2 < len(config.levels) else None
        self.narrow = nn.Identity() if level.width == below.width else conv_norm(below.width, level.width, 1)
        self.up = nn.Upsample(scale_factor=2)
        self.merge = residual_blocks(config, level.width, level.merge_blocks)
        correlated = depth == config.spatial_level and config.spatial_correlations != "none"
        self.correlations = SpatialCorrelations(config.spatial_correlations == "scaled") if correlated else None

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The output, shaped as the input, and the features of the deepest level."""
        branch = self.branch(features)
        below = deepest = self.entry(self.down(features))
        if self.inner is not None:
            below, deepest = self.inner(below)
        output = self.merge(branch + self.up(self.narrow(below)))
        if self.correlations is not None:
            output = self.correlations(features, output)
        return output, deepest
