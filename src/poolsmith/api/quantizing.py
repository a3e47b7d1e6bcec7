"""Numbers as a fixed-point type holds them."""

from typing import Any

import numpy as np

from poolsmith.api.expression import Expression, lazy
from poolsmith.arrays.host import Array, input_array
from poolsmith.errors import PoolValueError, bad_value
from poolsmith.fixed import MOST_WIDTH, Fixed
from poolsmith.graph import elementwise
from poolsmith.problem import arguments


def float_dtype(dtype: np.dtype[Any], name: str) -> np.dtype[Any]:
    """Native float32 or float64."""
    if dtype in (np.float32, np.float64):
        return dtype
    arguments.dtype(f"{name}.dtype", dtype)
    return np.dtype(np.float32 if dtype.itemsize < 4 else np.float64)


def as_floats(x: Any, name: str) -> Array:
    array = input_array(x, name)
    if array.dtype.kind in "iu" and array.itemsize == 8:
        for extreme in (array.min(initial=0).item(), array.max(initial=0).item()):
            if abs(extreme) > 2**MOST_WIDTH:
                raise bad_value(name, extreme, "integers must lie within ±2**53, to stay exact")
    return array.astype(float_dtype(array.dtype, name), copy=False)


def refuse_nan(x: Array, name: str) -> None:
    if np.isnan(x.max(initial=0)):
        raise PoolValueError(f"{name} holds NaN, for which a fixed-point type has no value")


def real_numbers(x: Any, name: str) -> Array:
    refuse_nan(array := as_floats(x, name), name)
    return array


def quantize(type: Fixed, x: Any) -> Any:
    if isinstance(x, Expression):
        return Expression(elementwise.quantized(x._node, type))
    return quantize(type, lazy(real_numbers(x, "x"))).eval()
