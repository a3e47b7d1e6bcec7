"""A call's arguments as bytes, such that equal bytes mean the same launch.

It is stricter than ==, so that 2.0 or True cannot pass for an integer that was checked before.
Arrays are described by dtype, shape and strides, and ints, floats, tuples and lists by value. All
else is described by its address (a string by that of its interned twin), so whoever stores a
fingerprint must keep those objects alive, and must know that they cannot change.
"""

from poolsmith.ir.expr import Expr, const, select
from poolsmith.ir.stmt import Function, Variable
from poolsmith.runtime.native import objects
from poolsmith.runtime.native.words import WORD, Native, Python

_MOST_WORDS = 1024
#: A word's two low bits say what it is. Addresses end in zeros.
_INT, _FLOAT, _SEQUENCE = 1, 2, 3
#: The call's first arguments, `x` and `out`.
ARRAYS = 2


def functions() -> list[Function]:
    return [_describe(), _fingerprint()]


def _append(b: Native, cursor: Variable, *words: Expr) -> None:
    start = b.read(cursor)
    for number, word in enumerate(words):
        b.set(start, number, word)
    b.assign(cursor, start + len(words) * WORD)


def _describe() -> Function:
    """Describe objects at `start`, and return where that ends: past `limit` if they overrun."""
    b = Native("describe", "python", "items", "count", "start", "limit")
    python, items, count, start, limit = b.parameters
    spare = b.call("stack_words", 1)
    cursor = b.variable("cursor", start)
    with b.loop(0, count) as number, b.when(b.read(cursor) <= limit):
        item = b.get(items, number)
        type = b.get(item, objects.TYPE)
        is_int, is_float, is_str, is_list, is_plain, is_named = (
            b.let(type.eq(b.get(python, name)))
            for name in (
                Python.INT,
                Python.FLOAT,
                Python.STR,
                Python.LIST,
                Python.TUPLE,
                Python.NAMED_TUPLE,
            )
        )
        is_tuple = is_plain | is_named
        with b.when(~(is_int | is_float | is_str | is_tuple | is_list)):
            _append(b, cursor, item)
        with b.otherwise():
            with b.when(is_int):
                value = b.external("PyLong_AsLongLongAndOverflow", item, spare)
                fits = (b.get(spare, 0) & 0xFFFFFFFF).eq(0) & (value << 2 >> 2).eq(value)
                _append(b, cursor, select(fits, value << 2 | _INT, item))
            with b.when(is_float):
                _append(b, cursor, const(_FLOAT), b.get(item, objects.FLOAT_VALUE))
            with b.when(is_str):
                b.external("Py_IncRef", item)
                b.set(spare, 0, item)
                b.external("PyUnicode_InternInPlace", spare)
                _append(b, cursor, b.get(spare, 0))
                b.external("Py_DecRef", b.get(spare, 0))
            with b.when(is_tuple | is_list):
                length = b.get(item, objects.LENGTH)
                _append(b, cursor, length << 3 | is_named.cast(length.type) << 2 | _SEQUENCE)
                inner = b.variable("inner", item + objects.TUPLE_ITEMS * WORD)
                with b.when(is_list):
                    b.assign(inner, b.get(item, objects.LIST_ITEMS))
                end = b.call("describe", python, b.read(inner), length, b.read(cursor), limit)
                b.assign(cursor, end)
    return b.returning(b.read(cursor))


def _describe_array(b: Native, python: Expr, array: Expr, cursor: Variable) -> None:
    with b.when(b.get(array, objects.TYPE).eq(b.get(python, Python.NDARRAY))):
        rank, dtype = objects.rank(b, array), b.get(array, objects.DTYPE)
        writeable = objects.flags(b, array) & objects.WRITEABLE
        identity = (b.get(dtype, field) for field in objects.DTYPE_IDENTITY)
        _append(b, cursor, rank << 2 | writeable | _SEQUENCE, *identity)
        shape, strides = b.get(array, objects.SHAPE), b.get(array, objects.STRIDES)
        with b.loop(0, rank) as axis:
            _append(b, cursor, b.get(shape, axis), b.get(strides, axis))
    with b.otherwise():
        _append(b, cursor, array.eq(b.get(python, Python.NONE)).cast(array.type))


def _fingerprint() -> Function:
    """`fingerprint(x, out, *options)`: bytes, which are empty if the options are too long."""
    b = Native("fingerprint", "self", "args", "count")
    self, args, count = b.parameters
    # The limit is tested before an item is written, so there is room for one more.
    start = b.call("stack_words", _MOST_WORDS + 2)
    python, limit = b.get(self, objects.DATA), start + _MOST_WORDS * WORD
    cursor = b.variable("cursor", start)
    with b.loop(0, ARRAYS) as number:
        _describe_array(b, python, b.get(args, number), cursor)
    # Most options are left at their defaults, and so are left out.
    defaults = b.get(python, Python.DEFAULTS) + (objects.TUPLE_ITEMS - ARRAYS) * WORD
    with b.loop(ARRAYS, count) as number:
        given = b.get(args, number).ne(b.get(defaults, number))
        with b.when(given & (b.read(cursor) <= limit)):
            _append(b, cursor, number)
            b.assign(
                cursor, b.call("describe", python, args + number * WORD, 1, b.read(cursor), limit)
            )
    end = b.read(cursor)
    length = select(end <= limit, end - start, 0)
    return b.returning(b.external("PyBytes_FromStringAndSize", start, length))
