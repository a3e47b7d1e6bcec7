"""The printer for languages with braces: HLS C++, OpenCL, CUDA, C99 and Rust."""
