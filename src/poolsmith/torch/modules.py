"""The pooling modules of `torch.nn`, as subclasses that differ only in their `forward`."""

import copy
from typing import Any

from torch import Tensor, nn

from poolsmith.torch import functional

#: For each kind, its function, and the attributes that are that one's arguments.
_KINDS = {
    "MaxPool": ("max_pool", "kernel_size stride padding dilation ceil_mode return_indices"),
    "AvgPool": (
        "avg_pool",
        "kernel_size stride padding ceil_mode count_include_pad divisor_override",
    ),
    "LPPool": ("lp_pool", "norm_type kernel_size stride ceil_mode"),
    "AdaptiveMaxPool": ("adaptive_max_pool", "output_size return_indices"),
    "AdaptiveAvgPool": ("adaptive_avg_pool", "output_size"),
}


def _subclass(kind: str, rank: int) -> type:
    (stem, attributes), theirs = _KINDS[kind], getattr(nn, name := f"{kind}{rank}d")
    function = getattr(functional, f"{stem}{rank}d")
    names = tuple(each for each in attributes.split() if (each, rank) != ("divisor_override", 1))

    def forward(self: Any, input: Tensor) -> Any:
        return function(input, *[getattr(self, each) for each in names])

    def for_torchscript(self: Any) -> Any:
        twin = copy.copy(self)
        twin.__class__ = theirs
        return twin

    members = {"forward": forward, "__prepare_scriptable__": for_torchscript}
    return type(
        name, (theirs,), {"__module__": __name__, "__doc__": f"As `torch.nn.{name}`.", **members}
    )


def _subclasses(kind: str) -> list[Any]:
    return [_subclass(kind, rank) for rank in (1, 2, 3)]


MaxPool1d, MaxPool2d, MaxPool3d = _subclasses("MaxPool")
AvgPool1d, AvgPool2d, AvgPool3d = _subclasses("AvgPool")
LPPool1d, LPPool2d, LPPool3d = _subclasses("LPPool")
AdaptiveMaxPool1d, AdaptiveMaxPool2d, AdaptiveMaxPool3d = _subclasses("AdaptiveMaxPool")
AdaptiveAvgPool1d, AdaptiveAvgPool2d, AdaptiveAvgPool3d = _subclasses("AdaptiveAvgPool")
MaxUnpool1d, MaxUnpool2d, MaxUnpool3d = nn.MaxUnpool1d, nn.MaxUnpool2d, nn.MaxUnpool3d

__all__ = [f"{kind}{rank}d" for kind in (*_KINDS, "MaxUnpool") for rank in (1, 2, 3)]
#: For each of torch's classes that has one, the `forward` of ours.
FORWARDS = {getattr(nn, name): globals()[name].forward for name in __all__ if "Unpool" not in name}
