"""A pooling as a reusable value."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Unpack

import numpy as np

from poolsmith.api import calls
from poolsmith.api.types import AdaptiveOptions, Op, Padding, PerAxis, PoolOptions
from poolsmith.errors import PoolError, PoolTypeError, bad_value
from poolsmith.lock import engine
from poolsmith.problem.options import Adaptive, Options, plain


@dataclass(frozen=True, init=False, repr=False)
class Pool:
    """A pooling that is checked once and applied many times. It takes the arguments of `pool`.

    It is immutable, hashable, picklable and thread-safe. The length of an array's first axis, if
    that is not pooled, never changes the kernel.
    """

    _options: Options

    def __init__(
        self,
        op: Op,
        kernel: PerAxis,
        stride: PerAxis | None = None,
        padding: Padding = 0,
        dilation: PerAxis = 1,
        **options: Unpack[PoolOptions],
    ) -> None:
        for name in options.keys() - PoolOptions.__annotations__.keys():
            raise PoolTypeError(f"{name}=: Pool has no such option")
        given = Options(op, kernel, stride, padding, dilation, any_batch=True, **options)
        object.__setattr__(self, "_options", _checked(Options(*plain(given))))

    @classmethod
    def adaptive(cls, op: Op, output_size: PerAxis, **options: Unpack[AdaptiveOptions]) -> "Pool":
        """The operator of `adaptive_pool`."""
        for name in options.keys() - AdaptiveOptions.__annotations__.keys():
            raise PoolTypeError(f"{name}=: adaptive pooling has no such option")
        kernel: Any = Adaptive
        return cls(op, kernel, output_size=output_size, **options)

    def __call__(self, x: Any, out: Any = None, *, threads: int | None = None) -> Any:
        """The result, or with `return_indices` the result and the indices."""
        options = self._options if threads is None else self._options._replace(threads=threads)
        return calls.call(x, out, *options)

    def output_shape(self, shape: PerAxis) -> tuple[int, ...]:
        arguments, sizes = engine("problem.arguments"), plain(shape)
        given = sizes if arguments.is_sequence(sizes) else (sizes,)
        checked = tuple(arguments.one_or_each("shape", given, partial(arguments.integer, least=0)))
        windows = engine("problem.windows").resolve_windows(self._options, checked)
        return tuple(windows[i].count if i in windows else n for i, n in enumerate(checked))

    def grad(self, x: Any, grad_output: Any) -> Any:
        """The gradient for `x`, given that for the result. Of equal extremes, the first gets it."""
        return engine("api.gradient").gradient(self._options, x, grad_output)

    def unpool(
        self, y: Any, indices: Any, input_size: PerAxis, *, check_indices: bool = True
    ) -> Any:
        """As `max_unpool`, and also for the indices of `return_indices="window"`."""
        if self._options.op not in ("max", "min"):
            raise bad_value("op", self._options.op, "only max and min can be unpooled")
        return engine("api.unpooling").unpool(
            self._options, y, indices, input_size, True, check_indices
        )

    def explain(self, x: Any, *, code: bool = False) -> str:
        """Which schedule and vector width serve `x`, and why; with `code`, the assembly too."""
        return str(engine("api.explanation").explanation(self._options, x, code))

    def __repr__(self) -> str:
        options, defaults = self._options, Options._field_defaults | {"any_batch": True}
        named = [f"{k}={v!r}" for k, v in options._asdict().items() if v != defaults.get(k, v)]
        if options.kernel is Adaptive:
            return f"Pool.adaptive({', '.join([repr(options.op), *named])})"
        return f"Pool({', '.join([repr(options.op), repr(options.kernel), *named])})"


def _checked(options: Options) -> Options:
    """Options are good if some input could take them."""
    arguments, spec = engine("problem.arguments"), engine("problem.spec").Spec
    if options.dtype is not None:
        # A dtype object would not do, as float64's equals None.
        dtype = arguments.dtype("dtype", options.dtype)
        spelled = dtype.type if dtype.kind == "V" else dtype.name if dtype.isnative else dtype.str
        options = options._replace(dtype=spelled)
    per_axis = (
        options.kernel,
        options.stride,
        options.padding,
        options.dilation,
        options.output_size,
    )
    ranks = [len(value) for value in per_axis if isinstance(value, tuple)]
    if isinstance(options.layout, str):
        ranks = [len(options.layout)]
    elif options.axes is not None:
        ranks = [64, 63]
    size = 1 if options.kernel is Adaptive else arguments.LIMIT
    quantized = options.quant is not None or options.compat is not None
    errors = []
    for rank in ranks[:2] or [1]:
        for dtype in (np.int16 if quantized else np.float64, np.bool_, np.int64):
            try:
                spec.of(options, (size,) * max(rank, 1), np.dtype(dtype))
            except PoolError as error:
                errors.append(error)
            else:
                return options
    raise errors[0]
