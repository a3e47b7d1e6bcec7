"""scikit-image's `block_reduce`."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

import numpy as np

from poolsmith.api.functions import pool
from poolsmith.arrays.host import refuse_masks
from poolsmith.arrays.kinds import is_dask, unwrapped
from poolsmith.errors import PoolError, bad_value
from poolsmith.extras import require

_OPS: dict[Any, tuple[Any, Any]] = {
    getattr(np, prefix + name): (op, nan)
    for name, op in (("sum", "sum"), ("mean", "avg"), ("max", "max"), ("min", "min"))
    for prefix, nan in (("", "propagate"), ("nan", "skip"))
} | {np.amax: ("max", "propagate"), np.amin: ("min", "propagate")}


def passing_refusals_on(x: Any) -> AbstractContextManager[None]:
    """The original library then gets its turn; but it would load the whole of a Dask array."""
    return nullcontext() if is_dask(x) else suppress(PoolError)


def as_numpy_would(x: Any, op: Any, kernel: Any, dtype: Any = None, **options: Any) -> Any:
    """NumPy's mean of integers or bools is float64."""
    if op == "avg" and x.dtype.kind in "biu":
        x, dtype = x.view(np.uint8) if x.dtype == bool else x, dtype or np.float64
    return pool(x, op, kernel, dtype=dtype, **options)


def block_reduce(
    image: Any,
    block_size: Any = 2,
    func: Callable[..., Any] = np.sum,
    cval: float = 0,
    func_kwargs: Mapping[str, Any] | None = None,
) -> Any:
    """As `skimage.measure.block_reduce`: the ends are padded with `cval`, which counts as data.

    NumPy's sum, mean, max and min, and their nan forms, are compiled. Any other `func`, and any
    `func_kwargs` but a float `dtype`, go to scikit-image.
    """
    refuse_masks("image", image := unwrapped(image))
    known = [found for function, found in _OPS.items() if function is func]
    if known and (type(image) in (np.ndarray, np.memmap) or is_dask(image)):
        (op, nan), options = known[0], dict(func_kwargs or {})
        dtype = options.pop("dtype", None) if op in ("sum", "avg") else None
        sizes: list[Any] = (
            [block_size] * image.ndim if np.isscalar(block_size) else list(block_size)
        )
        is_plain = len(sizes) == image.ndim and all(
            isinstance(n, int | np.integer) and n > 0 for n in sizes
        )
        if is_plain and not options and (dtype is None or np.dtype(dtype).kind == "f"):
            padding = [
                (0, -length % int(size)) for length, size in zip(image.shape, sizes, strict=True)
            ]
            # What poolsmith refuses, such as complex numbers, scikit-image may yet take.
            with passing_refusals_on(image):
                return as_numpy_would(
                    image,
                    op,
                    sizes,
                    dtype,
                    padding=padding,
                    pad_mode="constant",
                    pad_value=cval,
                    nan=nan,
                )
    if is_dask(image):
        raise bad_value("func", func, "for a Dask array, only NumPy's sum, mean, max and min")
    return require("skimage.measure", "image").block_reduce(
        image, block_size, func, cval, func_kwargs
    )
