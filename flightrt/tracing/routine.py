"""Tracing a function that updates records into a straight-line routine."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from flightrt.tracing.records import Slot, leaves, map_leaves, slots, struct_type
from flightrt.tracing.scalar import Expr, Op, Scalar


class Place(NamedTuple):
    """One scalar of one of a routine's parameters."""

    parameter: int
    slot: Slot


@dataclass(frozen=True)
class Routine:
    """A function of pointers to structs, with no branch or loop. Every read comes before any write."""

    name: str
    parameters: dict[str, type]
    writes: tuple[tuple[Place, Scalar], ...]
    real: type  # the ctypes type that it computes in


@cache
def _places(parameter: int, name: str, ctype: type) -> tuple[Place, ...]:
    return tuple(Place(parameter, slot) for slot in slots(ctype, name))


def trace(name: str, function: Callable[..., None], *, real: type = ctypes.c_float, **templates: Any) -> Routine:
    """Call `function` on traced copies of the records in `templates`, and record what it changes in them."""
    parameters = {key: struct_type(template) for key, template in templates.items()}
    inputs = [
        Expr(Op.INPUT, (), place)
        for index, (key, ctype) in enumerate(parameters.items())
        for place in _places(index, key, ctype)
    ]
    unused = iter(inputs)
    records = {key: map_leaves(lambda _: next(unused), template) for key, template in templates.items()}
    function(**records)
    results = leaves(list(records.values()))
    writes: Any = [(old.source, new) for old, new in zip(inputs, results, strict=True) if new is not old]
    return Routine(name, parameters, tuple(writes), real)
