"""The command that pools an array file."""

import os
import re
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Argument, Option

from poolsmith.api.functions import pool
from poolsmith.errors import PoolValueError, bad_value, blaming
from poolsmith.extras import require
from poolsmith.lock import engine
from poolsmith.publishing import check_place, publish

#: An input that is larger than this share of the memory goes through Dask.
_SHARE_OF_MEMORY = 1 / 4


def _integers(flag: str, text: str | None) -> Any:
    if text is None:
        return None
    if not re.fullmatch(r"\s*-?[0-9]{1,18}(\s*[x, ]\s*-?[0-9]{1,18})*\s*", text):
        raise bad_value(flag, text, "must be an integer, or one for each axis, as in 3x3 or 3,3")
    numbers = tuple(map(int, re.findall("-?[0-9]+", text)))
    return numbers if numbers[1:] else numbers[0]


def run(
    input: Annotated[Path, Argument(help="A .npy, .png, .jpg, .tif or .zarr file.")],
    output: Annotated[Path, Argument(help="Another, of any of those kinds.")],
    op: Annotated[str, Option(help="max, min, avg, sum or lp.")],
    kernel: Annotated[str, Option(help="Taps in a window: 3, or for each axis 3x5.")],
    stride: Annotated[str | None, Option(help="It defaults to the kernel.")] = None,
    padding: Annotated[str, Option(help="Cells at each end, or valid, same or same_lower.")] = "0",
    dilation: Annotated[str, Option(help="Cells between taps.")] = "1",
    layout: Annotated[
        str | None, Option(help="A letter for each axis, such as HWC. Pictures need none.")
    ] = None,
    axes: Annotated[str | None, Option(help="In place of a layout, the axes to pool: 0,1.")] = None,
    ceil_mode: Annotated[bool, Option("--ceil-mode", help="Keep a last, partial window.")] = False,
    pad_mode: Annotated[
        str, Option(help="ignore, constant, edge, reflect, symmetric or wrap.")
    ] = "ignore",
    pad_value: Annotated[float, Option(help="What constant pads hold.")] = 0,
    count_include_pad: Annotated[
        bool, Option("--count-include-pad", help="Count pads in an average.")
    ] = False,
    p: Annotated[float, Option(help="The exponent of lp.")] = 2,
    nan: Annotated[str, Option(help="propagate or skip.")] = "propagate",
    rounding: Annotated[str, Option(help="How an integer result is rounded.")] = "half_even",
    dtype: Annotated[str | None, Option(help="That of the result.")] = None,
    threads: Annotated[int | None, Option(help="The most threads in one pooling.")] = None,
    scheduler: Annotated[
        str | None, Option(help="The address of a Dask cluster that sees both files.")
    ] = None,
    chunk_size: Annotated[str, Option(help="That of the chunks of a large input.")] = "64MiB",
    force: Annotated[bool, Option("--force", help="Replace an output that exists.")] = False,
) -> None:
    """Pool an array or a picture. A large one goes chunk by chunk."""
    formats, (input, output) = engine("cli.formats"), (input.absolute(), output.absolute())
    options: Any = {
        "kernel": _integers("--kernel", kernel),
        "stride": _integers("--stride", stride),
        "padding": padding if padding[:1].isalpha() else _integers("--padding", padding),
        "dilation": _integers("--dilation", dilation),
        "axes": _integers("--axes", axes),
        "layout": layout,
        "ceil_mode": ceil_mode,
        "pad_mode": pad_mode,
        "pad_value": pad_value,
        "count_include_pad": count_include_pad,
        "p": p,
        "nan": nan,
        "rounding": rounding,
        "dtype": dtype,
        "threads": threads,
    }
    formats.kind_of(output)
    check = partial(_check_replaceable, input, force)
    with blaming(writing := f"cannot write {str(output)!r}"):
        _check_apart(input, output)
        check_place(output, check)
        if not output.parent.is_dir():
            raise PoolValueError("its folder does not exist")
    with blaming(f"cannot read {str(input)!r}"):
        source = formats.read(input)
        x = _opened(source, scheduler, chunk_size)
    if source.space is None and (layout or "").upper() in ("HWC", "YXC", "HWS", "YXS"):
        source = source.as_picture()
    if axes is None and layout is None and np.size(options["kernel"]) < max(x.ndim, 2):
        options["axes"] = source.space
    result = pool(x, op=op, **options)  # type: ignore[arg-type]
    if isinstance(result, np.ndarray):
        write = partial(formats.write, array=result, source=source)
    else:
        write = partial(engine("cli.storing").store, result, source, scheduler)
    with blaming(writing):
        publish({output: write}, check)


def _opened(source: Any, scheduler: str | None, chunk_size: str) -> Any:
    data = source.data
    size = np.prod(data.shape, dtype=object) * data.dtype.itemsize
    if scheduler is None and size <= _SHARE_OF_MEMORY * engine("runtime.host").memory_bytes():
        return data[...]
    arrays = require("dask.array", "dask")
    with blaming(f"--chunk-size={chunk_size!r}"):
        rows = source.chunks or (1, *data.shape[1:])
        chunks = arrays.core.normalize_chunks(
            chunk_size, data.shape, dtype=data.dtype, previous_chunks=rows
        )
    return arrays.from_array(
        data, chunks, name=False, inline_array=True, meta=np.empty((0,) * data.ndim, data.dtype)
    )


def _check_apart(input: Path, output: Path) -> None:
    real_input, real_output = (Path(os.path.realpath(each)) for each in (input, output))
    is_same = input.exists() and output.exists() and input.samefile(output)
    if is_same or real_input.is_relative_to(real_output) or real_output.is_relative_to(real_input):
        raise PoolValueError("the output would overwrite the input; choose another name")


def _check_replaceable(input: Path, force: bool, output: Path) -> None:
    _check_apart(input, output)
    if not force:
        raise PoolValueError("it exists; --force replaces it")
    if output.is_dir():
        engine("cli.zarrs").check_only_an_array(output)
