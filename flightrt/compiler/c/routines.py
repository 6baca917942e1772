"""Traced routines, and the records that they work on, as C99."""

import ctypes
import re
from collections.abc import Iterable, Iterator
from typing import Any

from flightrt.compiler.c.expressions import emit_expressions, literal
from flightrt.compiler.c.text import indent
from flightrt.tracing.records import leaves, slots, struct_type
from flightrt.tracing.routine import Place, Routine

_SCALARS: dict[type, str] = {ctypes.c_float: "float", ctypes.c_int32: "int32_t", ctypes.c_bool: "bool"}


def type_name(ctype: type, prefix: str) -> str:
    return _SCALARS.get(ctype) or f"{prefix}_{re.sub(r'(?<=[a-z])(?=[A-Z])', '_', ctype.__name__).lower()}"


def emit_types(ctypes_: Iterable[type], prefix: str, elsewhere: str | None = None) -> str:
    """A typedef for each struct, after those that it contains. With `elsewhere`, those have that prefix already."""
    definitions: dict[type, str] = {}

    def define(struct: Any) -> None:
        members = []
        for name, member in struct._fields_:
            is_array = issubclass(member, ctypes.Array)
            item = member._type_ if is_array else member
            if not (elsewhere or item in _SCALARS or item in definitions):
                define(item)
            if ctypes.sizeof(member):  # C has no empty array
                members.append(
                    f"{type_name(item, elsewhere or prefix)} {name}{f'[{member._length_}]' if is_array else ''};"
                )
        definitions[struct] = "\n".join(["typedef struct {", *indent(members), f"}} {type_name(struct, prefix)};\n"])

    for ctype in ctypes_:
        define(ctype)
    return "\n".join(definitions.values())


def signature(routine: Routine, prefix: str) -> str:
    written = {place.parameter for place, _ in routine.writes}
    parameters = (
        f"{'' if index in written else 'const '}{type_name(ctype, prefix)} *{name}"
        for index, (name, ctype) in enumerate(routine.parameters.items())
    )
    return f"void {prefix}_{routine.name}(\n    " + ",\n    ".join(parameters) + ")"


def emit_routine(routine: Routine, prefix: str) -> str:
    def member(place: Place) -> str:
        return place.slot.path.replace(".", "->", 1)

    def read(place: Place) -> str:
        return f"(float){member(place)}" if place.slot.ctype is ctypes.c_int32 else member(place)

    lines, values = emit_expressions(
        [value for _, value in routine.writes], read, lambda place: place.slot.ctype is ctypes.c_bool
    )
    stores = [
        f"{member(place)} = {'(int32_t)' if place.slot.ctype is ctypes.c_int32 else ''}{value};"
        for (place, _), value in zip(routine.writes, values, strict=True)
    ]
    unused = [
        f"(void){name};" for name in routine.parameters if not any(f"{name}->" in line for line in lines + stores)
    ]
    return "\n".join([signature(routine, prefix), "{", *indent([*unused, *lines, "", *stores]), "}\n"])


def initializers(path: str, template: Any) -> Iterator[str]:
    """A designated initialiser for each value of `template` that is not zero."""
    for slot, value in zip(slots(struct_type(template), path), leaves(template), strict=True):
        if value:
            text = (
                literal(value)
                if slot.ctype is ctypes.c_float
                else "true"
                if slot.ctype is ctypes.c_bool
                else int(value)
            )
            yield f".{slot.path} = {text},"
