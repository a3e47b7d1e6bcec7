"""The command that describes this machine."""

from collections.abc import Iterator

import poolsmith
from poolsmith.errors import PoolError
from poolsmith.lock import engine


def _devices(backend: str) -> Iterator[str]:
    try:
        engine("arrays.devices").Session(backend, None)
        yield from engine(f"runtime.{backend}").device_names()
    except PoolError as error:
        yield f"none ({' '.join(str(error).split())})"


def info() -> None:
    """Show the CPU, the devices and the kernel cache."""
    host, folder = engine("runtime.host"), engine("runtime.disk_cache").DiskCache.default().folder
    target = host.host_target()
    features = (name[1:] for name in target.features.split(",") if name.startswith("+"))
    vector_features = [
        name for name in features if name.startswith(("sse", "avx", "fma", "f16c", "neon", "sve"))
    ]
    sizes = [path.stat().st_size for path in folder.glob("*")]
    rows = [
        ("poolsmith", poolsmith.__version__),
        ("CPU", f"{target.cpu}, with vectors of {8 * target.vector_bytes} bits"),
        ("Features", " ".join(vector_features) or f"those of {target.cpu}"),
        ("Threads", host.default_threads()),
        *(("OpenCL", name) for name in _devices("opencl")),
        *(("CUDA", name) for name in _devices("cuda")),
        ("Cache", f"{folder}: {len(sizes):,} kernels, {sum(sizes):,} bytes"),
    ]
    for name, value in rows:
        print(f"{name:11}{value}")
