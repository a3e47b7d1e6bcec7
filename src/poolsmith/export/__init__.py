"""Source code, test benches and vectors, as files."""
