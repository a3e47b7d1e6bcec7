"""The call path and the worker threads. Like kernels, they are written as IR and compiled once."""
