"""A tick's period, deadline and cut-off, and keeping to them."""

from dataclasses import dataclass

from flightrt.errors import InputError
from flightrt.runtime.clock import MILLISECOND, SECOND, Clock

BUDGET_NS = 4 * MILLISECOND
MIN_RATE_HZ, MAX_RATE_HZ = 50, 2000


@dataclass(frozen=True)
class Timing:
    """The deadline and the cut-off count from a tick's scheduled start."""

    rate_hz: float

    def __post_init__(self) -> None:
        if not MIN_RATE_HZ <= self.rate_hz <= MAX_RATE_HZ:
            raise InputError(
                f"A control rate of {self.rate_hz:g} Hz is outside what flightrt can fly",
                f"Give --rate a value from {MIN_RATE_HZ} to {MAX_RATE_HZ}; 500 is usual",
            )

    @property
    def period_ns(self) -> int:
        return round(SECOND / self.rate_hz)

    @property
    def deadline_ns(self) -> int:
        return min(self.period_ns, BUDGET_NS)

    @property
    def cutoff_ns(self) -> int:
        """The actor's share. The rest is for waking from the wait, deciding and sending."""
        return self.deadline_ns * 3 // 4


class RateKeeper:
    """Ticks at `start_ns` and every period after, however late any one of them runs."""

    def __init__(self, clock: Clock, period_ns: int, start_ns: int) -> None:
        self._clock, self._period_ns = clock, period_ns
        self.next_ns = start_ns
        self.scheduled_ns = start_ns

    def wait(self) -> int:
        """Spin until the next tick, and give the time. Ticks whose period has gone by are skipped."""
        now_ns = self._clock.spin_until(self.next_ns)
        self.scheduled_ns = now_ns - (now_ns - self.next_ns) % self._period_ns
        self.next_ns = self.scheduled_ns + self._period_ns
        return now_ns
