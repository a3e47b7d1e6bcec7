"""Prints IR as LLVM assembly that is ready for code generation, with no optimisation passes."""

from poolsmith.emit.llvm.module import KERNEL_NAME, print_functions, print_kernel

__all__ = ["KERNEL_NAME", "print_functions", "print_kernel"]
