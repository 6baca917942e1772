"""Traced scalars, and the few primitives that every emitter has to know.

Each function computes at once when given plain numbers, and otherwise returns an `Expr` that records the
operation. Traced code cannot branch on a value: it computes both sides and picks one with `where`.
"""

import math
import operator
from collections.abc import Callable, Hashable, Iterable
from enum import Enum, auto
from functools import reduce
from typing import Any


class Op(Enum):
    INPUT = auto()
    ADD = auto()
    SUB = auto()
    MUL = auto()
    DIV = auto()
    NEG = auto()
    ABS = auto()
    SQRT = auto()
    ROUND = auto()  # to the nearest whole number, ties to even
    POW2 = auto()  # 2 ** n for a whole n in [-126, 127]
    LESS = auto()
    LESS_EQUAL = auto()
    EQUAL = auto()
    AND = auto()
    OR = auto()
    NOT = auto()
    SELECT = auto()


class Expr:
    """One operation on other scalars. An `INPUT` has no arguments, and `source` says where it comes from."""

    __slots__ = ("args", "op", "source")
    __array_ufunc__ = None  # numpy scalars then defer to the reflected operators below

    def __init__(self, op: Op, args: tuple[Scalar, ...] = (), source: Hashable = None) -> None:
        self.op, self.args, self.source = op, args, source

    def __bool__(self) -> bool:
        raise TypeError("A traced value has no truth value while tracing: use where(), & and |")

    def __add__(self, other: Scalar) -> Scalar:
        return self if _is(other, 0) else _binary(Op.ADD, self, other)

    def __radd__(self, other: Scalar) -> Scalar:
        return self + other

    def __sub__(self, other: Scalar) -> Scalar:
        return self if _is(other, 0) else _binary(Op.SUB, self, other)

    def __rsub__(self, other: Scalar) -> Scalar:
        return _binary(Op.SUB, other, self)

    def __mul__(self, other: Scalar) -> Scalar:
        return self if _is(other, 1) else _binary(Op.MUL, self, other)

    def __rmul__(self, other: Scalar) -> Scalar:
        return self * other

    def __truediv__(self, other: Scalar) -> Scalar:
        return self if _is(other, 1) else _binary(Op.DIV, self, other)

    def __rtruediv__(self, other: Scalar) -> Scalar:
        return _binary(Op.DIV, other, self)

    def __neg__(self) -> Scalar:
        return Expr(Op.NEG, (self,))

    def __lt__(self, other: Scalar) -> Flag:
        return _binary(Op.LESS, self, other)

    def __le__(self, other: Scalar) -> Flag:
        return _binary(Op.LESS_EQUAL, self, other)

    def __gt__(self, other: Scalar) -> Flag:
        return _binary(Op.LESS, other, self)

    def __ge__(self, other: Scalar) -> Flag:
        return _binary(Op.LESS_EQUAL, other, self)

    def __and__(self, other: Flag) -> Flag:
        return Expr(Op.AND, (self, other)) if isinstance(other, Expr) else self if other else False

    def __rand__(self, other: Flag) -> Flag:
        return self & other

    def __or__(self, other: Flag) -> Flag:
        return Expr(Op.OR, (self, other)) if isinstance(other, Expr) else True if other else self

    def __ror__(self, other: Flag) -> Flag:
        return self | other


type Scalar = Expr | float
type Flag = Expr | bool


def _is(value: Scalar, constant: float) -> bool:
    return isinstance(value, (int, float)) and value == constant


def _binary(op: Op, left: Any, right: Any) -> Expr:
    """One of the two is an `Expr`."""
    if not isinstance(left, Expr):
        if hasattr(left, "__float__"):
            return Expr(op, (float(left), right))
    elif isinstance(right, Expr):
        return Expr(op, (left, right))
    elif hasattr(right, "__float__"):
        return Expr(op, (left, float(right)))
    return NotImplemented  # type: ignore[no-any-return]  # lets a vector on the other side take over


def _unary(op: Op, compute: Callable[[float], float], x: Scalar) -> Scalar:
    return Expr(op, (x,)) if isinstance(x, Expr) else compute(x)


def absolute(x: Scalar) -> Scalar:
    return _unary(Op.ABS, abs, x)


def sqrt(x: Scalar) -> Scalar:
    return _unary(Op.SQRT, lambda value: math.sqrt(value) if value >= 0 else math.nan, x)


def round_even(x: Scalar) -> Scalar:
    return _unary(Op.ROUND, lambda value: round(value, 0), x)


def pow2(whole: Scalar) -> Scalar:
    """2 ** `whole`, which must be a whole number in [-126, 127]. Any other argument gives any value."""
    return _unary(Op.POW2, lambda value: math.pow(2.0, value), whole)


def equal(a: Scalar, b: Scalar) -> Flag:
    if isinstance(a, Expr) or isinstance(b, Expr):
        return _binary(Op.EQUAL, a, b)
    return a == b


def negate(flag: Flag) -> Flag:
    return Expr(Op.NOT, (flag,)) if isinstance(flag, Expr) else not flag


def where(condition: Flag, if_true: Scalar, if_false: Scalar) -> Scalar:
    if not isinstance(condition, Expr):
        return if_true if condition else if_false
    return if_true if if_true is if_false else Expr(Op.SELECT, (condition, if_true, if_false))


def maximum(x: Scalar, floor: Scalar) -> Scalar:
    """The larger of the two. A NaN in `x` stays NaN, so that no limit can disguise it as a good value."""
    return where(x < floor, floor, x)


def minimum(x: Scalar, ceiling: Scalar) -> Scalar:
    """The smaller of the two. A NaN in `x` stays NaN."""
    return where(x > ceiling, ceiling, x)


def clip(x: Scalar, low: Scalar, high: Scalar) -> Scalar:
    return minimum(maximum(x, low), high)


def is_finite(x: Scalar) -> Flag:
    return absolute(x) < math.inf


def all_of(flags: Iterable[Flag]) -> Flag:
    everything: Flag = True
    return reduce(operator.and_, flags, everything)


def in_order(results: Iterable[Scalar]) -> list[Expr]:
    """Every operation that `results` depend on, each once and after its arguments."""
    ordered: list[Expr] = []
    seen: set[Expr] = set()
    pending = [(result, False) for result in results if isinstance(result, Expr)][::-1]
    while pending:
        expr, arguments_done = pending.pop()
        if arguments_done:
            ordered.append(expr)
        elif expr not in seen:
            seen.add(expr)
            pending.append((expr, True))
            pending += [(arg, False) for arg in expr.args[::-1] if isinstance(arg, Expr) and arg not in seen]
    return ordered
