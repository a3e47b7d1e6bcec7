"""The range of every integer in a formula, so that each can be held in the fewest bits."""

import itertools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeAlias

from poolsmith.arithmetic.formats import FORMATS, Format
from poolsmith.arithmetic.formula import Formula, Term, Terms
from poolsmith.arithmetic.ufuncs import COMPARISONS

#: The least value and the greatest. A float's is never looked at.
Range: TypeAlias = tuple[int, int]

_BY_WIDTH = [FORMATS[f"{kind}{bits}"] for bits in (8, 16, 32, 64) for kind in ("uint", "int")]


def hull(ranges: Iterable[Range]) -> Range:
    lows, highs = zip(*ranges, strict=True)
    return min(lows), max(highs)


def _at_corners(function: Callable[..., int]) -> Callable[..., Range]:
    """For a function that is monotonic in each operand while the others stay the same."""
    return lambda *ranges: hull((function(*corner),) * 2 for corner in itertools.product(*ranges))


def _magnitudes(a: Range) -> Range:
    return max(a[0], -a[1], 0), max(-a[0], a[1])


def _bitwise(a: Range, b: Range) -> Range:
    low, high = hull((a, b))
    bits = max(high, ~low).bit_length()
    return -(1 << bits) if low < 0 else 0, (1 << bits) - 1


_RULES: dict[str, Callable[..., Range]] = {
    "add": _at_corners(operator.add),
    "subtract": _at_corners(operator.sub),
    "multiply": _at_corners(operator.mul),
    "negative": _at_corners(operator.neg),
    **dict.fromkeys(("maximum", "fmax"), _at_corners(max)),
    **dict.fromkeys(("minimum", "fmin"), _at_corners(min)),
    **dict.fromkeys(("bitwise_and", "bitwise_or", "bitwise_xor"), _bitwise),
    "absolute": _magnitudes,
    "square": lambda a: _at_corners(lambda x: x * x)(_magnitudes(a)),
    "floor_divide": lambda a, b: hull((a, (0, 0), (-a[1], -a[0]) if b[0] < 0 else a)),
    "where": lambda _, a, b: hull((a, b)),
    "cast": lambda a: a,
}


def _is_integer(format: Format) -> bool:
    return format in _BY_WIDTH


def _holds(format: Format, values: Range) -> bool:
    return all(map(format.holds, values))


def narrowest(format: Format, values: Range) -> Format:
    """A format for some of the values of another."""
    return next((f for f in _BY_WIDTH if _is_integer(format) and _holds(f, values)), format)


def _ranges(formula: Formula, inputs: Mapping[int, Range]) -> list[Range]:
    found: list[Range] = []
    for op, format, args, value in formula.terms:
        values = format.bounds
        if _is_integer(format) and not any(formula.terms[arg].format.is_float for arg in args):
            if op in _RULES:
                values = _RULES[op](*(found[arg] for arg in args))
            elif not args:
                values = inputs[value] if op == "input" else (format.storage.wrap(value),) * 2
        found.append(values if _holds(format, values) else format.bounds)
    return found


def result_ranges(formula: Formula, inputs: Mapping[int, Range]) -> list[Range]:
    found = _ranges(formula, inputs)
    return [found[result] for result in formula.results]


def narrowed(formula: Formula, inputs: Mapping[int, Range], results: Sequence[Range]) -> Formula:
    """The same values. Inputs and results are in the `narrowest` formats for their ranges."""
    terms, found = Terms(), _ranges(formula, inputs)
    numbers: list[int] = []
    for term, values in zip(formula.terms, found, strict=True):
        op, format, args, value = term
        if not args:
            value = values[0] if op == "literal" and _is_integer(format) else value
            numbers.append(terms.add(Term(op, narrowest(format, values), (), value)))
            continue
        formats = [*(formula.terms[arg].format for arg in args), format]
        integers = [
            v
            for v, f in zip([*(found[a] for a in args), values], formats, strict=True)
            if _is_integer(f)
        ]
        if op == "cast":
            formats[-1] = narrowest(format, values)
        elif (op in _RULES or op in COMPARISONS) and integers:
            formats = [narrowest(each, hull(integers)) for each in formats]
        numbers.append(terms.apply(op, [numbers[arg] for arg in args], formats))
    wanted = map(narrowest, formula.formats, results)
    return terms.formula(list(map(terms.cast, (numbers[r] for r in formula.results), wanted)))
