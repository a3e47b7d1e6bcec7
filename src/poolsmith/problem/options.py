"""A call's options, as the user gave them."""

from typing import Any, NamedTuple


class Global:
    """As `kernel`, this class stands for one window over the whole of each pooled axis."""


class Options(NamedTuple):
    """Nothing here has been checked. A public function passes these by position, up to the last
    one that it offers."""

    op: Any
    kernel: Any
    stride: Any
    padding: Any
    dilation: Any
    axes: Any
    layout: Any
    ceil_mode: Any
    output_size: Any
    rounding: Any
    clamp: Any
    dtype: Any
    threads: Any
    count_include_pad: Any = False
    divisor: Any = None
    keepdims: Any = True
