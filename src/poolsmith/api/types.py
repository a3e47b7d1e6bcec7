"""The types of the public arguments."""

from collections.abc import Sequence
from typing import Literal, TypeAlias, TypedDict

from numpy.typing import DTypeLike

from poolsmith.api.reducer import Reducer
from poolsmith.quant import Quant

Op: TypeAlias = Literal["max", "min", "avg", "mean", "sum", "lp"] | Reducer
PerAxis: TypeAlias = int | Sequence[int]
Padding: TypeAlias = int | Sequence[int | Sequence[int]] | Literal["valid", "same", "same_lower"]
PadMode: TypeAlias = Literal["ignore", "constant", "edge", "reflect", "symmetric", "wrap"]
Nan: TypeAlias = Literal["propagate", "skip"]
Rounding: TypeAlias = Literal["half_even", "half_away", "half_up", "floor", "trunc"]
Compat: TypeAlias = Literal["litert", "torch", "onnxruntime", "acl"]
Clamp: TypeAlias = tuple[float | None, float | None]
Backend: TypeAlias = Literal["cpu", "opencl", "cuda"]
Indices: TypeAlias = bool | Literal["window"]


class AdaptiveOptions(TypedDict, total=False):
    axes: PerAxis | None
    layout: str | None
    divisor: int | None
    p: float
    nan: Nan
    rounding: Rounding
    compat: Compat | None
    quant: Quant | None
    out_quant: Quant | None
    clamp: Clamp | None
    dtype: DTypeLike | None
    return_indices: Indices
    threads: int | None
    backend: Backend | None


class PoolOptions(AdaptiveOptions, total=False):
    ceil_mode: bool
    output_size: PerAxis | None
    pad_mode: PadMode
    pad_value: float
    count_include_pad: bool
