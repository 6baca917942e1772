"""What the profiler finds, in one form for every target."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from flightrt.control.timing import BUDGET_NS, MICROSECOND, Timing
from flightrt.latency.fit import Limit, max_rate_hz, time_limit
from flightrt.latency.workload import Workload
from flightrt.runtime.histogram import Histogram, Percentiles

BUDGET_US = BUDGET_NS / MICROSECOND
PID = "pid"


@dataclass(frozen=True)
class Result:
    backend: str
    precision: str
    basis: Literal["measured", "estimated"]
    latency_us: float
    """What is held against the budget: the 99.9th percentile at the control rate, or the estimate."""
    fits: bool
    """The budget, and the board's memories where those are counted."""
    range_us: tuple[float, float]
    """From the median to the worst, or between the ends of the estimate."""
    method: str
    max_rate_hz: int | None
    time: Limit
    flash: Limit | None = None
    ram: Limit | None = None
    paced_us: Percentiles | None = None
    back_to_back_us: Percentiles | None = None
    instructions: int | None = None
    """In one evaluation, where an emulator has counted them."""

    @property
    def name(self) -> str:
        return f"{self.backend} {self.precision}"

    @property
    def memories(self) -> dict[str, Limit]:
        return {name: limit for name, limit in (("flash", self.flash), ("RAM", self.ram)) if limit}

    @property
    def fits_memory(self) -> bool:
        return all(limit.fits for limit in self.memories.values())


@dataclass(frozen=True)
class TargetResults:
    target: str
    machine: str
    results: list[Result]
    notes: list[str] = field(default_factory=list)
    conditions: dict[str, str] = field(default_factory=dict)
    """What a measurement depends on, such as the governor and the power mode."""
    wake_us: Percentiles | None = None
    """Of an empty loop at the control rate: the machine's own floor."""
    realtime: dict[str, bool] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Profile(TargetResults):
    policy: str
    rate_hz: float
    budget_us: float
    deadline_us: float
    max_rate_hz: int | None
    """For the policy as it is, on the backend that would fly it."""
    verdict: str
    advice: list[str]


def spread_of(times_ns: Iterable[int]) -> Percentiles:
    histogram = Histogram()
    for time_ns in times_ns:
        histogram.add(time_ns)
    return histogram.percentiles()


def measured(
    backend: str,
    precision: str,
    method: str,
    timing: Timing,
    paced: Percentiles,
    back_to_back: Percentiles | None = None,
    wake: Percentiles | None = None,
    work: Workload | None = None,
) -> Result:
    """The safe rate also allows for the loop's `wake`. Given `work`, a slow network is told what would fit."""
    time_us = paced.p99_9
    worst_us = time_us + (wake.p99_9 if wake else 0)
    macs = work.multiply_accumulates if work else 0
    # A smaller network is no remedy for a machine that stalls.
    to_blame = work if macs and 2 * paced.p50 > time_us else None
    time = time_limit(
        to_blame, time_us, worst_us, timing.rate_hz, lambda other: time_us * other.multiply_accumulates / macs
    )
    return Result(
        backend,
        precision,
        "measured",
        time_us,
        time_us <= BUDGET_US,
        (paced.p50, paced.max),
        method,
        max_rate_hz(worst_us),
        time,
        paced_us=paced,
        back_to_back_us=back_to_back,
    )
