"""The machine's own clock or a virtual one, and keeping a rate by it."""

import select
import time
from typing import Protocol

from flightrt.control.timing import MICROSECOND, SECOND


class Clock(Protocol):
    def now(self) -> int: ...

    def doze_until(self, when_ns: int) -> None:
        """Give up the processor, and return a little before `when_ns`."""

    def spin_until(self, when_ns: int) -> int:
        """Return the time as soon as it is `when_ns`."""

    def wait_readable(self, descriptor: int, until_ns: int) -> bool:
        """Block until there is something to read, which gives True, or until `until_ns`."""


class MonotonicClock:
    """Sleeping alone wakes tens to hundreds of microseconds late, so the last stretch is spun."""

    _MIN_MARGIN_NS, _MAX_MARGIN_NS = 150 * MICROSECOND, 1500 * MICROSECOND

    now = staticmethod(time.monotonic_ns)

    def __init__(self) -> None:
        self._margin_ns = self._MIN_MARGIN_NS

    def doze_until(self, when_ns: int) -> None:
        remaining_ns = when_ns - self.now()
        # Some sleep is left whatever the margin: Linux throttles a real-time thread that never yields.
        sleep_ns = max(remaining_ns - self._margin_ns, remaining_ns // 4)
        if sleep_ns > 0:
            time.sleep(sleep_ns / SECOND)
            # The margin settles where one sleep in 200 overshoots it.
            step_ns = 20 * MICROSECOND if self.now() > when_ns else -100
            self._margin_ns = min(max(self._margin_ns + step_ns, self._MIN_MARGIN_NS), self._MAX_MARGIN_NS)

    def spin_until(self, when_ns: int) -> int:
        now = self.now
        while (now_ns := now()) < when_ns:
            pass
        return now_ns

    def wait_readable(self, descriptor: int, until_ns: int) -> bool:
        return bool(select.select([descriptor], [], [], max(until_ns - self.now(), 0) / SECOND)[0])


class VirtualClock:
    """Time passes only when something waits, so a run is the same on every machine and as fast as it can be."""

    def __init__(self, now_ns: int = 0, patience_s: float = 2.0) -> None:
        self.now_ns = now_ns
        self._patience_s = patience_s

    def now(self) -> int:
        return self.now_ns

    def doze_until(self, when_ns: int) -> None:
        pass

    def spin_until(self, when_ns: int) -> int:
        if when_ns > self.now_ns:
            self.now_ns = when_ns
        return self.now_ns

    def wait_readable(self, descriptor: int, until_ns: int) -> bool:
        """Another process's work takes no virtual time, unless it outlasts our patience in real time."""
        patience_s = self._patience_s if until_ns > self.now_ns else 0.0
        if select.select([descriptor], [], [], patience_s)[0]:
            return True
        self.spin_until(until_ns)
        return False


class RateKeeper:
    """Ticks at `start_ns` and every period after, however late any one of them runs."""

    def __init__(self, clock: Clock, period_ns: int, start_ns: int) -> None:
        self._clock, self._period_ns = clock, period_ns
        self.next_ns = start_ns
        self.scheduled_ns = start_ns

    def doze(self, warm_up_ns: int = 0) -> bool:
        """Sleep until nearly `warm_up_ns` before the next tick. True if there is time for a warm-up that long."""
        self._clock.doze_until(self.next_ns - warm_up_ns)
        return 0 < warm_up_ns < self.next_ns - self._clock.now()

    def wait(self) -> int:
        """Spin until the next tick, and give the time. Ticks whose period has gone by are skipped."""
        now_ns = self._clock.spin_until(self.next_ns)
        self.scheduled_ns = now_ns - (now_ns - self.next_ns) % self._period_ns
        self.next_ns = self.scheduled_ns + self._period_ns
        return now_ns
