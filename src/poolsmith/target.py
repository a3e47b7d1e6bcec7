"""What a machine can do, as plain data. The runtime fills it in; schedules and printers read it."""

from dataclasses import dataclass, replace

CACHE_LINE = 64


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    features: str = ""
    vector_bytes: int = 16
    registers: int = 16
    #: Loads and stores can leave lanes out at no cost.
    masks: bool = False
    #: Narrowest element, in bytes, that one instruction permutes freely across two vectors.
    permute_bytes: int = 4
    #: float16 converts to and from float32 in hardware.
    converts_half: bool = False
    #: An instruction rounds floats to whole numbers.
    rounds: bool = False
    #: The float max and min instructions propagate NaN.
    max_keeps_nan: bool = False
    #: An integer may have any number of bits, and each of them costs.
    any_width: bool = False
    most_lanes: int = 64
    #: Signed totals are held unsigned. GCC 12 miscompiles a loop that converts one at each step.
    sums_unsigned: bool = False
    #: For a GPU, the work-items that run together. Its lanes are scalars, which move for free.
    work_group: int = 0

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")


SSE2 = Target("x86_64-unknown-linux-gnu", "x86-64")
AVX2 = replace(
    SSE2, cpu="haswell", vector_bytes=32, permute_bytes=8, converts_half=True, rounds=True
)
AVX512 = replace(
    AVX2, cpu="skylake-avx512", vector_bytes=64, registers=32, masks=True, permute_bytes=2
)
AVX512_VBMI = replace(AVX512, cpu="icelake-server", permute_bytes=1)
NEON = Target(
    "aarch64-unknown-linux-gnu",
    "generic",
    registers=32,
    permute_bytes=1,
    converts_half=True,
    rounds=True,
    max_keeps_nan=True,
)
OPENCL_CPU = Target(
    "opencl", "cpu", vector_bytes=64, registers=32, converts_half=True, rounds=True, most_lanes=16
)
#: A mobile GPU may allow no larger group to a kernel that needs many registers.
OPENCL_GPU = replace(
    OPENCL_CPU, cpu="gpu", vector_bytes=16, masks=True, permute_bytes=1, work_group=64
)
CUDA = replace(OPENCL_GPU, triple="cuda", work_group=256)
#: Scalar source code, for any compiler.
PORTABLE = Target("portable", "any", most_lanes=1, sums_unsigned=True)
HLS = Target("hls", "fpga", any_width=True)
