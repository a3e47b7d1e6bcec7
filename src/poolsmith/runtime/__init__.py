"""Compiles, caches and runs code. It sees text, bytes and signatures, never a pooling problem."""
