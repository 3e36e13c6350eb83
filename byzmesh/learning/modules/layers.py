"""Building blocks of the convolutional models."""

from torch import Tensor, nn

GROUPS = 4


def normed_convolution(before: int, after: int, norm: str, kernel: int = 3, stride: int = 1) -> list[nn.Module]:
    """A convolution without a bias, and its BatchNorm or GroupNorm."""
    convolution = nn.Conv2d(before, after, kernel, stride, padding=kernel // 2, bias=False)
    return [convolution, nn.BatchNorm2d(after) if norm == "batch" else nn.GroupNorm(GROUPS, after)]


class Residual(nn.Module):
    """Two convolutions and a shortcut. A block that widens also halves the image."""

    def __init__(self, before: int, after: int, norm: str) -> None:
        super().__init__()
        stride = 1 if before == after else 2
        first, second = normed_convolution(before, after, norm, stride=stride), normed_convolution(after, after, norm)
        self.body = nn.Sequential(*first, nn.ReLU(inplace=True), *second)
        self.shortcut = nn.Sequential(*(normed_convolution(before, after, norm, 1, stride) if stride > 1 else ()))

    def forward(self, x: Tensor) -> Tensor:
        """ReLU(body(x) + shortcut(x))."""
        total: Tensor = self.body(x) + self.shortcut(x)
        return total.relu_()


class GlobalMean(nn.Module):
    """Unlike adaptive pooling, its CUDA backward pass is deterministic."""

    def forward(self, x: Tensor) -> Tensor:
        """The mean of each channel."""
        return x.mean(dim=(2, 3))
