"""What a flight tells its log, beside the ticks."""

import hashlib
import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, astuple
from itertools import batched
from typing import TYPE_CHECKING, Any

from onnx import ModelProto

from flightrt.compiler.targets import host_target
from flightrt.control.timing import SECOND
from flightrt.flight.changes import changes
from flightrt.flight.config import FlightConfig
from flightrt.flight.flight import Outcome
from flightrt.flight.link import Link
from flightrt.flight.offboard_options import Announcer, LinkReport, OffboardOptions
from flightrt.flight.summary import assess_flight
from flightrt.runtime.assessment import STOPPED
from flightrt.runtime.logs.events import PARAMETERS, Level
from flightrt.runtime.logs.metadata import LogMetadata
from flightrt.runtime.logs.recorder import Recorder
from flightrt.runtime.logs.tick_format import FORMAT
from flightrt.runtime.loop import Ending
from flightrt.version import __version__

if TYPE_CHECKING:
    from flightrt.firmware_interface.mavlink.preflight import Check

_PARAMETERS_IN_A_NOTE = 12


def policy_hash(model: ModelProto) -> str:
    return hashlib.sha256(model.SerializeToString()).hexdigest()


def flight_metadata(config: FlightConfig, lockstep: bool, link: OffboardOptions | Link | None) -> LogMetadata:
    actor, route, options = config.actor, config.route, link if isinstance(link, OffboardOptions) else None
    simulated: dict[str, Any] = {}
    is_endless = math.isinf(config.duration_s)
    if link is None:
        scenario = config.simulated
        simulated = {"wind": scenario.wind.value, "seed": scenario.seed, "degraded": scenario.is_degraded}
        simulated |= {"realistic": scenario.realistic}
    return LogMetadata(
        format=FORMAT,
        version=__version__,
        processor=host_target().cpu,
        policy=config.label,
        policy_sha256=policy_hash(actor.model) if actor else "",
        backend=actor.backend.name if actor else "pid",
        precision=actor.backend.precision if actor else "",
        contract=config.contract,
        airframe=config.airframe,
        link=str(options.address) if options else "sim" if link is None else f"python:{type(link).__name__}",
        role=options.role if options else "",
        rate_hz=config.timing.rate_hz,
        deadline_ns=config.timing.deadline_ns,
        duration_s=config.ticks * config.timing.period_s if is_endless else config.duration_s,
        part=1 if is_endless else None,
        lockstep=lockstep,
        injections=" ".join(f"{fault.kind}@{fault.at_ns / SECOND:g}" for fault in config.injections),
        goto=route.end_w if route else None,
        trajectory=route.path.name if route and route.path else None,
        figure=(route.figure.size_m, route.figure.period_s) if route and route.figure else None,
        excite=config.excite,
        fallback=bool(config.rules.fallback),
        envelope=astuple(config.rules.on(config.airframe).actor),
        hand_back_envelope=astuple(config.rules.hand_back),
        outer_envelope=astuple(config.rules.outer),
        gains=asdict(config.gains),
        **simulated,
    )


def note_ending(recorder: Recorder, config: FlightConfig, outcome: Outcome, link: LinkReport | None) -> None:
    """A landing may have come since, so the flight's end and its hand-over are dated from the last tick."""
    assessment = assess_flight(config, outcome, link)
    words = STOPPED if outcome.ending is Ending.STOPPED else "Flight completed"
    level = Level.WARNING if assessment.falls_short else Level.INFO
    if outcome.failure:
        words, level = f"Flight failed: {' '.join(outcome.failure.splitlines())}", Level.ERROR
    recorder.note("end", f"{words}\n{assessment.sentences}".rstrip(), level, outcome.statistics.flown_ns)
    if outcome.setpoints:
        recorder.note("mission", f"Set-points: {outcome.setpoints}", flown_ns=outcome.statistics.flown_ns)
    if outcome.excitation:
        recorder.note("mission", f"Excitation: {outcome.excitation}", flown_ns=outcome.statistics.flown_ns)
    for change in changes(config.airframe, outcome.observed):
        recorder.note("mission", change, Level.WARNING, outcome.statistics.flown_ns)
    if not link:
        return
    if link.estimator_jumps:
        words = f"The autopilot's estimator jumped {link.estimator_jumps} times in the flight"
        recorder.note("mission", words, Level.WARNING, outcome.statistics.flown_ns)
    if link.response:
        recorder.note(
            "mission", f"The rate loop's half-rise times: {link.response}", flown_ns=outcome.statistics.flown_ns
        )
    if link.bridged_stalls:
        words = f"The standby process flew through {link.bridged_stalls} stalls of the control process"
        recorder.note("mission", words, Level.WARNING, outcome.statistics.flown_ns)
    if link.hand_over:
        recorder.keeps_empty = True  # we commanded the vehicle, even if no tick ran
        level = Level.INFO if link.hand_over.acknowledged else Level.ERROR
        recorder.note("handover", link.hand_over.words, level, outcome.statistics.flown_ns)
    if link.landed:
        recorder.note("mission", "It landed and disarmed")
    elif link.landed is False:
        recorder.note("mission", "It has not been seen to land", Level.ERROR)


class LoggedAnnouncer(Announcer):
    """Whatever goes wrong in telling the user, such as a closed pipe, the flight goes on as it would have."""

    def __init__(self, announcer: Announcer, recorder: Recorder) -> None:
        self._announcer, self._recorder = announcer, recorder

    def say(self, words: str) -> None:
        self._recorder.note("mission", words)
        with suppress(Exception, SystemExit):
            self._announcer.say(words)

    def keep(self, autopilot: str, parameters: Mapping[str, float]) -> None:
        for some in batched(parameters.items(), _PARAMETERS_IN_A_NOTE, strict=False):
            self._recorder.note(PARAMETERS, " ".join([autopilot, *(f"{name}={value:.7g}" for name, value in some)]))

    def show(self, checks: list[Check]) -> None:
        for check in checks:
            self._recorder.note(
                "preflight", f"{check.name}: {check.found}", Level.INFO if check.passed else Level.ERROR
            )
        with suppress(Exception, SystemExit):
            self._announcer.show(checks)
