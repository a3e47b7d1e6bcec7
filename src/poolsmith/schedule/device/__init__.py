"""Kernels for OpenCL and CUDA, in which a work-item does one tile, or its share of one."""
