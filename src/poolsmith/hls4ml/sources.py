"""HLS C++ for fixed-point poolings: a header, a top function, a test bench and its vectors."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from poolsmith.arithmetic.hls4ml import FixedPooling
from poolsmith.arrays.host import Array
from poolsmith.emit.c import dialects
from poolsmith.emit.c.statements import print_block
from poolsmith.files import filled
from poolsmith.geometry.window import Window
from poolsmith.ir.census import Census, census
from poolsmith.ir.types import Type
from poolsmith.schedule.hardware.line_buffer import cells_walked, line_buffer
from poolsmith.schedule.hardware.matching import hash_bits, slot_matching
from poolsmith.target import HLS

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


def _element(pooling: FixedPooling) -> Type:
    return Type("int" if pooling.data.signed else "uint", pooling.data.width)


def sparse_sources(
    name: str, pooling: FixedPooling, channels: int, size: tuple[int, int], vectors: Sequence[Array]
) -> tuple[dict[str, str], Census]:
    """The vectors are features and hashes that go in, and those that must come out."""
    block = slot_matching(
        pooling.over_codes(HLS), _element(pooling), pooling.taps, channels, size, pooling.pool
    )
    has_accum, counts = pooling.op == "avg", census(block)
    fields = {
        "slots": pooling.taps,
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


def dense_sources(
    name: str,
    pooling: FixedPooling,
    channels: int,
    windows: Sequence[Window],
    count_pad: bool,
    vectors: Sequence[Array],
) -> tuple[dict[str, str], Census]:
    """The windows are those of rows and columns; the vectors, images and their results."""
    block = line_buffer(pooling.over_codes(HLS), _element(pooling), windows, channels, count_pad)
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
    pooling: FixedPooling,
    channels: int,
    counts: Census,
    more: Mapping[str, Any],
    vectors: Sequence[Array],
) -> dict[str, str]:
    fields = {
        **vars(pooling),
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
