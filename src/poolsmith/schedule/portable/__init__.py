"""Scalar kernels for C and Rust, in loops that a reader can follow and a compiler vectorise."""
