"""The fixed-rate loop."""

from collections.abc import Callable
from enum import Enum, auto

from flightrt.control.compiled import CompiledLaw
from flightrt.control.faults import Fault
from flightrt.control.timing import MICROSECOND, SECOND, Timing
from flightrt.runtime.clock import Clock, RateKeeper
from flightrt.runtime.link import NativeLink
from flightrt.runtime.runner import Runner
from flightrt.runtime.tick_statistics import TickStatistics

_REHEARSAL_NS = 15 * MICROSECOND


class Ending(Enum):
    FINISHED = auto()
    STOPPED = auto()
    LINK = auto()
    """The link said that the flight is no longer ours."""
    ABORTED = auto()
    """The flight law gave up, and its status says why."""


class Loop:
    def __init__(
        self,
        clock: Clock,
        timing: Timing,
        link: NativeLink,
        law: CompiledLaw,
        runner: Runner,
        statistics: TickStatistics,
        steer: Callable[[int], None] | None = None,
        score: Callable[[], None] | None = None,
    ) -> None:
        """`steer` is given the time flown before each tick's reference is made. `score` runs after each tick."""
        self._steer, self._score = steer, score
        self._clock, self._timing, self._link = clock, timing, link
        self._law, self._runner, self._statistics = law, runner, statistics
        self._prepare, self._decide = law.prepare.run, law.decide.run
        self._rehearse = law.rehearsal()
        self.stopping = False

    def stop(self) -> None:
        """End the flight before its next tick. Safe in a signal handler."""
        self.stopping = True

    def fly(self, ticks: int) -> Ending:
        clock, link, runner, statistics = self._clock, self._link, self._runner, self._statistics
        prepare, decide, steer, score = self._prepare, self._decide, self._steer, self._score
        exchange, status = self._law.exchange, self._law.memory.status
        period_ns, cutoff_ns = self._timing.period_ns, self._timing.cutoff_ns

        warm_up_ns = link.warm_up_ns + runner.warm_up_ns
        warm_up_ns += _REHEARSAL_NS if warm_up_ns else 0

        last_ns = start_ns = clock.now() + period_ns
        end_ns = start_ns + ticks * period_ns
        rate_keeper = RateKeeper(clock, period_ns, start_ns)
        link.start(start_ns)
        statistics.start(start_ns)
        while not self.stopping:
            if rate_keeper.doze(warm_up_ns):
                link.warm_up(clock.now())
                runner.warm_up()
                self._rehearse()
            woke_ns = rate_keeper.wait()
            scheduled_ns = rate_keeper.scheduled_ns
            is_ours = link.read(min(woke_ns, end_ns))
            if not is_ours or scheduled_ns >= end_ns:
                statistics.finish(min(scheduled_ns, end_ns))
                return Ending.FINISHED if is_ours else Ending.LINK

            in_hand_ns = clock.now()
            exchange.dt_s, last_ns = (woke_ns - last_ns) / SECOND, woke_ns
            if steer:
                steer(woke_ns - start_ns)
            prepare()
            exchange.verdict = (
                Fault.NO_ACTOR if status.latched else runner.act(scheduled_ns + cutoff_ns, exchange.advance)
            )
            decide()
            ready_ns = clock.now()
            link.send(ready_ns)

            statistics.record(scheduled_ns, woke_ns, ready_ns - in_hand_ns, clock.now())
            if score:
                score()
            if status.abort:
                return Ending.ABORTED
        return Ending.STOPPED
