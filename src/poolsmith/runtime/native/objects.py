"""Where CPython and NumPy keep the fields that the call path reads, in words into an object.

NumPy's are part of its stable ABI (`PyArrayObject_fields` and `PyArray_Descr`).
"""

from poolsmith.ir.expr import Expr
from poolsmith.runtime.native.words import WORD, Native

_HEAD = object.__basicsize__ // WORD
TYPE = _HEAD - 1
FLOAT_VALUE = LENGTH = _HEAD
LIST_ITEMS = _HEAD + 1
TUPLE_ITEMS = tuple.__basicsize__ // WORD
DATA, _RANK, SHAPE, STRIDES, _, DTYPE, _FLAGS = range(_HEAD, _HEAD + 7)
#: A dtype's scalar type, and the word that holds its kind, byte order and number.
DTYPE_IDENTITY = _HEAD, _HEAD + 1
WRITEABLE = 0x400


def rank(b: Native, array: Expr) -> Expr:
    return b.get(array, _RANK) & 0xFFFFFFFF


def flags(b: Native, array: Expr) -> Expr:
    return b.get(array, _FLAGS) & 0xFFFFFFFF
