"""The functions that Python calls, with the METH_FASTCALL convention.

A repeated call never leaves native code: it is looked up by fingerprint, its result is allocated
through NumPy's C API, and its kernel runs.
"""

from poolsmith.ir.expr import Expr, const, maximum, minimum, select
from poolsmith.ir.stmt import Function
from poolsmith.ir.types import I32, INDEX
from poolsmith.runtime.native import objects
from poolsmith.runtime.native.words import WORD, Launch, Native, Python
from poolsmith.target import CACHE_LINE, Target

#: A status that means a Python exception is set.
_FAILED = -1
#: Data that defeats a kernel's shortcut tends to come again, so it is not retried at once.
_CAREFUL_CALLS = 32


def functions(target: Target) -> list[Function]:
    return [_new_result(), _run_kernel(target), _execute(), _launch(), _recall()]


def _aligned(address: Expr) -> Expr:
    return address + (CACHE_LINE - 1) & -CACHE_LINE


def _new_array(b: Native, python: Expr, dtype: Expr, *layout: Expr | int) -> Expr:
    b.external("Py_IncRef", dtype)  # The array takes over a reference.
    return b.external("PyArray_NewFromDescr", b.get(python, Python.NDARRAY), dtype, *layout, 0)


def _new_result() -> Function:
    """NumPy aligns to 16 bytes only, and a store that straddles two cache lines costs double."""
    b = Native("new_result", "python", "launch")
    python, launch = b.parameters
    size = b.call("stack_words", 1)
    dtype, rank = b.get(launch, Launch.DTYPE), b.get(launch, Launch.RANK)
    shape = launch + Launch.SHAPE * WORD
    layout = rank, shape, shape + rank * WORD
    result = b.variable("result", const(0))
    with b.when(b.get(launch, Launch.ALIGNS).eq(0)):
        b.assign(result, _new_array(b, python, dtype, *layout, 0, 0))
    with b.otherwise():
        b.set(size, 0, b.get(launch, Launch.Y_HIGH) + CACHE_LINE)
        owner = _new_array(b, python, b.get(python, Python.BYTE_DTYPE), 1, size, 0, 0, 0)
        with b.when(owner.ne(0)):
            data = _aligned(b.get(owner, objects.DATA))
            view = _new_array(b, python, dtype, *layout, data, objects.WRITEABLE)
            b.assign(result, view)
            with b.when(view.ne(0)):
                b.external("PyArray_SetBaseObject", view, owner)
            with b.otherwise():
                b.external("Py_DecRef", owner)
    return b.returning(b.read(result))


def _execute() -> Function:
    """Pool `x` into `out`, or into a new array if that is None. Zero means an exception."""
    b = Native("execute", "python", "record", "x", "out", "more", "count")
    python, record, x, out, more, count = b.parameters
    buffers = b.call("stack_words", count + 2)
    with b.loop(0, count) as number:
        b.set(buffers, number + 2, b.get(b.get(more, number), objects.DATA))
    launch = b.get(record, objects.DATA)
    result = b.variable("result", out)
    with b.when(out.eq(b.get(python, Python.NONE))):
        b.assign(result, b.call("new_result", python, launch))
    with b.otherwise():
        b.external("Py_IncRef", out)

    with b.when(b.read(result).ne(0) & b.get(launch, Launch.ITEMS).ne(0)):
        b.set(buffers, 0, b.get(x, objects.DATA))
        b.set(buffers, 1, b.get(b.read(result), objects.DATA))
        with b.repeat() as again:
            careful_calls = b.get(launch, Launch.CAREFUL_CALLS)
            b.set(launch, Launch.CAREFUL_CALLS, maximum(careful_calls - 1, 0))
            chosen = select(careful_calls > 0, b.get(launch, Launch.CAREFUL), launch)
            status = b.variable("status", b.call("run_kernel", python, chosen, buffers))
            with b.when(b.read(status) > 0):
                b.assign(status, _turn_careful(b, python, record))
            b.assign(again, b.read(status) > 0)
            with b.when(b.read(status).eq(_FAILED)):
                b.external("Py_DecRef", b.read(result))
                b.assign(result, 0)
    return b.returning(b.read(result))


def _turn_careful(b: Native, python: Expr, record: Expr) -> Expr:
    launch = b.get(record, objects.DATA)
    status = b.variable("status", const(1))
    with b.when(b.get(launch, Launch.CAREFUL).eq(0)):
        none = b.external("PyObject_CallOneArg", b.get(python, Python.COMPILE_CAREFUL), record)
        b.external("Py_DecRef", none)
        b.assign(status, select(none.eq(0), _FAILED, 1))
    with b.when(b.read(status) > 0):
        b.set(launch, Launch.CAREFUL_CALLS, _CAREFUL_CALLS)
    return b.read(status)


def _run_kernel(target: Target) -> Function:
    """With scratch, without the GIL, and minding signals. It gives a status, or `_FAILED`."""
    b = Native("run_kernel", "python", "launch", "buffers")
    python, launch, buffers = b.parameters
    kernel = b.get(launch, Launch.KERNEL)
    scratch_bytes = b.get(launch, Launch.SCRATCH_BYTES) * b.get(launch, Launch.THREADS)
    scratch = b.variable("scratch", const(0))
    status = b.variable("status", const(_FAILED))
    with b.when(scratch_bytes.ne(0)):
        b.assign(scratch, b.external("PyMem_RawMalloc", scratch_bytes + CACHE_LINE))
    with b.when(scratch_bytes.ne(0) & b.read(scratch).eq(0)):
        b.external("PyErr_NoMemory")
    with b.otherwise():
        done, items = b.variable("done", const(0)), b.get(launch, Launch.ITEMS)
        with b.repeat() as more:
            begin, thread = b.read(done), b.variable("thread", const(0))
            b.assign(done, minimum(begin + b.get(launch, Launch.SLICE), items))
            with b.when(b.get(launch, Launch.RELEASES_GIL).ne(0)):
                b.assign(thread, b.external("PyEval_SaveThread"))
            job = kernel, launch, buffers, _aligned(b.read(scratch)), begin, b.read(done)
            with b.usual_float_mode(target):  # New workers inherit it.
                b.assign(status, b.call("run", b.get(python, Python.TEAM), *job))
            with b.when(b.read(thread).ne(0)):
                b.external("PyEval_RestoreThread", b.read(thread))
            with b.when(b.read(status).eq(0) & (b.read(done) < items)):
                b.assign(status, b.external("PyErr_CheckSignals", returns=I32).cast(INDEX))
            b.assign(more, b.read(status).eq(0) & (b.read(done) < items))
        with b.when(scratch_bytes.ne(0)):
            b.external("PyMem_RawFree", b.read(scratch))
    return b.returning(b.read(status))


def _launch() -> Function:
    """`launch(record, x, out, *more)`, for arrays that the caller has matched to the record."""
    b = Native("launch", "self", "args", "count")
    self, args, count = b.parameters
    python = b.get(self, objects.DATA)
    named = (b.get(args, i) for i in range(3))
    return b.returning(b.call("execute", python, *named, args + 3 * WORD, count - 3))


def _overlap(b: Native, launch: Expr, x: Expr, out: Expr) -> Expr:
    distance = b.get(out, objects.DATA) - b.get(x, objects.DATA)
    x_low, x_high, y_low, y_high = (
        b.get(launch, field) for field in (Launch.X_LOW, Launch.X_HIGH, Launch.Y_LOW, Launch.Y_HIGH)
    )
    return (distance + y_low < x_high) & (x_low < distance + y_high)


def _run_stored(b: Native, python: Expr, stored: Expr, args: Expr) -> Expr:
    """What is stored is a record, or a Python function of `x` and `out` for an `out` of None."""
    result = b.variable("result", const(0))
    with b.when(b.get(stored, objects.TYPE).eq(b.get(python, Python.RECORD))):
        b.assign(result, b.call("execute", python, stored, b.get(args, 0), b.get(args, 1), 0, 0))
    with b.otherwise():
        b.assign(result, b.external("PyObject_Vectorcall", stored, args, 2, 0))
    return b.read(result)


def _recall() -> Function:
    """`recall(x, out, *options)`: run the launch that is stored for such a call, or pass it on."""
    b = Native("recall", "self", "args", "count")
    self, args, count = b.parameters
    python, x, out = b.get(self, objects.DATA), b.get(args, 0), b.get(args, 1)
    result = b.variable("result", const(0))
    key = b.call("fingerprint", self, args, count)
    with b.when(key.ne(0)):
        # A reference of our own, since another thread may evict the entry at any moment.
        stored = b.external("PyObject_GetItem", b.get(python, Python.LAUNCHES), key)
        with b.when(stored.eq(0)):
            b.external("PyErr_Clear")
        b.external("Py_DecRef", key)
        record = b.variable("record", stored)
        with b.when(b.read(record).ne(0) & out.ne(b.get(python, Python.NONE))):
            launch = b.get(b.read(record), objects.DATA)
            with b.when(_overlap(b, launch, x, out)):
                b.assign(record, 0)
        with b.when(b.read(record).ne(0)):
            b.assign(result, _run_stored(b, python, b.read(record), args))
        with b.otherwise():
            on_miss = b.get(python, Python.ON_MISS)
            b.assign(result, b.external("PyObject_Vectorcall", on_miss, args, count, 0))
        b.external("Py_DecRef", stored)
    return b.returning(b.read(result))
