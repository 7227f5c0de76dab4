"""Convolution blocks."""

from torch import Tensor, nn


def conv_norm(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


def conv_norm_relu(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    return conv_norm(inputs, outputs, kernel, stride).append(nn.ReLU(inplace=True))


class Dense(nn.Module):
    """A residual block of one 3x3 convolution, which inference engines fuse into one kernel."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.body = conv_norm(width, width)

    def forward(self, features: Tensor) -> Tensor:
        return (self.body(features) + features).relu()


class Bottleneck(nn.Module):
    """Table I's residual block: 1x1, 3x3 and 1x1, a quarter as wide inside."""

    def __init__(self, inputs: int, outputs: int | None = None) -> None:
        super().__init__()
        outputs = outputs or inputs
        inner = outputs // 4
        expand = conv_norm(inner, outputs, 1)
        # Dozens of these are chained: small branches keep the sum within FP16's range.
        nn.init.constant_(expand.get_parameter("1.weight"), 0.1)
        self.body = nn.Sequential(conv_norm_relu(inputs, inner, 1), conv_norm_relu(inner, inner), expand)
        self.shortcut = nn.Identity() if inputs == outputs else conv_norm(inputs, outputs, 1)

    def forward(self, features: Tensor) -> Tensor:
        return (self.body(features) + self.shortcut(features)).relu()


class Basic(nn.Module):
    """ResNet's block of two 3x3 convolutions. Given `outputs`, it halves the size."""

    def __init__(self, inputs: int, outputs: int | None = None) -> None:
        super().__init__()
        stride, outputs = (1, inputs) if outputs is None else (2, outputs)
        self.body = nn.Sequential(conv_norm_relu(inputs, outputs, stride=stride), conv_norm(outputs, outputs))
        self.shortcut = nn.Identity() if stride == 1 else conv_norm(inputs, outputs, 1, stride)

    def forward(self, features: Tensor) -> Tensor:
        return (self.body(features) + self.shortcut(features)).relu()
