"""Prints the values of POOLSMITH_CPU under which `make test` repeats the kernel tests."""

from poolsmith import target
from poolsmith.runtime.host import host_target

host = host_target()
for level in (target.AVX2, target.SSE2):
    if host.is_x86 and level.vector_bytes < host.vector_bytes:
        print(level.cpu)
