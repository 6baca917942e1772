"""What a flight tells its log, beside the ticks."""

from __future__ import annotations

import hashlib
import json
from dataclasses import astuple
from typing import TYPE_CHECKING

from onnx import ModelProto

from flightrt.compiler.targets import host_target
from flightrt.evaluation.flight import Outcome, Plan
from flightrt.runtime.clock import SECOND
from flightrt.runtime.logs.events import Level
from flightrt.runtime.logs.recorder import Recorder
from flightrt.runtime.loop import Ending
from flightrt.sim_bridge.scenario import ModelMismatch
from flightrt.workflows.orders import LinkReport, Narrator, Orders

if TYPE_CHECKING:
    from flightrt.firmware_interface.mavlink.preflight import Check


def policy_hash(model: ModelProto) -> str:
    return hashlib.sha256(model.SerializeToString()).hexdigest()


def flight_metadata(plan: Plan, label: str, lockstep: bool, orders: Orders | None) -> dict[str, str]:
    """`runtime.log_facts.Facts` reads these back."""
    actor, scenario = plan.actor, plan.scenario
    facts = {
        "policy": label,
        "policy_sha256": policy_hash(actor.model) if actor else "",
        "backend": actor.backend.name if actor else "pid",
        "precision": actor.backend.precision if actor else "",
        "processor": host_target().cpu,
        "contract": plan.contract.model_dump_json(exclude_none=True),
        "airframe": plan.airframe.model_dump_json(exclude_none=True),
        "rate_hz": float(plan.timing.rate_hz),
        "deadline_ns": plan.timing.deadline_ns,
        "duration_s": plan.duration_s,
        "lockstep": lockstep,
        "fallback": plan.rules.fallback,
        "envelope": astuple(plan.rules.actor),
        "injections": " ".join(f"{fault.kind}@{fault.at_ns / SECOND:g}" for fault in plan.injections),
        "link": str(orders.address) if orders else "sim",
        "role": orders.role if orders else "",
    }
    if plan.trip and plan.trip.goto:
        facts["goto"] = tuple(plan.trip.goto)
    if plan.trip and (figure := plan.trip.figure):
        facts["figure"] = figure.size_m, figure.period_s
    if not orders:
        facts |= {"wind": scenario.wind.value, "seed": scenario.seed, "degraded": scenario.mismatch != ModelMismatch()}
    return {key: str(value) if isinstance(value, str) else json.dumps(value) for key, value in facts.items()}


def note_ending(recorder: Recorder, outcome: Outcome, link: LinkReport | None) -> None:
    """A landing may have come since, so the flight's end and its hand-over are dated from the last tick."""
    words = "Flight stopped on request" if outcome.ending is Ending.STOPPED else "Flight completed"
    words, level = (f"Flight failed: {outcome.failure}", Level.ERROR) if outcome.failure else (words, Level.INFO)
    recorder.note("end", words, level, outcome.statistics.flown_ns)
    if not link:
        return
    if link.estimator_jumps:
        words = f"The autopilot's estimator jumped {link.estimator_jumps} times in the flight"
        recorder.note("mission", words, Level.WARNING, outcome.statistics.flown_ns)
    if link.hand_over:
        recorder.keeps_empty = True  # we commanded the vehicle, even if no tick ran
        level = Level.INFO if link.hand_over.acknowledged else Level.ERROR
        recorder.note("handover", link.hand_over.words, level, outcome.statistics.flown_ns)
    if link.landed:
        recorder.note("mission", "It landed and disarmed")
    elif link.landed is False:
        recorder.note("mission", "It has not been seen to land", Level.ERROR)


class NotingNarrator(Narrator):
    def __init__(self, narrator: Narrator, recorder: Recorder) -> None:
        self._narrator, self._recorder = narrator, recorder

    def say(self, words: str) -> None:
        self._recorder.note("mission", words)
        self._narrator.say(words)

    def show(self, checks: list[Check]) -> None:
        for check in checks:
            self._recorder.note(
                "preflight", f"{check.name}: {check.found}", Level.INFO if check.passed else Level.ERROR
            )
        self._narrator.show(checks)
