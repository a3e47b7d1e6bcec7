"""Source code and objects for poolings, to deploy where poolsmith does not run."""

from poolsmith.export.emitting import emit

__all__ = ["emit"]
