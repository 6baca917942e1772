"""The flight law run again over a log's ticks, for an actor that did not fly them."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from flightrt.compiler.calls import chain
from flightrt.compiler.routines import compile_routines
from flightrt.compiler.rows import copy_rows
from flightrt.control.adaptation import Choice, change_to, vehicle_table
from flightrt.control.faults import Fault
from flightrt.control.feed_forward import FeedForward
from flightrt.control.law import (
    Exchange,
    LawShape,
    Memory,
    Settings,
    anticipate,
    hover_command,
    keep_history,
    look,
    propose,
    screen,
)
from flightrt.control.setpoint import Setpoint
from flightrt.control.suitability import needs_rotors
from flightrt.control.supervisor import Status
from flightrt.control.timing import SECOND
from flightrt.errors import InputError
from flightrt.policies.contract import Contract
from flightrt.runtime.log_reader import FlightLog
from flightrt.runtime.logs.tick_format import SINCE_FORMAT_3, SOURCES, fill
from flightrt.tracing.records import Struct, allocate, choose, map_leaves, overwrite
from flightrt.tracing.routine import trace
from flightrt.tracing.scalar import Flag, Scalar
from flightrt.vehicle.geometry import Vec3
from flightrt.vehicle.model import Vehicle
from flightrt.vehicle.state import Command, State

Batch = tuple[np.ndarray, np.ndarray]
"""For a run of ticks: the observations, and whether recurrent state advances after each."""

_BATCH = 8192
_MEANING = ("observation", "action", "rate_hz", "hold", "paced_half_rise_s", "is_fed_forward")
_PLACES = {
    name: path.replace("memory.estimate.", "state.").removeprefix("memory.").removeprefix("exchange.")
    for name, path in SOURCES.items()
    if path.startswith(
        (
            *("memory.estimate.translation.", "memory.estimate.rotation.", "memory.setpoint.", "memory.chosen."),
            "exchange.dt_s",
        )
    )
}
_OWN_PLACES = {name: name for name in ("pid_rates_b", "excitation_lag_steps", "excitation_turning_steps")}
FIELDS = (*_PLACES, *_OWN_PLACES, "observation", "advance")


@dataclass
class _Moment:
    """What the law had on one tick that owes nothing to the actor's contract, and the action to be converted."""

    acting: Command
    chosen: Command
    action: list[Scalar]
    state: State = field(default_factory=State)
    setpoint: Setpoint = field(default_factory=Setpoint)
    last_cause: Scalar = Fault.NONE
    pid_rates_b: Vec3 = field(default_factory=Vec3)
    excitation_lag_steps: Scalar = 0.0
    excitation_turning_steps: Scalar = 0.0
    dt_s: Scalar = 0.0
    was_fed_forward: Flag = True
    """The law that wrote logs of format 2 added nothing to an action."""


def is_alike(one: Contract, other: Contract) -> bool:
    """Whether actors with these contracts see the same observations, and mean the same by an action."""
    return all(getattr(one, key) == getattr(other, key) for key in _MEANING)


def observations(log: FlightLog, contract: Contract) -> Iterator[Batch]:
    """What an actor with `contract` would have been shown: the log's own observations, if they serve."""
    if not is_alike(contract, log.facts.contract):
        return remade_observations(log, contract)
    batches = (log.ticks[at : at + _BATCH] for at in range(0, len(log.ticks), _BATCH))
    return ((np.ascontiguousarray(ticks["observation"]), ticks["advance"]) for ticks in batches)


def remade_observations(log: FlightLog, contract: Contract) -> Iterator[Batch]:
    """From the logged state and set-point, with the commands that were really sent as the actor's history."""
    if log.facts.role == "watch" and contract.observes("command", "action"):
        raise InputError(
            f"This actor observes the commands sent, and {log.path} is of a watch, in which flightrt sent none",
            "Use a policy with the contract that flew it",
        )
    if contract.observes("specific_force") and not np.isfinite(log.ticks["specific_force_b"]).any():
        raise InputError(
            f"This actor observes the accelerometer, and the link of {log.path} gave none", "Use another policy or log"
        )
    for exchanges in _again(log, contract, _observe, "exchange"):
        yield np.ascontiguousarray(exchanges["observation"]), exchanges["advance"]


def commands(log: FlightLog, contract: Contract, actions: np.ndarray) -> np.ndarray:
    """What `actions` ask of the logged vehicle: a row for each tick, of the log's `COMMAND_PARTS` side by side."""
    return (
        np.concatenate([*_again(log, contract, _convert, "command", actions)])
        .view(np.float32)
        .reshape(len(actions), -1)
    )


def _observe(
    contract: Contract, settings: Settings, moment: _Moment, memory: Memory, exchange: Exchange, _: Command
) -> None:
    look(contract, settings.vehicle, moment.acting, memory, exchange)
    # To this actor, the whole flight is one that a fallback flew.
    memory.standby = moment.chosen
    keep_history(contract, settings, memory, exchange, actor_flies=False)
    exchange.advance = memory.step_ended


def _convert(
    contract: Contract, settings: Settings, moment: _Moment, memory: Memory, _: Exchange, command: Command
) -> None:
    memory.standby.rates_b = moment.pid_rates_b
    memory.fed = choose(moment.was_fed_forward, memory.fed, FeedForward())
    overwrite(command, propose(contract, settings.vehicle, memory, moment.action))


def _again(
    log: FlightLog, contract: Contract, then: Callable[..., None], result: str, actions: np.ndarray | None = None
) -> Iterator[np.ndarray]:
    """Screen each logged sample as the flight did, call `then`, and give the record named `result`, in batches."""

    def sense(settings: Settings, moment: _Moment, memory: Memory, exchange: Exchange, choice: Choice) -> None:
        exchange.dt_s, memory.status = moment.dt_s, Status(cause=moment.last_cause)
        # Until the set-point is placed, the log's state may be no sample at all.
        state = choose(moment.setpoint.placed, moment.state, map_leaves(lambda _: math.nan, moment.state))
        screen(log.facts.contract, settings, state, moment.acting, memory, exchange)
        change_to(choice, memory.estimate, moment.excitation_lag_steps, moment.excitation_turning_steps)

    def tick(settings: Settings, moment: _Moment, memory: Memory, exchange: Exchange, command: Command) -> None:
        memory.setpoint = replace(moment.setpoint)
        anticipate(settings.vehicle, memory, exchange)
        then(contract, settings, moment, memory, exchange, command)

    contract.check_airframe(log.facts.airframe)
    vehicle, shape = _vehicle(log), LawShape(contract, log.facts.airframe.rotor_count)
    records: dict[str, Any] = {
        "settings": Settings(vehicle, Vec3(), log.facts.timing.period_s),
        "moment": _Moment(
            shape.command(), shape.command(), [0.0] * contract.action_size, setpoint=shape.memory().setpoint
        ),
        "memory": shape.memory(),
        "exchange": shape.exchange(),
    }
    structs = {name: allocate(record) for name, record in records.items()}
    sensing, ticking = compile_routines(
        trace("sense", sense, **records, choice=Choice()), trace("again", tick, **records, command=shape.command())
    )
    choice, command = allocate(Choice()), allocate(shape.command())
    stages = [sensing.bind(*structs.values(), choice), ticking.bind(*structs.values(), command)]
    if (table := _adapted_vehicles(log)) is not None:
        stages.insert(1, copy_rows(choice, table, structs["settings"].vehicle))
    run, moment, structs["command"] = chain(stages).run, structs["moment"], command
    acting = np.frombuffer(allocate(hover_command(vehicle)), np.dtype(type(moment.acting)))
    trim_w, cause = np.zeros(3, np.float32), Fault.NONE
    for at in range(0, len(log.ticks), _BATCH):
        ticks = log.ticks[at : at + _BATCH]
        moments: np.ndarray = np.zeros(len(ticks), np.dtype(type(moment)))
        # A tick logs the trim, the command and the cause that the next one finds.
        trims_w = np.vstack([trim_w, ticks["setpoint_trim_w"]])
        for name, place in (_PLACES | _OWN_PLACES).items():
            column = trims_w[:-1] if name == "setpoint_trim_w" else ticks[name]
            if name == "setpoint_curve_w" and contract.ahead_s != log.facts.contract.ahead_s:
                column = _curve_as_flown(log, ticks, contract.ahead_s)
            fill(moments, place, np.nan_to_num(column) if name in SINCE_FORMAT_3 else column)
        moments["was_fed_forward"] = np.isfinite(ticks["setpoint_heading_rate_rad_s"])
        moments["acting"] = np.append(acting, moments["chosen"][:-1])
        moments["last_cause"] = np.append(cause, ticks["cause"][:-1])
        moments["action"] = 0.0 if actions is None else actions[at : at + _BATCH]
        acting, trim_w, cause = moments["chosen"][-1:], trims_w[-1], ticks["cause"][-1]
        yield for_each(moments, moment, run, structs[result])


def _curve_as_flown(log: FlightLog, ticks: np.ndarray, ahead_s: tuple[float, ...]) -> np.ndarray:
    """`Setpoint.curve_w` at other times than the log holds, from where the set-point went on to be."""
    times_s, flown_ns = np.array(ahead_s), log.ticks["flown_ns"]
    last_ns = ticks["flown_ns"][-1] + max(ahead_s) * SECOND
    near = log.ticks[np.searchsorted(flown_ns, ticks["flown_ns"][0]) : np.searchsorted(flown_ns, last_ns) + 1]
    later_ns = ticks["flown_ns"][:, None] + times_s * SECOND
    later_w = np.stack([np.interp(later_ns, near["flown_ns"], axis) for axis in near["setpoint_w"].T], axis=-1)
    here_w, velocity_w, lead_w = (ticks[f"setpoint_{name}"][:, None] for name in ("w", "velocity_w", "lead_w"))
    curve_w = later_w - here_w - (velocity_w + lead_w * times_s[:, None] / 2) * times_s[:, None]
    return np.asarray(np.where(later_ns[..., None] <= flown_ns[-1], curve_w, 0.0), np.float32)


def _vehicle(log: FlightLog) -> Vehicle:
    vehicle = log.facts.airframe.vehicle()
    half_rise_s, delay_s = log.facts.rate_half_rise_s or vehicle.rate_half_rise_s, log.facts.delay_s or vehicle.delay_s
    return replace(vehicle, rate_half_rise_s=half_rise_s, delay_s=delay_s)


def _adapted_vehicles(log: FlightLog) -> np.ndarray | None:
    """Those that the law chose from, if it flew an excitation with what may have been its own rate loop."""
    facts = log.facts
    if not (facts.excite and (facts.realistic or facts.link.startswith("python:"))):
        return None
    return vehicle_table(facts.airframe, facts.realistic or needs_rotors(facts.contract, facts.airframe))


def for_each(rows: np.ndarray, given: Struct, run: Callable[[], None], taken: Struct) -> np.ndarray:
    """Put each row in the struct `given`, `run`, and collect the struct `taken`."""
    source, inlet, outlet = rows.tobytes(), memoryview(given).cast("B"), memoryview(taken).cast("B")
    results, size = bytearray(), len(inlet)
    for at in range(0, len(source), size):
        inlet[:] = source[at : at + size]
        run()
        results += outlet
    return np.frombuffer(results, np.dtype(type(taken)))
