"""What happened on each tick, reduced to counts, histograms and a bounded list of switches."""

from collections import Counter
from dataclasses import dataclass

from flightrt.control.compiled import CompiledLaw
from flightrt.control.faults import Fault
from flightrt.control.timing import SECOND, Timing
from flightrt.runtime.histogram import Histogram
from flightrt.runtime.ring import Ring

MAX_SWITCHES = 1000
"""Past this many, only switches that the actor is to blame for are still listed. All are counted."""


@dataclass(frozen=True)
class Switch:
    time_s: float
    cause: Fault
    """Why the PID flies from here on, or `NONE` when the actor does again."""
    latched: bool


class TickStatistics:
    def __init__(self, law: CompiledLaw, timing: Timing, ring: Ring | None = None) -> None:
        self._memory, self._exchange, self._status = (law.memory, law.exchange, law.memory.status)
        self._period_ns, self._deadline_ns = timing.period_ns, timing.deadline_ns
        self._ring, self._settings = ring, law.settings
        self._cause, self._latched = 0, False
        self._start_ns = self._first_sent_ns = self.last_sent_ns = 0
        self.ticks = self.skipped_ticks = self.late_ticks = self.fallback_ticks = 0
        self.longest_gap_ns = 0
        self.has_started = False
        self.tick_time, self.wake_error = Histogram(), Histogram()
        self.switches: list[Switch] = []
        self.takeovers: Counter[Fault] = Counter()

    @property
    def latch(self) -> tuple[Fault, float] | None:
        """Why the actor was latched out, and when."""
        return next(((switch.cause, switch.time_s) for switch in self.switches if switch.latched), None)

    @property
    def deadline_misses(self) -> int:
        return self.skipped_ticks + self.late_ticks

    @property
    def flown_ns(self) -> int:
        return (self.ticks + self.skipped_ticks) * self._period_ns

    @property
    def achieved_rate_hz(self) -> float:
        """From the first command sent to the last, by the clock."""
        span_ns = self.last_sent_ns - self._first_sent_ns
        return (self.ticks - 1) * SECOND / span_ns if self.ticks > 1 else 0.0

    def start(self, start_ns: int) -> None:
        self._start_ns = self.last_sent_ns = start_ns
        self.has_started = True
        if self._ring:
            self._ring.start(start_ns, self._settings)

    def finish(self, scheduled_ns: int) -> None:
        """The flight ended with no command for the tick at `scheduled_ns`. A stall just before that counts too."""
        self._reach(scheduled_ns)
        self.longest_gap_ns = max(self.longest_gap_ns, scheduled_ns - self.last_sent_ns)

    def _reach(self, scheduled_ns: int) -> None:
        """Count as skipped each tick before `scheduled_ns` that did not run."""
        self.skipped_ticks = (scheduled_ns - self._start_ns) // self._period_ns - self.ticks

    def record(self, scheduled_ns: int, woke_ns: int, tick_ns: int, sent_ns: int) -> None:
        wake_ns = woke_ns - self._start_ns - self.flown_ns  # from the first tick that was due
        self.wake_error.add(wake_ns)
        self._reach(scheduled_ns)
        if not self.ticks:
            self._first_sent_ns = sent_ns
        self.ticks += 1
        if sent_ns - scheduled_ns > self._deadline_ns:
            self.late_ticks += 1
        if sent_ns - self.last_sent_ns > self.longest_gap_ns:
            self.longest_gap_ns = sent_ns - self.last_sent_ns
        self.last_sent_ns = sent_ns
        self.tick_time.add(tick_ns)

        cause = self._status.cause
        if cause:
            self.fallback_ticks += 1
        if cause != self._cause or self._status.latched != self._latched:
            self._switch(scheduled_ns - self._start_ns, Fault(cause))
        if self._ring:
            times_ns = scheduled_ns - self._start_ns, wake_ns, tick_ns, sent_ns - scheduled_ns
            self._ring.write(times_ns, self.deadline_misses, self._memory, self._exchange)

    def _switch(self, flown_ns: int, cause: Fault) -> None:
        if cause:
            self.takeovers[cause] += 1
        if len(self.switches) < MAX_SWITCHES or max(cause, self._cause) >= Fault.LATE:
            self.switches.append(Switch(flown_ns / SECOND, cause, self._status.latched))
        self._cause, self._latched = cause, self._status.latched
