"""What a flight log says in words, and its encoding as Foxglove's Log message."""

import struct
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from flightrt.control.faults import Fault
from flightrt.control.timing import SECOND

TOPIC = "/events"
SETPOINTS = "setpoints"
"""The kind of event that says how a stream is doing."""
PARAMETERS = "parameters"
"""The kind that holds an autopilot's name, and then some of its parameters as NAME=VALUE."""
SCHEMA = "foxglove_msgs/Log", b"time timestamp\nuint8 level\nstring message\nstring name\nstring file\nuint32 line\n"

_HEAD, _LENGTH = struct.Struct("<IIB"), struct.Struct("<I")


class Level(IntEnum):
    """Foxglove's numbers."""

    INFO = 2
    WARNING = 3
    ERROR = 4


@dataclass(frozen=True)
class Event:
    flown_ns: int
    """From the first tick, and so negative before it."""
    level: Level
    kind: str
    """One of those that docs/logs.md lists."""
    text: str


def tick_events(ticks: np.ndarray, before: np.void | None = None) -> list[Event]:
    """The changes of pilot in `ticks`, and the gaps among them. `before` is the tick logged ahead of them."""
    index, cause, latched = (
        np.append(first if before is None else before[name], ticks[name])
        for name, first in (("index", -1), ("cause", Fault.NONE), ("latched", False))
    )
    events = []
    for at in np.flatnonzero((np.diff(index) > 1) | (np.diff(cause) != 0) | np.diff(latched)):
        flown_ns, now = int(ticks["flown_ns"][at]), Fault(cause[at + 1])
        if missing := index[at + 1] - index[at] - 1:
            words = f"{missing:,} ticks before this were flown but not logged: the recorder fell behind"
            events.append(Event(flown_ns, Level.WARNING, "dropped", words))
        if now != cause[at] and not now:
            events.append(Event(flown_ns, Level.INFO, "handback", "The actor flies again"))
        elif now != cause[at]:
            level = Level.WARNING if now >= Fault.LATE else Level.INFO
            events.append(Event(flown_ns, level, "takeover", f"The PID flies: {now}"))
        if latched[at + 1] > latched[at]:
            events.append(Event(flown_ns, Level.ERROR, "latch", "The PID flies for good"))
    return events


def encode_event(event: Event, when_ns: int) -> bytes:
    strings = (text.encode(errors="backslashreplace") for text in (event.text, event.kind, ""))
    body = b"".join(_LENGTH.pack(len(string)) + string for string in strings)
    return _HEAD.pack(*divmod(when_ns, SECOND), event.level) + body + _LENGTH.pack(0)


def decode_event(message: bytes, started_ns: int) -> Event:
    """Raises `ValueError` or `struct.error` if it is no event."""
    seconds, nanoseconds, level = _HEAD.unpack_from(message)
    strings, at = [], _HEAD.size
    for _ in range(2):
        start = at + _LENGTH.size
        at = start + _LENGTH.unpack_from(message, at)[0]
        strings.append(message[start:at].decode(errors="replace"))
    return Event(seconds * SECOND + nanoseconds - started_ns, Level(level), strings[1], strings[0])
