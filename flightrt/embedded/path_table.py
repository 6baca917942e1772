"""A planned path as C: a constant table, the traced follower that reads it, and whether a board has room for it."""

import math
from collections.abc import Iterable
from dataclasses import fields, is_dataclass
from typing import Any

from flightrt.compiler.c.expressions import literal, literals
from flightrt.compiler.c.routines import initializers
from flightrt.compiler.c.text import indent, string
from flightrt.control.follower import KNOT_S, WINDOW, Knot
from flightrt.control.path_plan import PlannedPath
from flightrt.errors import InputError
from flightrt.tracing.records import slots, struct_type
from flightrt.trajectories.trajectory import MAX_REACH_M

MAX_TABLE_BYTES = 8_000_000
"""On any board, since the source is four times as large and a compiler holds all of it."""


def path_values(path: PlannedPath, window: int = WINDOW) -> dict[str, object]:
    """What the templates path.h and path.c are filled with, the routines aside."""
    row, places_w = _braces(Knot()) + ",", path.positions_w
    return {
        "title": string(path.name),
        "duration_s": literal(path.duration_s),
        "start": _vector(places_w[0]),
        "end": _vector(places_w[-1]),
        "low": _vector(places_w.min(axis=0)),
        "high": _vector(places_w.max(axis=0)),
        "window": window,
        "last_row": len(path.table) - WINDOW,
        "knot_ms": f"{1000 * KNOT_S:g}",
        "knots": "\n".join(indent(row % tuple(literals(knot)) for knot in path.table_for(window))),
        "copies": "\n".join(indent(indent(_copy(slot.path) for slot in slots(struct_type(Knot()), "")))),
        "follower": "\n".join(indent(line.removeprefix(".") for line in initializers("", path.follower))),
        "reach_m": literal(MAX_REACH_M),
    }


def _braces(record: Any) -> str:
    """An initialiser for `record`, with a %s for each scalar."""
    parts = [getattr(record, field.name) for field in fields(record)] if is_dataclass(record) else record
    return "{" + ", ".join(map(_braces, parts)) + "}" if isinstance(parts, list) else "%s"


def _copy(member: str) -> str:
    """Of one scalar, such as .jerk_w.x, from the table to the window."""
    moved = f" + {member.replace('.position_w', 'origin_w')}" * member.startswith(".position_w.")
    return f"knot->{member[1:]} = first[i]{member}{moved};"


def _vector(values: Iterable[float]) -> str:
    return "{" + ", ".join(literal(float(value)) for value in values) + "}"


def require_room(path: PlannedPath, board: str, room_bytes: int, other_bytes: int) -> None:
    """`other_bytes` are those of the network and the law. If they alone do not fit, the path is not to blame."""
    left_bytes = min(room_bytes - other_bytes if other_bytes < room_bytes else room_bytes, MAX_TABLE_BYTES)
    if path.table.nbytes <= left_bytes:
        return
    most_s = math.floor((left_bytes // path.table[0].nbytes - WINDOW) * KNOT_S)
    raise InputError(
        f"{path.name} lasts {path.duration_s:,.0f} s and takes {path.table.nbytes / 1000:,.0f} kB, "
        f"and {board} has room for {left_bytes / 1000:,.0f} kB of trajectory",
        f"Shorten it or raise --speed until it lasts under {max(most_s, 0):,} s, with its start and its stop, "
        "or give the law your own reference on each tick",
    )
