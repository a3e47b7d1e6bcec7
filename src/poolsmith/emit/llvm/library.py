"""A module of functions that C can call, each of which runs a kernel over all of its items."""

from collections.abc import Sequence
from typing import NamedTuple

from poolsmith.emit.llvm.module import kernel_definition, module_text
from poolsmith.emit.llvm.text import Symbols
from poolsmith.ir.stmt import Kernel
from poolsmith.target import CACHE_LINE, Target


class Entry(NamedTuple):
    """Its parameters are the kernel's buffers, the batch if it takes one, and scratch."""

    name: str
    #: If one fails, the next runs. The result is the status of the last that did.
    kernels: Sequence[Kernel]
    takes_batch: bool
    #: The kernel's extent for a batch of one; and so many of those make so many items.
    planes: int
    planes_together: int
    items_together: int

    @property
    def scratch_bytes(self) -> int:
        """With room to align it."""
        needed = max(kernel.scratch_bytes for kernel in self.kernels)
        return needed and needed + CACHE_LINE


def print_library(entries: Sequence[Entry], target: Target) -> str:
    symbols, definitions = Symbols(), {}
    for entry in entries:
        for number, kernel in enumerate(entry.kernels):
            name = f"{entry.name}.{number}"
            definitions[name] = kernel_definition(kernel, name, target, symbols, "internal ")
        definitions[entry.name] = _caller(entry)
    return module_text(target, definitions, symbols)


def _caller(entry: Entry) -> str:
    buffers = range(len(entry.kernels[0].buffers))
    parameters = [
        *(f"ptr %buffer{i}" for i in buffers),
        *["i64 %batch"] * entry.takes_batch,
        "ptr %given",
    ]
    lines = [f"%table = alloca ptr, i64 {len(buffers)}", "%extents = alloca i64"]
    for i in buffers:
        lines += [
            f"%slot{i} = getelementptr ptr, ptr %table, i64 {i}",
            f"store ptr %buffer{i}, ptr %slot{i}",
        ]
    lines += [
        f"%planes = mul i64 {'%batch' if entry.takes_batch else 1}, {entry.planes}",
        "store i64 %planes, ptr %extents",
        f"%rounded = add i64 %planes, {entry.planes_together - 1}",
        f"%tiles = udiv i64 %rounded, {entry.planes_together}",
        f"%items = mul i64 %tiles, {entry.items_together}",
        "%address = ptrtoint ptr %given to i64",
        f"%beyond = add i64 %address, {CACHE_LINE - 1}",
        f"%aligned = and i64 %beyond, {-CACHE_LINE}",
        "%scratch = inttoptr i64 %aligned to ptr",
        "%failed = icmp ne i64 %planes, 0",
    ]
    # An empty batch takes the way of a success, and so runs nothing.
    for n in range(len(entry.kernels)):
        arguments = "ptr %table, ptr %scratch, ptr %extents, i64 0, i64 %items"
        lines += [f"br i1 %failed{n or ''}, label %run{n}, label %done", f"run{n}:"]
        lines += [
            f"%status{n} = call i64 @{entry.name}.{n}({arguments})",
            f"%failed{n + 1} = icmp ne i64 %status{n}, 0",
        ]
    lines += [
        f"%result = zext i1 %failed{len(entry.kernels)} to i32",
        "ret i32 %result",
        "done:",
        "ret i32 0",
    ]
    return "\n".join(
        [f"define i32 @{entry.name}({', '.join(parameters)}) nounwind {{", *lines, "}"]
    )
