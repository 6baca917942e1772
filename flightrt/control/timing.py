"""Time, in whole nanoseconds, and a tick's period, deadline and cut-off."""

from dataclasses import dataclass

from flightrt.errors import InputError

SECOND, MILLISECOND, MICROSECOND = 1_000_000_000, 1_000_000, 1_000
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
    def period_s(self) -> float:
        return self.period_ns / SECOND

    @property
    def deadline_ns(self) -> int:
        return min(self.period_ns, BUDGET_NS)

    @property
    def cutoff_ns(self) -> int:
        """The actor's share. The rest is for waking from the wait, deciding and sending."""
        return self.deadline_ns * 3 // 4


def duration(time_us: float) -> str:
    """In words, with a unit that suits it."""
    if time_us >= 999.5:
        return f"{time_us / 1000:.3g} ms" if time_us < 1e5 else f"{time_us / 1000:,.0f} ms"
    return f"{time_us:.3g} us"
