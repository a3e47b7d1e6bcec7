"""xarray's `coarsen`, followed by a reduction."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from poolsmith.arrays.kinds import is_dask
from poolsmith.errors import bad_type, bad_value
from poolsmith.extras import require
from poolsmith.image.blocks import as_numpy_would
from poolsmith.problem import arguments

_COMPILED = {"mean": "avg", "max": "max", "min": "min", "sum": "sum"}
_BY_XARRAY = "median", "std", "var", "prod", "count", "any", "all"


def coarsen(
    obj: Any,
    windows: Mapping[Hashable, int],
    op: str,
    boundary: str | Mapping[Hashable, str] = "exact",
    skipna: bool | None = True,
    *,
    side: str | Mapping[Hashable, str] = "left",
    coord_func: Any = "mean",
    keep_attrs: bool | None = None,
) -> Any:
    """As `obj.coarsen(windows, boundary, side, coord_func).mean(skipna=skipna)`, and its kin.

    Args:
        obj: An `xarray.DataArray` or `xarray.Dataset`. Data that is in Dask stays lazy.
        windows: The size of a block, by dimension.
        op: "mean" (or "avg"), "max", "min" and "sum" are compiled. xarray does its other ones.
        boundary: "exact", "trim" or "pad", for a dimension that blocks do not divide.
        skipna: Leave NaN out.
        side: The end, "left" or "right", from which blocks are laid.
        coord_func: How xarray reduces the coordinates.
        keep_attrs: By default, as `xarray.set_options` says.
    """
    xarray = require("xarray", "image")
    if not isinstance(obj, xarray.DataArray | xarray.Dataset):
        raise bad_type("obj", type(obj), "must be an xarray.DataArray or an xarray.Dataset")
    if not isinstance(windows, Mapping):
        raise bad_type("windows", windows, "must be a dict from a dimension's name to a size")
    op = arguments.choice("op", "mean" if op == "avg" else op, (*_COMPILED, *_BY_XARRAY))
    blocks = {
        name: _Blocks(name, obj.sizes, size, boundary, side) for name, size in windows.items()
    }
    skips = arguments.flag("skipna", skipna is None or skipna)

    if keep_attrs is None:
        keep_attrs = xarray.get_options()["keep_attrs"] is not False
    keeps = arguments.flag("keep_attrs", keep_attrs)

    def windows_of(variable: Any) -> dict[Hashable, int]:
        return {name: size for name, size in windows.items() if name in variable.dims}

    def reduced(variable: Any) -> Any:
        own = {
            variable.get_axis_num(name): each
            for name, each in blocks.items()
            if name in variable.dims
        }
        if not own:
            return variable
        if op in _COMPILED and _is_compiled(variable.data, own):
            return xarray.Variable(variable.dims, _pooled(variable.data, _COMPILED[op], own, skips))
        coarse = xarray.DataArray(variable).coarsen(
            windows_of(variable), boundary, side, coord_func
        )
        # Some releases of xarray refuse `skipna` here.
        return (
            getattr(coarse, op)() if skips or op == "count" else coarse.reduce(getattr(np, op))
        ).variable

    def coarse_coordinate(name: Hashable, variable: Any) -> Any:
        own = windows_of(variable)
        function = coord_func.get(name, "mean") if isinstance(coord_func, Mapping) else coord_func
        return variable.coarsen(own, function, boundary, side) if own else variable

    def labelled(made: Any, like: Any) -> Any:
        made = made.copy(deep=False)
        made.attrs = like.attrs if keeps else {}
        return made

    coords = {
        name: labelled(coarse_coordinate(name, each), each)
        for name, each in obj.coords.variables.items()
    }
    is_one = isinstance(obj, xarray.DataArray)
    given = [obj.variable] if is_one else [each.variable for each in obj.data_vars.values()]
    data = [labelled(reduced(each), each) for each in given]
    _chunk_alike([*data, *coords.values()], windows)
    attrs = obj.attrs if keeps else {}
    if is_one:
        return xarray.DataArray(data[0], coords, name=obj.name, attrs=attrs)
    return xarray.Dataset(dict(zip(obj.data_vars, data, strict=True)), coords, attrs)


def _chunk_alike(variables: Sequence[Any], dimensions: Iterable[Hashable]) -> None:
    """xarray needs the lazy variables of one object to be cut in the same places."""
    for name in dimensions:
        lazy = [each for each in variables if name in each.chunksizes]
        side = max((max(each.chunksizes[name]) for each in lazy), default=0)
        for each in lazy:
            each.data = each.chunk({name: max(side, 1)}).data


class _Blocks:
    """Along one dimension."""

    def __init__(
        self, name: Hashable, sizes: Mapping[Hashable, int], size: Any, boundary: Any, side: Any
    ) -> None:
        if name not in sizes:
            raise bad_value("windows", name, f"the dimensions are {tuple(sizes)}")
        boundary, side = (
            each.get(name) if isinstance(each, Mapping) else each for each in (boundary, side)
        )
        boundary = arguments.choice("boundary", boundary, ("exact", "trim", "pad"))
        is_right = arguments.choice("side", side, ("left", "right")) == "right"
        self.size = arguments.positive(f"windows[{name!r}]", size)
        excess = sizes[name] % self.size
        if excess and boundary == "exact":
            rule = f"does not divide the {sizes[name]} cells; pass boundary='trim' or 'pad'"
            raise bad_value(f"windows[{name!r}]", size, rule)
        pad = -excess % self.size * (boundary == "pad")
        self.pads, self.start = (pad, 0) if is_right else (0, pad), excess * (is_right and not pad)
        self.count = (sizes[name] + pad) // self.size


def _is_compiled(data: Any, blocks: Mapping[int, _Blocks]) -> bool:
    is_padded = any(any(each.pads) for each in blocks.values())
    is_number = data.dtype.kind in "iuf" and data.dtype.itemsize <= 8
    is_plain = isinstance(data, np.ndarray) or is_dask(data)
    return (
        is_plain
        and (is_number or (data.dtype == bool and not is_padded))
        and all(each.count for each in blocks.values())
    )


def _pooled(data: Any, op: str, blocks: Mapping[int, _Blocks], skips: bool) -> Any:
    data = data[
        tuple(slice(blocks[axis].start if axis in blocks else 0, None) for axis in range(data.ndim))
    ]
    pads, options = [each.pads for each in blocks.values()], dict[str, Any]()
    if any(map(any, pads)):
        # xarray pads with NaN, which makes floats of integers.
        if data.dtype.kind != "f":
            options["dtype"] = np.float32 if data.dtype.itemsize <= 2 else np.float64
        if not skips:
            data = data.astype(options.get("dtype", data.dtype), copy=False)
            options |= {"pad_mode": "constant", "pad_value": np.nan}
    sizes, nan = [each.size for each in blocks.values()], "skip" if skips else "propagate"
    return as_numpy_would(data, op, sizes, axes=list(blocks), padding=pads, nan=nan, **options)
