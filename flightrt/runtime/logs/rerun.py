"""The flight law run again over a log's ticks, for an actor that did not fly them."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from flightrt.compiler.routines import compile_routines
from flightrt.control.actions import to_command
from flightrt.control.estimator import Estimate
from flightrt.control.faults import Fault
from flightrt.control.law import Exchange, LawShape, Memory, Settings, decide, hover_command, look
from flightrt.control.setpoint import Setpoint
from flightrt.control.supervisor import Status
from flightrt.errors import InputError
from flightrt.policies.contract import Contract
from flightrt.runtime.log_reader import FlightLog
from flightrt.runtime.logs.tick_format import SOURCES, fill
from flightrt.tracing.records import Struct, allocate, leaves
from flightrt.tracing.routine import trace
from flightrt.tracing.scalar import Scalar
from flightrt.vehicle.airframe import Vehicle
from flightrt.vehicle.geometry import Vec3
from flightrt.vehicle.state import Command

Batch = tuple[np.ndarray, np.ndarray]
"""For a run of ticks: the observations, and whether recurrent state advances after each."""

_BATCH = 8192
_PLACES = {
    name: path.removeprefix("memory.").removeprefix("exchange.")
    for name, path in SOURCES.items()
    if path.startswith(("memory.estimate.", "memory.setpoint.", "memory.chosen.", "exchange.dt_s"))
}
FIELDS = (*_PLACES, "observation", "advance", "pid_rates_b")


@dataclass
class _Moment:
    """What the law had on one tick that owes nothing to the actor's contract."""

    estimate: Estimate
    acting: Command
    chosen: Command
    setpoint: Setpoint = field(default_factory=Setpoint)
    dt_s: Scalar = 0.0


@dataclass
class _Answer:
    action: list[Scalar]
    rates_b: Vec3 = field(default_factory=Vec3)
    yaw_rate: Scalar = 0.0


def is_alike(one: Contract, other: Contract) -> bool:
    """Whether actors with these contracts see the same observations, and mean the same by an action."""
    return all(getattr(one, key) == getattr(other, key) for key in ("observation", "action", "rate_hz", "hold"))


def observations(log: FlightLog, contract: Contract) -> Iterator[Batch]:
    """What an actor with `contract` would have been shown: the log's own observations, if they serve."""
    if not is_alike(contract, log.facts.contract):
        return remade_observations(log, contract)
    batches = (log.ticks[at : at + _BATCH] for at in range(0, len(log.ticks), _BATCH))
    return ((np.ascontiguousarray(ticks["observation"]), ticks["advance"]) for ticks in batches)


def remade_observations(log: FlightLog, contract: Contract) -> Iterator[Batch]:
    """From the logged state and set-point, with the commands that were really sent as the actor's history."""
    if log.facts.role == "watch" and any(term.quantity in ("command", "action") for term in contract.observation):
        raise InputError(
            f"This actor observes the commands sent, and {log.path} is of a watch, in which flightrt sent none",
            "Use a policy with the contract that flew it",
        )
    vehicle, trim_w = _vehicle(log), np.zeros(3, np.float32)
    contract.check_airframe(log.facts.airframe)
    shape = LawShape(contract, log.facts.airframe.rotor_count)
    records = {
        "settings": Settings(vehicle, Vec3(), log.facts.timing.period_s),
        "moment": _Moment(shape.memory().estimate, shape.command(), shape.command()),
        "memory": shape.memory(),
        "exchange": shape.exchange(),
    }
    run, (_, moment, _, exchange) = _bound(partial(_tick, contract), records)
    acting = np.frombuffer(allocate(hover_command(vehicle)), np.dtype(type(moment.acting)))
    for at in range(0, len(log.ticks), _BATCH):
        ticks = log.ticks[at : at + _BATCH]
        moments: np.ndarray = np.zeros(len(ticks), np.dtype(type(moment)))
        # A tick logs the trim and the command that the next one finds.
        trims_w = np.vstack([trim_w, ticks["setpoint_trim_w"]])
        for name, place in _PLACES.items():
            fill(moments, place, trims_w[:-1] if name == "setpoint_trim_w" else ticks[name])
        moments["acting"] = np.append(acting, moments["chosen"][:-1])
        acting, trim_w = moments["chosen"][-1:], trims_w[-1]
        exchanges = _for_each(moments, moment, run, exchange)
        yield np.ascontiguousarray(exchanges["observation"]), exchanges["advance"]


def commands(log: FlightLog, contract: Contract, actions: np.ndarray) -> np.ndarray:
    """What `actions` ask of the logged vehicle: a row for each tick, of the log's `COMMAND_PARTS` side by side."""

    def convert(vehicle: Vehicle, answer: _Answer, command: Command) -> None:
        wanted = to_command(contract.action, vehicle, answer.action, answer.rates_b, answer.yaw_rate)
        command.thrust_m_s2, command.rates_b, command.rotors = wanted.thrust_m_s2, wanted.rates_b, wanted.rotors

    blank = log.facts.shape.command()
    records = {"vehicle": _vehicle(log), "answer": _Answer([0.0] * contract.action_size), "command": blank}
    run, (_, answer, command) = _bound(convert, records)
    # An actor that gives no yaw rate is given the PID's.
    answers = np.column_stack([actions, log.ticks["rates_b"], log.ticks["pid_rates_b"][:, 2]])
    return _for_each(answers, answer, run, command).view(np.float32).reshape(-1, len(list(leaves(blank))))


def _tick(contract: Contract, settings: Settings, moment: _Moment, memory: Memory, exchange: Exchange) -> None:
    memory.estimate, memory.setpoint, exchange.dt_s = moment.estimate, replace(moment.setpoint), moment.dt_s
    look(contract, settings.vehicle, moment.acting, memory, exchange)
    # To this actor, the whole flight is one that a fallback flew.
    memory.standby, memory.status = moment.chosen, Status(cause=Fault.NO_ACTOR, healthy_s=-math.inf)
    decide(contract, settings, memory, exchange, replace(moment.chosen))


def _vehicle(log: FlightLog) -> Vehicle:
    vehicle = log.facts.airframe.vehicle()
    return replace(vehicle, rate_half_rise_s=log.facts.rate_half_rise_s or vehicle.rate_half_rise_s)


def _bound(function: Callable[..., None], records: dict[str, Any]) -> tuple[Callable[[], None], list[Struct]]:
    structs = [allocate(record) for record in records.values()]
    return compile_routines(trace("again", function, **records))[0].bind(*structs).run, structs


def _for_each(rows: np.ndarray, given: Struct, run: Callable[[], None], taken: Struct) -> np.ndarray:
    """Put each row in the struct `given`, `run`, and collect the struct `taken`."""
    source, inlet, outlet = rows.tobytes(), memoryview(given).cast("B"), memoryview(taken).cast("B")
    results, size = bytearray(), len(inlet)
    for at in range(0, len(source), size):
        inlet[:] = source[at : at + size]
        run()
        results += outlet
    return np.frombuffer(results, np.dtype(type(taken)))
