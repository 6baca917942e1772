"""Records: dataclasses of scalars that are also C structs.

An instance with plain values is the record's template. Its numbers, bools, `IntEnum`s, lists and nested records
fix the struct's layout, and their values are its initial contents. Numbers are stored as float32 unless the class
sets `REAL = ctypes.c_double`.
"""

import ctypes
from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass
from enum import IntEnum
from functools import cache
from typing import Any, NamedTuple

from flightrt.tracing.interning import interned
from flightrt.tracing.scalar import Flag, where

type Struct = Any
"""A record in native memory: a ctypes object with the record's field names."""


class Slot(NamedTuple):
    """Where one scalar of a record lives."""

    path: str
    offset: int
    ctype: type


@cache
def _names(kind: Any) -> tuple[str, ...] | None:
    """Of a record's fields. A list has none, and a scalar gives None."""
    return tuple(field.name for field in fields(kind)) if is_dataclass(kind) else () if issubclass(kind, list) else None


def _parts(record: Any) -> list[tuple[str, Any]]:
    return [(name, getattr(record, name)) for name in _names(record.__class__) or ()]


def leaves(record: Any) -> Iterator[Any]:
    """The scalars of `record`, in the order of its fields."""
    pending = [record]
    while pending:
        if (names := _names((part := pending.pop()).__class__)) is None:
            yield part
        else:
            pending += part[::-1] if isinstance(part, list) else [getattr(part, name) for name in names[::-1]]


def map_leaves[R](function: Callable[..., Any], record: R, *others: R) -> R:
    """A new record of the same shape, from `function` of each scalar and its counterparts in `others`."""
    result: Any
    kind: type = record.__class__
    if (names := _names(kind)) is None:
        result = function(record, *others)
    elif isinstance(record, list):
        result = [map_leaves(function, *parts) for parts in zip(record, *others, strict=True)]
    else:
        records = record, *others
        result = record.__class__(
            **{name: map_leaves(function, *[getattr(one, name) for one in records]) for name in names}
        )
    return result  # type: ignore[no-any-return]


def choose[R](condition: Flag, if_true: R, if_false: R) -> R:
    """`where` for whole records."""
    return map_leaves(lambda a, b: where(condition, a, b), if_true, if_false)


def overwrite[R](record: R, source: R) -> None:
    """Give `record` the contents of `source`."""
    for name, part in _parts(source):
        setattr(record, name, part)


@interned  # a native call tells its arguments' types by identity
def _structure(name: str, members: tuple[tuple[str, type], ...]) -> type:
    return type(name, (ctypes.Structure,), {"_fields_": list(members)})


def struct_type(template: Any, real: Any = ctypes.c_float) -> Any:
    """The ctypes type that holds `template`."""
    if template.__class__ is float:
        return real
    if is_dataclass(template):
        real = getattr(template, "REAL", real)
        members = tuple([(name, struct_type(part, real)) for name, part in _parts(template)])
        return _structure(type(template).__name__, members)
    if isinstance(template, list):
        return (struct_type(template[0], real) if template else real) * len(template)
    if isinstance(template, bool):
        return ctypes.c_bool
    return ctypes.c_int32 if isinstance(template, IntEnum) else real


def slots(ctype: Any, path: str, offset: int = 0) -> Iterator[Slot]:
    """The place of each scalar in a struct type, in the order of `leaves`."""
    if issubclass(ctype, ctypes.Structure):
        for name, member, *_ in ctype._fields_:
            yield from slots(member, f"{path}.{name}", offset + getattr(ctype, name).offset)
    elif issubclass(ctype, ctypes.Array):
        item: Any = ctype._type_
        for index in range(ctypes.sizeof(ctype) // max(ctypes.sizeof(item), 1)):
            yield from slots(item, f"{path}[{index}]", offset + index * ctypes.sizeof(item))
    else:
        yield Slot(path, offset, ctype)


def store(struct: Struct, record: Any) -> None:
    """Copy the plain values of `record` into `struct`."""
    if isinstance(record, list):
        for index, part in enumerate(record):
            if _names(part.__class__) is None:
                struct[index] = part
            else:
                store(struct[index], part)
        return
    for name in _names(record.__class__) or ():
        if type(part := getattr(record, name)) is float or _names(part.__class__) is None:
            setattr(struct, name, part)
        else:
            store(getattr(struct, name), part)


def allocate(template: Any) -> Struct:
    """Native memory that holds a copy of `template`."""
    struct = struct_type(template)()
    store(struct, template)
    return struct


def load[R](struct: Struct, template: R) -> R:
    """The contents of `struct` as a record like `template`, with plain values."""
    places: Iterator[Any] = slots(type(struct), "")

    def value(_: Any) -> Any:
        slot = next(places)
        return slot.ctype.from_buffer(struct, slot.offset).value

    return map_leaves(value, template)
