"""A flight with all that surrounds it: real-time treatment, signals, its log, and the processes that watch it."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from flightrt.control.compiled import CompiledLaw
from flightrt.control.law import make_settings
from flightrt.firmware_interface.transport import NotThere, open_transport
from flightrt.flight.config import FlightConfig
from flightrt.flight.flight import Flight, Outcome
from flightrt.flight.link import AuthorityAdapter, Link, LinkAdapter
from flightrt.flight.offboard_options import Announcer, LinkReport, OffboardOptions
from flightrt.flight.recording import LoggedAnnouncer, flight_metadata, note_ending
from flightrt.flight.setpoints.relay import relayed
from flightrt.flight.summary import FlightSummary, summarize
from flightrt.runtime.child import Child
from flightrt.runtime.clock import Clock, MonotonicClock, VirtualClock
from flightrt.runtime.link import Authority
from flightrt.runtime.logs.recorder import Recorder
from flightrt.runtime.loop import Ending
from flightrt.runtime.realtime import on_signals, realtime
from flightrt.runtime.ring import Ring
from flightrt.runtime.runner import NoActor
from flightrt.runtime.score import Score
from flightrt.runtime.tick_statistics import TickStatistics
from flightrt.tracing.records import allocate
from flightrt.vehicle.state import State

if TYPE_CHECKING:
    from flightrt.flight.autopilot import ConnectedAutopilot
    from flightrt.flight.offboard import OffboardFlight

type Signals = Literal["defer", "stop"] | None
_RETRY_S = 0.5


class Stop:
    """Call it from any thread or signal handler, and the flight that it was given to ends in good order."""

    def __init__(self) -> None:
        self.requested = False
        self._stop: Callable[[], None] | None = None

    def __call__(self) -> None:
        self.requested = True
        if stop := self._stop:
            stop()

    def attach(self, stop: Callable[[], None]) -> None:
        self._stop = stop
        if self.requested:
            stop()


def run_flight(
    config: FlightConfig,
    link: OffboardOptions | Link | None = None,
    *,
    lockstep: bool = False,
    log: Path | None = None,
    announcer: Announcer | None = None,
    view: Callable[[Ring], AbstractContextManager[None]] | None = None,
    signals: Signals = "defer",
    stop: Stop | None = None,
    prioritize: bool = True,
) -> FlightSummary:
    """In the simulator, on a user's link, or through an autopilot, where there is always a log."""
    clock, announcer, stop = VirtualClock() if lockstep else MonotonicClock(), announcer or Announcer(), stop or Stop()
    with ExitStack() as last:
        if config.setpoints and config.setpoints.has_port:
            config = replace(config, setpoints=last.enter_context(relayed(config.setpoints)))
        surroundings = _Surroundings(config, link, lockstep, clock, announcer, stop, prioritize)
        if signals:  # from when there is something to end in good order, until the log is closed
            surroundings.take_signals = cache(lambda: last.enter_context(on_signals(stop, signals == "defer")))
        ring = last.enter_context(closing(Ring(config.shape))) if view else None
        with view(ring) if ring and view else nullcontext():  # first: an open link would fill with old state meanwhile
            if isinstance(link, OffboardOptions):
                return _serve(surroundings, link, log, ring)
            return surroundings.fly(log, ring)[0]


def _serve(surroundings: _Surroundings, options: OffboardOptions, log: Path | None, ring: Ring | None) -> FlightSummary:
    """One flight, or one for each move of the pilot's switch. With `wait`, for as long as the link takes to come."""
    from flightrt.flight.autopilot import ConnectedAutopilot  # pymavlink is large, and no other link needs it

    config, clock, announcer, stop = surroundings.config, surroundings.clock, surroundings.announcer, surroundings.stop
    flights, told, has_excited = 0, "", False

    def last(summary: FlightSummary) -> FlightSummary:
        """A wait for one more excitation that is stopped takes nothing from one that was flown."""
        is_idle = summary.stopped and not (summary.ticks or summary.failure)
        return replace(summary, ok=True) if has_excited and is_idle else summary

    while True:
        try:
            with (
                closing(open_transport(str(options.address))) as transport,
                closing(ConnectedAutopilot(config, options, transport, clock)) as autopilot,
            ):
                while True:
                    summary, is_last = surroundings.fly(_log_path(log, flights), ring, autopilot)
                    if is_last:
                        return last(summary)
                    has_excited |= config.excite and summary.ok
                    flights += summary.log is not None
                    announcer.finish(summary)
        except NotThere as error:
            if not options.wait:
                raise
            surroundings.take_signals()
            if told != (told := error.cause):
                announcer.say(f"{error.cause}. Waiting for it")
            time.sleep(0.0 if stop.requested else _RETRY_S)
            if stop.requested:
                return last(surroundings.unflown(options))


def _log_path(given: Path | None, flights: int) -> Path:
    """A name of our own choosing is never one that is taken: a computer with no clock starts at the same time again."""
    if given and not flights:
        return given
    first = given or Path(time.strftime("flight-%Y%m%d-%H%M%S.mcap"))
    numbered = (first.with_stem(f"{first.stem}-{number}") for number in count(flights + 1 if given else 2))
    return next(path for path in chain([] if given else [first], numbered) if not path.exists())


@dataclass
class _Surroundings:
    config: FlightConfig
    link: OffboardOptions | Link | None
    lockstep: bool
    clock: Clock
    announcer: Announcer
    stop: Stop
    prioritize: bool
    take_signals: Callable[[], None] = lambda: None

    def fly(
        self, log: Path | None, ring: Ring | None, autopilot: ConnectedAutopilot | None = None
    ) -> tuple[FlightSummary, bool]:
        """Its summary, and whether no other flight can follow."""
        config, lockstep = self.config, self.lockstep
        with ExitStack() as stack:
            ring, recorder = self._start_readers(stack, log, ring)
            offboard = None
            if autopilot:
                assert recorder and ring
                offboard = self._offboard(autopilot, ring, recorder)
            flight, go = (offboard.flight, offboard.fly) if offboard else self._direct(ring)
            stack.enter_context(closing(flight))
            report = offboard.report if offboard else None
            self.stop.attach(offboard.stop if offboard else flight.stop)
            self.take_signals()
            if recorder and not lockstep:
                recorder.await_ready()
            features = stack.enter_context(realtime()) if self.prioritize and not lockstep else {}
            try:
                outcome = go()
            except BaseException as error:
                if recorder:
                    note_ending(recorder, config, replace(flight.outcome(Ending.LINK), failure=repr(error)), report)
                raise
            if recorder:
                note_ending(recorder, config, outcome, report)
            is_last = not offboard or offboard.is_last
        kept = recorder.log() if recorder else None
        return summarize(config, outcome, flight.runner.place, lockstep, features, report, kept), is_last

    def _start_readers(
        self, stack: ExitStack, log: Path | None, ring: Ring | None
    ) -> tuple[Ring | None, Recorder | None]:
        """The processes that record and watch the ticks, and the ring that they read them from."""
        config, watcher, recorder = self.config, self.announcer.watcher, None
        if not (watcher or log):
            return ring, None
        ring = ring or stack.enter_context(closing(Ring(config.shape)))
        if log:
            metadata = flight_metadata(config, self.lockstep, self.link)
            recorder = stack.enter_context(closing(Recorder(log, ring, self.clock, metadata)))
            ring.waits_for_recorder = self.lockstep
        if watcher:
            arguments = config.shape, ring.descriptor, config.duration_s
            stack.enter_context(closing(Child(watcher, *arguments, descriptors=[ring.descriptor])))
        return ring, recorder

    def _offboard(self, autopilot: ConnectedAutopilot, ring: Ring, recorder: Recorder) -> OffboardFlight:
        from flightrt.flight.offboard import OffboardFlight

        assert isinstance(self.link, OffboardOptions)
        vehicle = autopilot.session.vehicle
        vehicle.on_text, vehicle.on_sample = partial(recorder.note, "autopilot"), ring.add_sample
        announcer = LoggedAnnouncer(self.announcer, recorder)
        return OffboardFlight(self.config, self.link, autopilot, ring, announcer, lambda: recorder.error)

    def _direct(self, ring: Ring | None) -> tuple[Flight, Callable[[], Outcome]]:
        """A flight in the simulator or on a user's link, and the call that flies it."""
        if not isinstance(link := self.link, Link):
            flight = Flight(self.config, self.clock, ring)
            return flight, flight.fly
        adapter = LinkAdapter(link, self.config.shape)
        flight = Flight(self.config, self.clock, ring, adapter)
        adapter.show(flight.law.memory.status)
        return flight, partial(flight.fly, AuthorityAdapter(link, adapter) if isinstance(link, Authority) else None)

    def unflown(self, options: OffboardOptions) -> FlightSummary:
        """For a wait that was stopped before the link came."""
        config = self.config
        settings = make_settings(config.airframe, config.timing, config.gains, config.rules, None, None)
        law = CompiledLaw(config.contract, settings, allocate(State()), allocate(config.shape.command()))
        outcome = Outcome(Ending.STOPPED, None, Score(), TickStatistics(law, config.timing))
        return summarize(config, outcome, NoActor.place, False, link=LinkReport(options.role))
