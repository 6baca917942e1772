"""A flight with all that surrounds it: real-time treatment, signals, its log, and the processes that watch it."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal, TypeAlias

from flightrt.firmware_interface.transport import open_transport
from flightrt.flight.config import FlightConfig
from flightrt.flight.flight import Flight
from flightrt.flight.link import AuthorityAdapter, Link, LinkAdapter
from flightrt.flight.offboard_options import Announcer, OffboardOptions
from flightrt.flight.recording import LoggedAnnouncer, flight_metadata, note_ending
from flightrt.flight.summary import FlightSummary, summarize
from flightrt.runtime.child import Child
from flightrt.runtime.clock import MonotonicClock, VirtualClock
from flightrt.runtime.link import Authority
from flightrt.runtime.logs.recorder import Recorder
from flightrt.runtime.loop import Ending
from flightrt.runtime.realtime import on_signals, realtime
from flightrt.runtime.ring import Ring

Signals: TypeAlias = Literal["defer", "stop"] | None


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
    options, watcher = link if isinstance(link, OffboardOptions) else None, announcer.watcher
    with ExitStack() as stack:
        last = stack.enter_context(ExitStack())
        ring = stack.enter_context(closing(Ring(config.shape))) if watcher or log or options or view else None
        if ring and view:  # first, since a link that is open meanwhile would fill with old state
            stack.enter_context(view(ring))
        if options:
            transport = stack.enter_context(closing(open_transport(str(options.address))))
            log = log or Path(time.strftime("flight-%Y%m%d-%H%M%S.mcap"))
        recorder = None
        if ring and log:
            metadata = flight_metadata(config, lockstep, link)
            recorder = stack.enter_context(closing(Recorder(log, ring, clock, metadata)))
            ring.waits_for_recorder = lockstep
        if ring and watcher:
            arguments = config.shape, ring.descriptor, config.duration_s
            stack.enter_context(closing(Child(watcher, *arguments, descriptors=[ring.descriptor])))

        report = None
        if options:
            from flightrt.flight.offboard import OffboardFlight  # pymavlink is large, and no other link needs it

            assert recorder
            offboard = OffboardFlight(config, options, transport, clock, ring, LoggedAnnouncer(announcer, recorder))
            offboard.session.vehicle.on_text = partial(recorder.note, "autopilot")
            flight, go, report = offboard.flight, offboard.fly, offboard.report
        elif isinstance(link, Link):
            adapter = LinkAdapter(link, config.shape)
            flight = Flight(config, clock, ring, adapter)
            adapter.show(flight.law.memory.status)
            go = partial(flight.fly, AuthorityAdapter(link, adapter) if isinstance(link, Authority) else None)
        else:
            flight = Flight(config, clock, ring)
            go = flight.fly
        stack.enter_context(closing(flight))
        stop.attach(offboard.stop if options else flight.loop.stop)
        if signals:  # until the log is closed
            last.enter_context(on_signals(stop, pass_on=signals == "defer"))
        if recorder and not lockstep:
            recorder.await_ready()
        features = stack.enter_context(realtime()) if prioritize and not lockstep else {}
        try:
            outcome = go()
        except BaseException as error:
            if recorder:
                note_ending(recorder, config, replace(flight.outcome(Ending.LINK), failure=repr(error)), report)
            raise
        if recorder:
            note_ending(recorder, config, outcome, report)
    kept = recorder.log() if recorder else None
    return summarize(config, outcome, flight.runner.place, lockstep, features, report, kept)
