"""The layout of C source."""

import re
import textwrap
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flightrt.compiler.c.expressions import literals
from flightrt.errors import InputError

C_TYPES: dict[type, str] = {np.float32: "float", np.int8: "int8_t", np.int16: "int16_t", np.int32: "int32_t"}
_COLUMNS = 116
_LONGEST_STRING = 4095  # that C99 has a compiler take


def check_name(name: str) -> None:
    """Refuse a prefix that would not make C identifiers, or would make reserved ones."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,39}", name):
        raise InputError(
            f"{name[:60]!r} cannot name C functions",
            "Use a letter and then up to 39 letters, digits and underscores, such as hover_policy",
        )


def indent(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" if line else line for line in lines]


def loop(count: int | str, body: Iterable[str], index: str = "i") -> list[str]:
    return [f"for (int {index} = 0; {index} < {count}; {index}++) {{", *indent(body), "}"]


def array(name: str, values: NDArray[Any], attribute: str = "") -> str:
    """The definition of a constant array."""
    flat = values.ravel()
    items = literals(flat) if values.dtype == np.float32 else map(str, flat.tolist())
    rows = re.findall(rf"(.{{1,{_COLUMNS - 1}}},) ", ", ".join(items) + ", ")
    declaration = f"static const {C_TYPES[values.dtype.type]} {name}[{flat.size}] {attribute}".rstrip()
    return "\n".join([f"{declaration} = {{", *indent(rows), "};\n"])


def comment(text: str) -> list[str]:
    first, *rest = textwrap.wrap(f"{text} */", _COLUMNS - 4)
    return [f"/* {first}", *(f" * {line}" for line in rest)]


def string(text: str) -> str:
    """A string literal in UTF-8. All but letters, digits and a few marks are escaped, so none of it can be code."""
    octets = text.encode(errors="backslashreplace")[:_LONGEST_STRING].decode(errors="ignore").encode()
    escaped = re.sub(rb"[^\w .,+/-]|/(?=/)", lambda match: b"\\%03o" % ord(match[0]), octets)
    return f'"{escaped.decode()}"'
