"""A flight as a command runs it: real-time treatment, signals, the processes that watch it, and a summary."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from flightrt.control.timing import MILLISECOND, SECOND
from flightrt.firmware_interface.transport import open_transport
from flightrt.flight.flight import Flight, FlightConfig, Outcome, Tracking
from flightrt.flight.offboard_options import Announcer, LinkReport, OffboardOptions
from flightrt.flight.recording import LoggedAnnouncer, flight_metadata, note_ending
from flightrt.policies.contract import Contract
from flightrt.runtime.child import Child
from flightrt.runtime.clock import MonotonicClock, VirtualClock
from flightrt.runtime.histogram import Percentiles
from flightrt.runtime.logs.recorder import Log, Recorder
from flightrt.runtime.loop import Ending
from flightrt.runtime.realtime import on_signals, realtime
from flightrt.runtime.ring import Ring
from flightrt.runtime.tick_statistics import Switch

Watcher = Callable[[Contract, int, float], None]
"""Runs in its own process, with the contract, the descriptor of the ring, and the flight's planned seconds."""


@dataclass(frozen=True)
class FlightSummary:
    completed: bool
    stopped: bool
    """On request, by a signal."""
    failure: str | None
    flown_s: float
    rmse_m: float | None
    max_error_m: float | None
    max_tilt_deg: float | None
    route: Tracking | None
    ticks: int
    deadline_misses: int
    """Ticks whose command went out after its deadline, and `skipped_ticks`."""
    skipped_ticks: int
    fallback_ticks: int
    longest_gap_ms: float
    achieved_rate_hz: float
    tick_us: Percentiles
    wake_us: Percentiles
    backend: str
    precision: str | None
    actor_runs: str
    lockstep: bool
    realtime: dict[str, bool]
    takeovers: dict[str, int]
    latched: bool
    switches: list[Switch]
    link: LinkReport | None
    log: Log | None


def fly(
    config: FlightConfig,
    *,
    lockstep: bool = False,
    options: OffboardOptions | None = None,
    log: Path | None = None,
    watcher: Watcher | None = None,
    announcer: Announcer | None = None,
    label: str = "",
    view: Callable[[FlightConfig, Ring, bool], AbstractContextManager[None]] | None = None,
) -> FlightSummary:
    """In the simulator, or with `options` through an autopilot, where there is always a log.

    `label` is the policy's name, for the log. With `view`, the flight waits for the viewer's window to open.
    """
    clock = VirtualClock() if lockstep else MonotonicClock()
    with ExitStack() as stack:
        ring = stack.enter_context(closing(Ring(config.contract))) if watcher or log or options or view else None
        if ring and view:  # first, since a link that is open meanwhile would fill with old state
            stack.enter_context(view(config, ring, not options))
        if options:
            transport = stack.enter_context(closing(open_transport(str(options.address))))
            log = log or Path(time.strftime("flight-%Y%m%d-%H%M%S.mcap"))
        recorder = None
        if ring and log:
            facts = flight_metadata(config, label, lockstep, options)
            recorder = stack.enter_context(closing(Recorder(log, ring, clock, config.contract, facts)))
            ring.waits_for_recorder = lockstep
        if ring and watcher:
            arguments = config.contract, ring.descriptor, config.duration_s
            stack.enter_context(closing(Child(watcher, *arguments, descriptors=[ring.descriptor])))

        if options:
            from flightrt.flight.offboard import (
                OffboardFlight,  # pymavlink is large, and the simulator has no use for it
            )

            assert recorder
            offboard = OffboardFlight(
                config, options, transport, clock, ring, LoggedAnnouncer(announcer or Announcer(), recorder)
            )
            offboard.session.vehicle.on_text = partial(recorder.note, "autopilot")
            flight, stop, go, link = offboard.flight, offboard.stop, offboard.fly, offboard.report
        else:
            flight = Flight(config, clock, ring)
            stop, go, link = flight.loop.stop, flight.fly, None
        stack.enter_context(closing(flight))
        stack.enter_context(on_signals(stop))
        if recorder and not lockstep:
            recorder.await_ready()
        features = {} if lockstep else stack.enter_context(realtime())
        outcome = go()
        if recorder:
            note_ending(recorder, outcome, link)
    return summarize(
        config, outcome, flight.runner.place, lockstep, features, link, recorder.log() if recorder else None
    )


def summarize(
    config: FlightConfig,
    outcome: Outcome,
    place: str,
    lockstep: bool,
    features: dict[str, bool] | None = None,
    link: LinkReport | None = None,
    log: Log | None = None,
) -> FlightSummary:
    statistics, score = outcome.statistics, outcome.score
    return FlightSummary(
        completed=outcome.completed,
        stopped=outcome.ending is Ending.STOPPED,
        failure=outcome.failure,
        flown_s=statistics.flown_ns / SECOND,
        rmse_m=score.rmse_m,
        max_error_m=score.max_error_m,
        max_tilt_deg=score.max_tilt_deg,
        route=outcome.tracking,
        ticks=statistics.ticks,
        deadline_misses=statistics.deadline_misses,
        skipped_ticks=statistics.skipped_ticks,
        fallback_ticks=statistics.fallback_ticks,
        longest_gap_ms=statistics.longest_gap_ns / MILLISECOND,
        achieved_rate_hz=statistics.achieved_rate_hz,
        tick_us=statistics.tick_time.percentiles(),
        wake_us=statistics.wake_error.percentiles(),
        backend=config.actor.backend.name if config.actor else "pid",
        precision=config.actor.backend.precision if config.actor else None,
        actor_runs=place,
        lockstep=lockstep,
        realtime=features or {},
        takeovers={cause.name.lower(): count for cause, count in statistics.takeovers.items()},
        latched=any(switch.latched for switch in statistics.switches),
        switches=statistics.switches,
        link=link,
        log=log,
    )
