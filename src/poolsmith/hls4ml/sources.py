"""HLS C++ for fixed-point poolings: a header, a top function, a test bench and its vectors."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from poolsmith.arithmetic.hls4ml import FixedPooling
from poolsmith.arithmetic.reducer import Reducer
from poolsmith.arrays.host import Array
from poolsmith.emit.c import dialects
from poolsmith.emit.c.statements import print_block
from poolsmith.errors import bad_value
from poolsmith.files import filled
from poolsmith.fixed import Fixed
from poolsmith.geometry.window import Window
from poolsmith.ir.census import Census, census
from poolsmith.ir.types import Type
from poolsmith.schedule.hardware.line_buffer import cells_walked, line_buffer
from poolsmith.schedule.hardware.matching import hash_bits, slot_matching
from poolsmith.target import HLS

#: No FPGA holds more windows that span one pixel; and vectors hold two images at least, as text.
_MOST_OPEN_WINDOWS, _MOST_ELEMENTS = 256, 1 << 24
#: Random vectors have about this many inputs, in 2 to 100 events.
_RANDOM_INPUTS = 50_000
#: The IR works on the bits of an `ap_fixed`.
_DIALECT = replace(
    dialects.HLS,
    elements={
        name: name + "[{}].range()" for name in ("features_in", "features_out", "pixel", "pooled")
    },
    calls={"receive": "pixel = data.read();", "send": "res.write(pooled);"},
)


@dataclass(frozen=True)
class Design:
    #: The header, the top function, the test bench and the vectors.
    files: tuple[Path, ...]
    #: The operators in the source with every loop unrolled, before any tool has optimised it.
    operators: Census


def _by(*sides: int) -> str:
    return "x".join(map(str, sides))


def _digest(*facts: object) -> str:
    """Tells layers apart in the guards of headers, whose names may be alike."""
    return hashlib.sha256(" ".join(map(str, facts)).encode()).hexdigest()[:12].upper()


def _element(data: Fixed) -> Type:
    return Type("int" if data.signed else "uint", data.width)


def sparse_sources(
    name: str, pooling: FixedPooling, channels: int, size: tuple[int, int], vectors: Sequence[Array]
) -> tuple[dict[str, str], Census]:
    """The vectors are features and hashes that go in, and those that must come out."""
    block = slot_matching(
        pooling.over_codes(HLS), _element(pooling.data), pooling.taps, channels, size, pooling.pool
    )
    has_accum, counts = pooling.op == "avg", census(block)
    fields = {
        "slots": pooling.taps,
        "accum": pooling.accum,
        "hash": f"ap_uint<{hash_bits(size)}>",
        "accum_parameter": "class accum_T, " * has_accum,
        "accum_argument": "accum_T, " * has_accum,
        "accum_type": f"{pooling.accum}, " * has_accum,
        "sizes": ", ".join(map(str, (pooling.taps, channels, *size, *pooling.pool))),
        "body": print_block(block, _DIALECT, depth=2),
        "summary": f"{_by(*pooling.pool)} sparse {pooling.op} pooling of {_by(*size)} images",
    }
    signature = pooling.op, pooling.data, pooling.result, fields["accum_type"], fields["sizes"]
    fields["layer"] = _digest(*signature)
    return _sources("sparse", name, pooling, channels, counts, fields, vectors), counts


class Circuit(NamedTuple):
    """The arithmetic of a dense pooling."""

    op: str
    data: Fixed
    result: Fixed
    #: Over the codes of those types.
    reducer: Reducer
    include_pad: bool


def check_streamable(shape: tuple[int, ...], windows: Sequence[Window]) -> None:
    if math.prod(shape) > _MOST_ELEMENTS:
        raise bad_value("input_shape", shape, "may have 2**24 elements at most")
    if math.prod(window.most_holders for window in windows) > _MOST_OPEN_WINDOWS:
        rule = f"at most {_MOST_OPEN_WINDOWS} windows may span one pixel"
        raise bad_value("kernel", tuple(window.kernel for window in windows), rule)


def random_events(type: Fixed, shape: tuple[int, ...]) -> Array:
    """Of every scale, so that some overflow and some do not."""
    rng, count = np.random.default_rng(1), min(max(_RANDOM_INPUTS // math.prod(shape), 2), 100)
    codes = rng.integers(*type.codes, (count, *shape), endpoint=True)
    shifts = np.arange(count) % 2 * rng.integers(0, type.width, count)
    return (codes >> shifts.reshape(-1, *[1] * len(shape))) * type.step


def dense_sources(
    name: str, pooling: Circuit, windows: Sequence[Window], vectors: Sequence[Array]
) -> tuple[dict[str, str], Census]:
    """There are windows for one axis or two. The vectors are images and their results."""
    windows, channels = [Window.unpooled(1), *windows][-2:], vectors[0].shape[-1]
    block = line_buffer(
        pooling.reducer, _element(pooling.data), windows, channels, pooling.include_pad
    )
    (rows, columns), counts = windows, census(block)
    fields = {
        "pixels_in": rows.size * columns.size,
        "pixels_out": rows.count * columns.count,
        "cycles": cells_walked(rows) * cells_walked(columns),
        "body": print_block(block, _DIALECT, depth=1),
        "summary": f"{_by(rows.kernel, columns.kernel)} {pooling.op} pooling with stride "
        f"{_by(rows.stride, columns.stride)} of {_by(rows.size, columns.size)} images",
    }
    fields["layer"] = _digest(pooling.data, pooling.result, channels, fields["body"])
    return _sources("dense", name, pooling, channels, counts, fields, vectors), counts


def _sources(
    kind: str,
    name: str,
    pooling: FixedPooling | Circuit,
    channels: int,
    counts: Census,
    more: Mapping[str, Any],
    vectors: Sequence[Array],
) -> dict[str, str]:
    fields = {
        "op": pooling.op,
        "data": pooling.data,
        "result": pooling.result,
        "name": name,
        "channels": channels,
        "operators": counts,
        "events": len(vectors[0]),
        **more,
    }
    rows = zip(*(array.reshape(len(array), -1).tolist() for array in vectors), strict=True)
    return {
        f"{name}.h": filled(f"hls4ml/templates/{kind}.h", fields),
        f"{name}.cpp": filled(f"hls4ml/templates/{kind}.cpp", fields),
        f"{name}_tb.cpp": filled(
            "hls4ml/templates/bench.cpp",
            fields | {"event": filled(f"hls4ml/templates/{kind}_event.cpp", fields).rstrip()},
        ),
        f"{name}_vectors.dat": "".join(
            " ".join(map(repr, line)) + "\n" for event in rows for line in event
        ),
    }
