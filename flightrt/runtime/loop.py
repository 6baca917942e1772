"""The fixed-rate loop."""

from enum import Enum, auto

from flightrt.control.compiled import CompiledLaw
from flightrt.control.faults import Fault
from flightrt.runtime.clock import SECOND, Clock
from flightrt.runtime.journal import Journal
from flightrt.runtime.link import Link
from flightrt.runtime.runner import Runner
from flightrt.runtime.timing import Metronome, Timing


class Ending(Enum):
    FINISHED = auto()
    STOPPED = auto()
    LINK = auto()
    """The link said that the flight is no longer ours."""
    ABORTED = auto()
    """The flight law gave up, and its status says why."""


class Loop:
    def __init__(
        self, clock: Clock, timing: Timing, link: Link, controller: CompiledLaw, runner: Runner, journal: Journal
    ) -> None:
        self._clock, self._timing, self._link = clock, timing, link
        self._controller, self._runner, self._journal = controller, runner, journal
        self._prepare, self._decide = controller.prepare.run, controller.decide.run
        self._stopping = False

    def stop(self) -> None:
        """End the flight before its next tick. Safe in a signal handler."""
        self._stopping = True

    def fly(self, ticks: int) -> Ending:
        clock, link, runner, journal = self._clock, self._link, self._runner, self._journal
        prepare, decide = self._prepare, self._decide
        exchange, status = self._controller.exchange, self._controller.memory.status
        period_ns, cutoff_ns = self._timing.period_ns, self._timing.cutoff_ns

        warm_up_ns = link.warm_up_ns + runner.warm_up_ns

        last_ns = start_ns = clock.now() + period_ns
        end_ns = start_ns + ticks * period_ns
        metronome = Metronome(clock, period_ns, start_ns)
        link.start(start_ns)
        journal.start(start_ns)
        while not self._stopping:
            clock.doze_until(metronome.next_ns - warm_up_ns)
            if 0 < warm_up_ns < metronome.next_ns - clock.now():
                link.warm_up(clock.now())
                runner.warm_up()
            woke_ns = metronome.wait()
            scheduled_ns = metronome.scheduled_ns
            is_ours = link.read(min(woke_ns, end_ns))
            if not is_ours or scheduled_ns >= end_ns:
                journal.finish(min(scheduled_ns, end_ns))
                return Ending.FINISHED if is_ours else Ending.LINK

            in_hand_ns = clock.now()
            exchange.dt_s, last_ns = (woke_ns - last_ns) / SECOND, woke_ns
            prepare()
            exchange.verdict = (
                Fault.NO_ACTOR if status.latched else runner.act(scheduled_ns + cutoff_ns, exchange.advance)
            )
            decide()
            ready_ns = clock.now()
            link.send(ready_ns)

            journal.record(scheduled_ns, woke_ns, ready_ns - in_hand_ns, clock.now())
            if status.abort:
                return Ending.ABORTED
        return Ending.STOPPED
