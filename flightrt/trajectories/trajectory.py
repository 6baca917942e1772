"""`flightrt.Trajectory`: a path as its user gives it, before it is fitted to any vehicle."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from flightrt.errors import InputError, one_line

MAX_POINTS, MAX_WAYPOINTS, MAX_DURATION_S, MAX_REACH_M = 2_000_000, 100_000, 4 * 3600.0, 10_000.0

type Floats = NDArray[np.floating[Any]]
type Curve = Callable[[Floats], Floats]
"""From times to rows of x, y, z and heading."""


class Trajectory:
    """Positions in metres, each at a time in seconds, and perhaps with a heading in radians from x towards y.

    With None for `times_s` they are waypoints, which are timed to suit the airframe. With no `headings_rad`, the
    vehicle keeps the heading that it has.
    """

    def __init__(
        self,
        times_s: ArrayLike | None,
        positions_w: ArrayLike,
        headings_rad: ArrayLike | None = None,
        *,
        name: str = "the trajectory",
        where: Callable[[int], str] = "point {}".format,
    ) -> None:
        """Messages call it `name`, and call the point at an index by `where`."""
        self.name, self.where = name, where
        self.positions_w = self._checked("positions_w", positions_w, (-1, 3))
        count, most = len(self.positions_w), MAX_WAYPOINTS if times_s is None else MAX_POINTS
        if not 2 <= count <= most:
            raise InputError(f"There are {count:,} points in {name}", f"Give from 2 to {most:,}")
        self._refuse(abs(self.positions_w) > MAX_REACH_M, f"is over {MAX_REACH_M:g} m away", "Give metres")
        self.times_s = None if times_s is None else self._from_zero(self._checked("times_s", times_s, (count,)))
        """Counted from the first."""
        self.headings_rad = None
        """Unwrapped, so that each turn goes the short way round."""
        if headings_rad is not None:
            given = self._checked("headings_rad", headings_rad, (count,))
            steps = np.diff(given, prepend=given[0])
            is_wild = (abs(given) > 1.001 * math.tau) & (abs(steps) > math.pi)
            self._refuse(is_wild, "has a heading that seems to be in degrees", "Give radians")
            self.headings_rad = np.unwrap(given)

    def _checked(self, name: str, given: Any, shape: tuple[int, ...]) -> Floats:
        remedy = "Give a row of x, y and z for each point" if shape[1:] else "Give one number for each position"
        try:
            array = np.array(given, np.float64)
        except (ValueError, TypeError, RuntimeError) as error:
            raise InputError(f"{name} is not an array of numbers ({one_line(error)})", remedy) from None
        if array.ndim != len(shape) or array.shape[-1] != shape[-1]:
            raise InputError(f"{name} has shape {array.shape}", remedy)
        self._refuse(~np.isfinite(array), "has a value that is not finite", "Correct it, or leave that point out")
        array.flags.writeable = False
        return array

    def _from_zero(self, times_s: Floats) -> Floats:
        steps_s = np.diff(times_s, prepend=-math.inf)
        times_s = times_s - times_s.item(0)
        self._refuse(steps_s == 0, "repeats the time before it", "Remove it, or save the times with more digits")
        self._refuse(steps_s < 0, "goes back in time", "Sort the points by time")
        self._refuse(
            times_s > MAX_DURATION_S,
            f"comes over {MAX_DURATION_S / 3600:g} hours after the first",
            "Give the times in seconds, or split the path",
        )
        return times_s

    def _refuse(self, is_wrong: Any, words: str, remedy: str) -> None:
        """`is_wrong` has a flag, or a row of them, for each point."""
        if is_wrong.any():
            raise InputError(f"In {self.name}, {self.where(int(is_wrong.nonzero()[0][0]))} {words}", remedy)

    @property
    def points(self) -> Floats:
        """Rows of x, y, z and heading, which is 0 if there is none."""
        headings_rad = np.zeros(len(self.positions_w)) if self.headings_rad is None else self.headings_rad
        return np.column_stack([self.positions_w, headings_rad])

    def __repr__(self) -> str:
        timing = "waypoints" if self.times_s is None else f"points over {self.times_s[-1]:g} s"
        return f"<Trajectory of {len(self.positions_w):,} {timing}>"
