"""What is drawn of a flight. It needs no OpenGL, so any process may import it."""

import numpy as np

from flightrt.control.faults import Fault
from flightrt.control.timing import SECOND

SHOT = np.dtype(
    [("flown_ns", "i8"), ("position_w", "f8", 3), ("attitude", "f8", 4), ("goal_w", "f8", 3), ("cause", "i4")]
)
"""One moment, with the log's names."""

TRAIL_S = 8.0
ACTOR_RGB, PID_RGB, GOAL_RGB = (0.13, 0.38, 0.77), (0.93, 0.47, 0.05), (0.09, 0.6, 0.3)
PAPER_RGB, INK_RGB, NOSE_RGB = (0.96, 0.97, 0.98), (0.16, 0.18, 0.22), (0.8, 0.15, 0.13)
AHEAD_RGB = (0.46, 0.76, 0.59)
GRID_DROP_M = 1.5
"""Through an autopilot the ground's place is unknown, so the grid is drawn this far under the flight."""


def pilot(shot: np.void) -> str:
    cause = Fault(shot["cause"])
    return "Actor" if cause is Fault.NONE else "PID" if cause is Fault.NO_ACTOR else f"PID: {cause}"


def pilot_rgb(shot: np.void) -> tuple[float, float, float]:
    return PID_RGB if shot["cause"] else ACTOR_RGB


def readings(shot: np.void) -> str:
    return f"{shot['flown_ns'] / SECOND:.1f} s   {np.linalg.norm(shot['position_w'] - shot['goal_w']):.3f} m off"
