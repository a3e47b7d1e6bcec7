"""As a script, fails unless the default OpenCL device can compile."""

import sys
from functools import cache


@cache
def trouble():
    import pyopencl as cl

    try:
        cl.Program(cl.create_some_context(interactive=False), "__kernel void probe() {}").build()
    except (cl.Error, RuntimeError) as error:
        return f"an OpenCL device that can compile ({' '.join(str(error).split())[:300]})"
    return None


if __name__ == "__main__":
    sys.exit(bool(trouble()))
