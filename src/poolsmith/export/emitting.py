"""From a model or a `Pool` to files."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from poolsmith.api.operator import Pool
from poolsmith.api.types import Compat
from poolsmith.errors import PoolTypeError, PoolValueError, bad_value, blaming
from poolsmith.export import c, devices, hls, objects, rust
from poolsmith.export.layers import Layer
from poolsmith.export.names import comment, identifiers
from poolsmith.files import checked_name, write_files
from poolsmith.fixed import Fixed
from poolsmith.lock import ENGINE_LOCK, engine
from poolsmith.problem import arguments
from poolsmith.problem.options import plain

Language = Literal["rust", "c", "object", "opencl", "cuda", "hls"]

#: What writes each target's files, and the options that only it takes.
_TARGETS: dict[str, tuple[Callable[..., Mapping[str, str | bytes]], tuple[str, ...]]] = {
    "rust": (rust.crate, ()),
    "c": (c.sources, ()),
    "object": (objects.library, ("triple", "cpu")),
    "opencl": (devices.opencl_kernels, ()),
    "cuda": (devices.cuda_kernels, ()),
    "hls": (hls.designs, ("data", "accum", "result")),
}


def emit(
    source: Any,
    target: Language,
    directory: str | os.PathLike[str],
    *,
    shape: Sequence[int | None] | None = None,
    dtype: DTypeLike | None = None,
    shapes: Mapping[str, Sequence[int | None]] | None = None,
    compat: Compat | None = None,
    nodes: Sequence[str] | None = None,
    name: str = "pools",
    force: bool = False,
    triple: str | None = None,
    cpu: str | None = None,
    data: Fixed | str | None = None,
    accum: Fixed | str | None = None,
    result: Fixed | str | None = None,
) -> tuple[Path, ...]:
    """Write a function for each pooling, and return the paths of the files.

    Args:
        source: An ONNX model, its bytes or its path; or a `Pool`.
        target: What to write.
        directory: Where. It is made if need be.
        shape: For a `Pool`, that of its input. A first size of None is given at run time.
        dtype: For a `Pool`, that of its input.
        shapes: For a model, as in `poolsmith.onnx.pools`.
        compat: For a model, the arithmetic of its quantized averages.
        nodes: For a model, the names of the nodes that are wanted. It defaults to all.
        name: That of the crate or the files, and the prefix of each symbol.
        force: Overwrite files that exist.
        triple: For "object", an LLVM triple for x86-64 or AArch64. It defaults to this machine's.
        cpu: For "object", an LLVM CPU name. It defaults to this machine's, or to a triple's oldest.
        data: For "hls", the fixed-point type that stands for floats.
        accum: For "hls", that of their accumulator.
        result: For "hls", that of their results.
    """
    write, allowed = _TARGETS[arguments.choice("target", target, _TARGETS)]
    name, force = checked_name(name), arguments.flag("force", force)
    options = _given(
        f"the target {target!r}",
        allowed,
        triple=triple,
        cpu=cpu,
        data=data,
        accum=accum,
        result=result,
    )
    described = {"shape": shape, "dtype": dtype, "shapes": shapes, "compat": compat, "nodes": nodes}
    if isinstance(source, Pool):
        layers = [_of_pool(source, **_given("a Pool", ("shape", "dtype"), **described))]
    else:
        layers = _of_model(source, **_given("a model", ("shapes", "compat", "nodes"), **described))
    with ENGINE_LOCK:
        files = write(name, layers, **options)
    return write_files(directory, files, force)


def _given(subject: str, allowed: Sequence[str], **options: Any) -> dict[str, Any]:
    given = {name: value for name, value in options.items() if value is not None}
    for name in sorted(given.keys() - set(allowed)):
        raise bad_value(name, given[name], f"does not apply to {subject}")
    return given


def _of_pool(pool: Pool, shape: Any = None, dtype: Any = None) -> Layer:
    if shape is None or dtype is None:
        raise PoolTypeError("a Pool needs the shape= and the dtype= of its input")
    native = np.dtype(arguments.dtype("dtype", dtype).type)
    return Layer(
        "pool", "A `Pool`", native, arguments.open_shape("shape", plain(shape)), pool._options
    )


def _of_model(model: Any, shapes: Any = None, compat: Any = None, nodes: Any = None) -> list[Layer]:
    found, layers = engine("onnx").pools(model, shapes, compat, nodes), []
    for node, identifier in zip(found, identifiers(node.name for node in found), strict=True):
        title, options = (
            f"`{node.op_type}` node `{comment(node.name)}`",
            node.pool and node.pool._options,
        )
        with blaming(title):
            layers.append(
                Layer(
                    identifier,
                    title,
                    node.dtype,
                    node.input_shape,
                    options,
                    node.output_shape[2:],
                    node.disputes,
                )
            )
    if not layers:
        raise PoolValueError("the model has no pooling node to write")
    return layers
