"""Whole networks before and after `poolsmith.torch.optimize`, with torch's default threads."""

import copy
import operator
from functools import partial
from typing import Any

import torch
from torch import nn

import poolsmith.torch
from benchmarks.timing import race

_THREADS = torch.get_num_threads()
#: GoogLeNet's: the channels in, and those of each branch's convolutions. None is a pooling.
_INCEPTIONS = (
    (192, 64, 96, 128, 16, 32, 32),
    (256, 128, 128, 192, 32, 96, 64),
    None,
    (480, 192, 96, 208, 16, 48, 64),
    (512, 160, 112, 224, 24, 64, 64),
    (512, 128, 128, 256, 24, 64, 64),
    (512, 112, 144, 288, 32, 64, 64),
    (528, 256, 160, 320, 32, 128, 128),
    None,
    (832, 256, 160, 320, 32, 128, 128),
    (832, 384, 192, 384, 48, 128, 128),
)


def _convolution(given: int, made: int, kernel: int, stride: int = 1) -> nn.Sequential:
    layer = nn.Conv2d(given, made, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(made), nn.ReLU(inplace=True))


class _Residual(nn.Module):
    def __init__(self, given: int, made: int) -> None:
        super().__init__()
        self.main = _convolution(given, made, 3, made // given) + _convolution(made, made, 3)[:2]
        self.side = nn.Identity() if given == made else _convolution(given, made, 1, 2)[:2]

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (self.main(x) + self.side(x)).relu_()


class _Inception(nn.ModuleList):
    def __init__(self, given: int, *made: int) -> None:
        super().__init__([_convolution(given, made[0], 1)])
        self.extend(
            _convolution(given, made[i], 1) + _convolution(*made[i : i + 2], 3) for i in (1, 3)
        )
        self.append(nn.Sequential(nn.MaxPool2d(3, 1, 1), _convolution(given, made[5], 1)))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.cat([branch(x) for branch in self], 1)


def _network(body: list[nn.Module], channels: int) -> nn.Module:
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 1000)
    return nn.Sequential(_convolution(3, 64, 7, 2), nn.MaxPool2d(3, 2, 1), *body, *head)


def _networks() -> dict[str, nn.Module]:
    widths = 64, 64, 64, 128, 128, 256, 256, 512, 512
    stem = [_convolution(64, 64, 1), _convolution(64, 192, 3), nn.MaxPool2d(3, 2, 1)]
    blocks = [_Inception(*each) if each else nn.MaxPool2d(3, 2, 1) for each in _INCEPTIONS]
    return {
        "ResNet-18": _network(list(map(_Residual, widths, widths[1:])), 512),
        "GoogLeNet": _network(stem + blocks, 1024),
    }


def _step(model: nn.Module, x: torch.Tensor) -> None:
    with torch.set_grad_enabled(model.training):
        if (loss := model(x).sum()).requires_grad:
            model.zero_grad()
            loss.backward()


class _Functional(nn.Module):
    """It calls a pooling function, and then so many other operators."""

    def __init__(self, functions: Any, others: int) -> None:
        super().__init__()
        self._functions, self._others = functions, others

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self._functions.max_pool2d(x, 2)
        for _ in range(self._others):
            x = x + x
        return x


def report_wrapping() -> None:
    """What `optimize` adds to a call, over a model that uses `poolsmith.torch` by name."""
    torch.set_num_threads(1)
    x, optimize = torch.randn(1, 16, 32, 32), poolsmith.torch.optimize
    pairs = [(optimize(nn.MaxPool2d(2)), poolsmith.torch.MaxPool2d(2))] + [
        (optimize(_Functional(nn.functional, others)), _Functional(poolsmith.torch, others))
        for others in (0, 20)
    ]
    module, function, with_others = (
        1e6 * operator.sub(*race({"a": partial(a, x), "b": partial(b, x)}, 1, 51).values())
        for a, b in pairs
    )
    print(
        f"\noptimize adds {module:.1f} us to a pooling module; and to a module that calls a "
        f"pooling function, {function:.1f} us and then {(with_others - function) / 20:.1f} us for "
        "each other operator"
    )


def report() -> None:
    torch.set_num_threads(_THREADS)
    print(f"\nnetworks on {_THREADS} thread(s): milliseconds before and after")
    for name, before in _networks().items():
        models = {"before": before, "after": poolsmith.torch.optimize(copy.deepcopy(before))}
        for format in (torch.contiguous_format, torch.channels_last):
            for task, batch in (("inference", 1), ("training", 4)):
                x = torch.randn(batch, 3, 224, 224).contiguous(memory_format=format)
                for model in models.values():
                    model.to(memory_format=format).train(task == "training")
                old, new = race(
                    {key: partial(_step, m, x) for key, m in models.items()}, 1
                ).values()
                print(
                    f"{name} {task} {format}".ljust(46)
                    + f"{old * 1e3:9.1f}{new * 1e3:9.1f}{old / new:7.2f}x",
                    flush=True,
                )
