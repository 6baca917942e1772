"""Percentiles of durations, in memory that does not grow with the flight."""

from array import array
from dataclasses import dataclass

import numpy as np

from flightrt.control.timing import MICROSECOND

_BITS = 8  # leading bits of a duration that are kept, which puts a percentile within 0.8%


@dataclass(frozen=True)
class Percentiles:
    """In microseconds."""

    p50: float
    p99: float
    p99_9: float
    max: float


class Histogram:
    def __init__(self) -> None:
        self._counts = array("q", bytes(8 * (64 << _BITS)))
        self._max_ns = 0

    def add(self, duration_ns: int) -> None:
        dropped = (duration_ns >> _BITS).bit_length()
        self._counts[(dropped << _BITS) + (duration_ns >> dropped)] += 1
        if duration_ns > self._max_ns:
            self._max_ns = duration_ns

    def percentiles(self) -> Percentiles:
        """Each percentile is the top of its bin, so that rounding never flatters."""
        running = np.cumsum(self._counts)

        def percentile(share: float) -> float:
            dropped, kept = divmod(int(np.searchsorted(running, share * running[-1])), 1 << _BITS)
            return min(((kept + 1) << dropped) - 1, self._max_ns) / MICROSECOND

        return Percentiles(percentile(0.5), percentile(0.99), percentile(0.999), self._max_ns / MICROSECOND)
