"""Traced scalars as C99 statements. `support.preamble` gives the few helpers that they call."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Any

import numpy as np

from flightrt.tracing.scalar import Expr, Op, Scalar, in_order

_LONGEST_INLINE = 44  # two such operands and a declaration still fit a line
_NOT_FINITE = {"nan": "FRT_NAN", "inf": "FRT_INFINITY", "-inf": "-FRT_INFINITY"}


class _Binding(IntEnum):
    CHOICE = auto()
    LOGIC = auto()
    COMPARISON = auto()
    SUM = auto()
    PRODUCT = auto()
    PREFIX = auto()
    ATOM = auto()


_INFIX = {
    Op.ADD: ("+", _Binding.SUM),
    Op.SUB: ("-", _Binding.SUM),
    Op.MUL: ("*", _Binding.PRODUCT),
    Op.DIV: ("/", _Binding.PRODUCT),
    Op.LESS: ("<", _Binding.COMPARISON),
    Op.LESS_EQUAL: ("<=", _Binding.COMPARISON),
    Op.EQUAL: ("==", _Binding.COMPARISON),
    Op.AND: ("&&", _Binding.LOGIC),
    Op.OR: ("||", _Binding.LOGIC),
}
_CALLS = {Op.ABS: "frt_abs", Op.SQRT: "frt_sqrt", Op.ROUND: "frt_round", Op.POW2: "frt_pow2"}


@dataclass(frozen=True)
class _Term:
    text: str
    binding: _Binding = _Binding.ATOM
    is_flag: bool = False

    def within(self, binding: int) -> str:
        """The text, as an operand that has to bind at least this tightly."""
        return self.text if self.binding >= binding else f"({self.text})"


def literal(value: float) -> str:
    """The shortest C constant that gives `value` rounded to float32."""
    with np.errstate(over="ignore"):
        return literals([np.float32(value)])[0]


def literals(singles: Iterable[np.float32]) -> list[str]:
    return [_NOT_FINITE.get(text) or f"{text}f" for text in map(str, singles)]


def emit_expressions(
    results: Sequence[Scalar],
    read: Callable[[Any], str],
    is_flag: Callable[[Any], bool] = lambda source: False,
    *,
    inline_results: bool = False,
    prefix: str = "t",
) -> tuple[list[str], list[str]]:
    """Declarations of `t0`, `t1` and so on, and a C expression for each of `results`.

    `read` gives an input from its source, as a name, an element or a cast. It is a float, or a bool if `is_flag`.
    The declarations do all of the reading, so the results may be stored over the inputs. `inline_results` gives that
    up for shorter code.
    """
    results = _spell_out(results)
    ordered = in_order(results)
    uses = Counter([*(arg for expr in ordered for arg in expr.args), *results])
    named = set() if inline_results else set(results)
    lines: list[str] = []
    terms: dict[Expr, _Term] = {}

    def term(scalar: Scalar) -> _Term:
        if isinstance(scalar, Expr):
            return terms[scalar]
        if isinstance(scalar, bool | np.bool_):
            return _Term("true" if scalar else "false", is_flag=True)
        text = literal(scalar)
        return _Term(text, _Binding.PREFIX if text.startswith("-") else _Binding.ATOM)

    for expr in ordered:
        if expr.op is Op.INPUT:
            value, worth_naming = _Term(read(expr.source), is_flag=is_flag(expr.source)), False
        else:
            value = _combine(expr, [term(arg) for arg in expr.args])
            worth_naming = uses[expr] > 1 or len(value.text) > _LONGEST_INLINE
        if worth_naming or expr in named:
            name = f"{prefix}{len(lines)}"
            lines.append(f"const {'bool' if value.is_flag else 'float'} {name} = {value.text};")
            value = _Term(name, is_flag=value.is_flag)
        terms[expr] = value
    return lines, [term(result).text for result in results]


def as_limit(scalar: Scalar | None, *, upper: bool) -> tuple[Scalar, Scalar] | None:
    """`x` and `limit`, if `scalar` is `maximum(x, limit)`, or with `upper`, `minimum(x, limit)`."""
    if not (isinstance(scalar, Expr) and scalar.op is Op.SELECT):
        return None
    test, limit, x = scalar.args
    beyond = isinstance(test, Expr) and test.op is Op.LESS and test.args == ((limit, x) if upper else (x, limit))
    return (x, limit) if beyond else None


def _spell_out(results: Sequence[Scalar]) -> list[Scalar]:
    """A copy of `results`, in which an operation that a helper performs has the helper's name as its source."""
    ordered = in_order(results)
    exponents = {expr.args[0] for expr in ordered if expr.op is Op.POW2}
    copies: dict[Scalar, Scalar] = {}
    for expr in ordered:
        args, source = expr.args, _CALLS.get(expr.op, expr.source)
        if expr.op is Op.ROUND and expr in exponents:
            source = "frt_round_small"
        for upper, helper in ((False, "frt_at_least"), (True, "frt_at_most")):
            if operands := as_limit(expr, upper=upper):
                args, source = operands, helper
        copies[expr] = Expr(expr.op, tuple(copies.get(arg, arg) for arg in args), source)
    return [copies.get(result, result) for result in results]


def _combine(expr: Expr, args: list[_Term]) -> _Term:
    op = expr.op
    if expr.source:
        return _Term(f"{expr.source}({', '.join(arg.text for arg in args)})")
    if op in (Op.NEG, Op.NOT):
        return _Term(("-" if op is Op.NEG else "!") + args[0].within(_Binding.ATOM), _Binding.PREFIX, op is Op.NOT)
    if op is Op.SELECT:
        condition, if_true, if_false = (arg.within(_Binding.LOGIC) for arg in args)
        return _Term(f"{condition} ? {if_true} : {if_false}", _Binding.CHOICE, args[1].is_flag and args[2].is_flag)
    symbol, binding = _INFIX[op]
    is_flag = binding <= _Binding.COMPARISON
    # Floats do not associate, so the right operand keeps its brackets. Compilers ask for them around mixed logic too.
    left, right = args[0].within(binding + is_flag), args[1].within(binding + 1)
    return _Term(f"{left} {symbol} {right}", binding, is_flag)
