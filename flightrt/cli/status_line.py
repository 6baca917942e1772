"""The live line of a flight. It runs in its own process, so a slow or paused terminal delays no tick."""

import math
import os
import sys
import time
from contextlib import suppress

from flightrt.control.faults import Fault
from flightrt.control.law import LawShape
from flightrt.control.timing import MICROSECOND, SECOND
from flightrt.runtime.logs.events import SETPOINTS, Level
from flightrt.runtime.ring import Ring
from flightrt.tracing.records import Struct
from flightrt.vehicle.geometry import Quat, Vec3, tilt

_ERASE = "\r\x1b[K"


def watch(shape: LawShape, descriptor: int, duration_s: float) -> None:
    ring, shown_ns = Ring(shape, descriptor), -1
    warning = ""
    with suppress(OSError):  # the terminal has gone
        while True:
            for note in ring.take_notes()[0]:
                if note.kind.decode() == SETPOINTS:
                    warning = note.text.decode(errors="ignore") if note.level > Level.INFO else ""
            if (row := ring.newest()) and row.flown_ns != shown_ns:  # a suspended flight leaves the prompt alone
                width, shown_ns = os.get_terminal_size(sys.stderr.fileno()).columns or 80, row.flown_ns
                os.write(sys.stderr.fileno(), (_ERASE + describe(row, duration_s, warning)[: width - 1]).encode())
            time.sleep(0.1)


def erase() -> None:
    with suppress(OSError):
        os.write(sys.stderr.fileno(), _ERASE.encode())


def describe(row: Struct, duration_s: float, warning: str = "") -> str:
    """A `warning` about the set-points takes the place of all but the time and the error."""
    memory = row.memory
    error_w = Vec3.of(memory.estimate.translation.position_w) - Vec3.of(memory.setpoint.goal_w)
    tilt_rad = tilt(Quat.of(memory.estimate.rotation.attitude).thrust_axis())
    cause, planned = Fault(memory.status.cause), "" if math.isinf(duration_s) else f"/{duration_s:g}"
    return f"{row.flown_ns / SECOND:5.1f}{planned} s  off {error_w.norm():.3f} m  " + (
        warning
        or f"tilt {math.degrees(tilt_rad):2.0f} deg  tick {row.tick_ns / MICROSECOND:3.0f} us  "  # type: ignore[arg-type]
        f"missed {row.deadline_misses}  "
        + (f"PID: {cause}" if cause else "actor flying")
    )
