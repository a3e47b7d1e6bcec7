"""How each language spells what the printer writes. Entries are format strings."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Dialect:
    #: By kind and bits, as in "uint8"; or by kind alone, given `bits`. "index" is for subscripts.
    types: Mapping[str, str]
    #: Each is given a `type`, a `value`, and whatever else its uses show.
    forms: Mapping[str, str]
    #: Integer arithmetic wraps as it is written. Otherwise it is done unsigned.
    wraps: bool = False
    #: There is no library of mathematics, so roots and roundings are spelled out.
    is_bare: bool = False
    #: A conversion may be an operand with no parentheses round it. Otherwise it gets a name.
    casts_bind: bool = True
    #: The language has vectors. Otherwise each lane is a scalar of its own.
    vectors: bool = False
    #: An access of several elements must be aligned to its size, and has at most these bytes.
    aligned_bytes: int = 0
    #: A host cannot add to a pointer, so each comes with a 64-bit offset in elements.
    offsets: bool = False
    #: Statements by callee, given the arguments.
    calls: Mapping[str, str] = field(default_factory=dict)
    #: The elements of buffers that are not plain arrays, by name, given the subscript.
    elements: Mapping[str, str] = field(default_factory=dict)

    def with_forms(self, **forms: str) -> "Dialect":
        return replace(self, forms={**self.forms, **forms})


def _integers(names: str, unsigned: str) -> dict[str, str]:
    by_bits = dict(zip((8, 16, 32, 64), names.split(","), strict=True))
    signed = {f"int{bits}": name for bits, name in by_bits.items()}
    return signed | {
        f"uint{bits}": unsigned + name.removeprefix("signed ") for bits, name in by_bits.items()
    }


#: A half is never computed on, so it is held as its bits.
_C_TYPES = {"bool": "bool", "float32": "float", "float64": "double"}

_C_FORMS = {
    "constant": "const {type} {name} = {value};",
    "variable": "{type} {name} = {value};",
    "local": "{type} {name}[{size}];",
    "element": "{name}[{subscript}]",
    "cast": "({type}){value}",
    "integer": "({type}){value}",
    "float32": "{value}f",
    "float64": "{value}",
    "select": "{{}} ? {{}} : {{}}",
    "is_nan": "{value} != {value}",
    "is_number": "{value} == {value}",
    "if": "if ({test})",
    "for": "for ({type} {name} = {start}; {name} < {stop}; {name}++)",
}

HLS = Dialect(
    types={
        "bool": "bool",
        "int": "ap_int<{bits}>",
        "uint": "ap_uint<{bits}>",
        "index": "long long",
    },
    forms=_C_FORMS
    | {
        "registers": "#pragma HLS ARRAY_PARTITION variable={name} complete",
        "banks": "#pragma HLS ARRAY_PARTITION variable={name} cyclic factor={banks}",
        "distance": "#pragma HLS DEPENDENCE variable={name} inter RAW distance={distance} true",
        "pipeline": "#pragma HLS PIPELINE II=1",
        "unroll": "#pragma HLS UNROLL",
        "factor": "#pragma HLS UNROLL factor={hint}",
    },
    wraps=True,
)

OPENCL = Dialect(
    types=_C_TYPES | _integers("char,short,int,long", "u") | {"float16": "ushort", "index": "long"},
    forms=_C_FORMS
    | {
        "prelude": "#pragma OPENCL FP_CONTRACT OFF\n",
        "enable_float64": "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n",
        "kernel": "__kernel void {name}({parameters})",
        "pointer": "__global {type} *restrict",
        "item": "get_global_id(0)",
        "local": "__local {type} {name}[{size}];",
        "long": "({type}){bits}UL",
        "convert": "convert_{type}({value})",
        "bitcast": "as_{type}({value})",
        # These two are in the core language, unlike the type `half` of cl_khr_fp16.
        "widen": "{type} {name} = vload_half{lanes}(0, (const half *)&{value});",
        "narrow": "{type} {name}; vstore_half{lanes}_rte({value}, 0, (half *)&{name});",
        "load": "vload{lanes}(0, {address})",
        "store": "vstore{lanes}({value}, 0, {address});",
    },
    vectors=True,
    offsets=True,
    calls={
        "barrier": "barrier(CLK_LOCAL_MEM_FENCE);",
        "full_barrier": "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);",
    },
)

#: PoCL makes vload and vstore out of scalar accesses, which takes twice as long over bytes.
OPENCL_FOR_CPUS = OPENCL.with_forms(
    prelude=OPENCL.forms["prelude"]
    + "#define AT(T, p) ((__global struct __attribute__((packed)) { T lanes; } *)(p))->lanes\n",
    load="AT({type}, {address})",
    store="AT({type}, {address}) = {value};",
)

#: A quotient may be a few units off. Its exact remainder puts that right, unless it is not finite.
_CORRECTED = """static {type} divide_{type}({type} a, {type} b) {{
    {type} q = a / b, better = fma(fma(-q, b, a), 1.0f / b, q);
    return isnormal(better) & isnormal(q) ? better : q;
}}
"""


def correcting_division(dialect: Dialect) -> Dialect:
    """For an OpenCL device that cannot round the quotients of float32 correctly."""
    return dialect.with_forms(divide=_CORRECTED)


CUDA = Dialect(
    types=_C_TYPES
    | _integers("signed char,short,int,long long", "unsigned ")
    | {"float16": "unsigned short", "index": "long long"},
    forms=_C_FORMS
    | {
        "prelude": """\
template <class T, int N> struct alignas(sizeof(T) * N) Lanes { T lane[N]; };
template <class To, class From> __device__ inline To bits_as(From value) {
    To result;
    memcpy(&result, &value, sizeof result);
    return result;
}
""",
        "kernel": 'extern "C" __global__ void {name}({parameters})',
        "pointer": "{type} *__restrict__",
        "item": "({type})blockIdx.x * blockDim.x + threadIdx.x",
        "local": "__shared__ {type} {name}[{size}];",
        "long": "({type}){bits}ULL",
        "bitcast": "bits_as<{type}>({value})",
        "widen": '{type} {name}; asm("cvt.f32.f16 %0, %1;" : "=f"({name}) : "h"({value}));',
        "narrow": '{type} {name}; asm("cvt.rn.f16.f32 %0, %1;" : "=h"({name}) : "f"({value}));',
        "several": "Lanes<{type}, {lanes}>",
        "load": "*(const {type} *)({address})",
        "store": "*({type} *)({address}) = {type}{{{{{value}}}}};",
    },
    aligned_bytes=16,
    calls={"barrier": "__syncthreads();", "full_barrier": "__syncthreads();"},
)

C99 = Dialect(
    types=_C_TYPES
    | {f"{kind}{bits}": f"{kind}{bits}_t" for kind in ("int", "uint") for bits in (8, 16, 32, 64)}
    | {"index": "ptrdiff_t", "unsigned_index": "size_t"},
    forms=_C_FORMS
    | {
        "local": "{type} *restrict {name} = ({type} *)((char *)scratch + {offset});",
        "slice": "const {type} *restrict {name} = {parent} + {start};",
        "writable_slice": "{type} *restrict {name} = {parent} + {start};",
        "long": "({type}){bits}ULL",
        "bitcast": "((union {{ {source} from; {type} to; }}){{{value}}}).to",
        "function": "static inline {type} {name}({type} a, {type} b) {{ return {value}; }}",
        # As one test joined by ||, this would not be vectorised.
        "float_function": """\
static inline {type} {name}({type} a, {type} b) {{
    const {type} unless_a_is_nan = {value};
    return a != a ? a : unless_a_is_nan;
}}""",
        "infinity": "infinity_{type}()",
        "infinity_function": """\
static inline {type} infinity_{type}(void) {{
    const union {{ uint32_t bits; float value; }} both = {{0x7F800000}};
    return ({type})both.value;
}}""",
        "unused": "(void){name};",
    },
    is_bare=True,
)

RUST = Dialect(
    types={
        "bool": "bool",
        "int": "i{bits}",
        "uint": "u{bits}",
        "float": "f{bits}",
        "index": "isize",
    },
    forms={
        "constant": "let {name}: {type} = {value};",
        "variable": "let mut {name}: {type} = {value};",
        "local": "let mut {name} = [{type}::default(); {size}];",
        "slice": "let {name} = &{parent}[{start} as usize..][..{size}];",
        "writable_slice": "let {name} = &mut {parent}[{start} as usize..][..{size}];",
        "element": "{name}[{operand} as usize]",
        "known_element": "{name}[{subscript}]",
        "cast": "{value} as {type}",
        "integer": "{value}_{type}",
        "long": "{value}_{type}",
        "float32": "{value}_f32",
        "float64": "{value}_f64",
        "bitcast": "{type}::from_ne_bytes({source}::to_ne_bytes({value}))",
        "select": "if {{}} {{{{ {{}} }}}} else {{{{ {{}} }}}}",
        "is_nan": "{type}::is_nan({value})",
        "is_number": "!{type}::is_nan({value})",
        "if": "if {test}",
        "for": "for {name} in {start}..{stop}",
        "first": "{value}_isize",
        "function": "fn {name}(a: {type}, b: {type}) -> {type} {{\n    {value}\n}}",
        "float_function": """\
fn {name}(a: {type}, b: {type}) -> {type} {{
    let unless_a_is_nan = {value};
    if a.is_nan() {{ a }} else {{ unless_a_is_nan }}
}}""",
        "infinity": "{type}::INFINITY",
        "unused": "let _ = {name};",
        **{op: f"{{type}}::wrapping_{op}({{{{}}}}, {{{{}}}})" for op in ("add", "sub", "mul")},
    },
    wraps=True,
    is_bare=True,
    casts_bind=False,
)
