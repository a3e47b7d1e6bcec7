"""How each language of the C family spells what they do not share. Entries are format strings."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Dialect:
    #: By kind, given `bits`. "index" is the type of loop counters and subscripts.
    types: Mapping[str, str]
    #: Given `type` and `value`.
    cast: str
    #: The line that starts a loop's body, by the loop's hint. "factor" is given any other `hint`.
    hints: Mapping[str, str]
    #: The lines that follow a local array, given its `name`, `banks` and `distance`.
    storage: Mapping[str, str]
    #: What the code around a block has declared: statements, by callee, given the arguments;
    calls: Mapping[str, str] = field(default_factory=dict)
    #: and the elements of buffers that are not plain arrays, by name, given the subscript.
    elements: Mapping[str, str] = field(default_factory=dict)


HLS = Dialect(
    types={
        "bool": "bool",
        "int": "ap_int<{bits}>",
        "uint": "ap_uint<{bits}>",
        "index": "long long",
    },
    cast="({type}){value}",
    hints={
        "pipeline": "#pragma HLS PIPELINE II=1",
        "unroll": "#pragma HLS UNROLL",
        "factor": "#pragma HLS UNROLL factor={hint}",
    },
    storage={
        "registers": "#pragma HLS ARRAY_PARTITION variable={name} complete",
        "banks": "#pragma HLS ARRAY_PARTITION variable={name} cyclic factor={banks}",
        "distance": "#pragma HLS DEPENDENCE variable={name} inter RAW distance={distance} true",
    },
)
