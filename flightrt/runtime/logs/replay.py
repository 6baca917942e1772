"""A log's ticks run through an actor, and held against what the log's own pilot asked for.

It is open loop: every state is the one that was flown, whatever this actor would have made of the last.
"""

from dataclasses import dataclass

import numpy as np

from flightrt.control.faults import Fault
from flightrt.runtime.actor import Actor
from flightrt.runtime.backends.backend import Backend
from flightrt.runtime.log_reader import FlightLog
from flightrt.runtime.logs import rerun
from flightrt.runtime.logs.rerun import Batch, commands, is_alike, observations
from flightrt.runtime.logs.tick_format import command_fields

FIELDS = (*rerun.FIELDS, "action", "verdict", *command_fields("actor"), *command_fields("pid"))
SETTLING_S = 1.0
"""How long after a gap in the log the filters and history of remade observations are not trusted."""

_COLUMNS = (
    ("thrust", "m/s²"),
    *((f"{axis} rate", "rad/s") for axis in ("roll", "pitch", "yaw")),
)
_PLACES = 5


@dataclass(frozen=True)
class Signal:
    """One action or command on each tick. `logged` is NaN on ticks that cannot be compared."""

    name: str
    unit: str
    logged: np.ndarray
    replayed: np.ndarray


@dataclass(frozen=True)
class Difference:
    name: str
    unit: str
    rms: float
    max: float
    at_s: float


@dataclass(frozen=True)
class Comparison:
    against: str
    """actor, or pid if the PID flew alone."""
    observations: str
    """logged, or remade."""
    ticks: int
    compared: int
    left_out: dict[str, int]
    differing: int
    """In any bit of the action, or of the command where the contracts are not alike."""
    first_difference_s: float | None
    not_finite: int
    """Ticks on which the replayed action is not."""
    logged_not_finite: int
    both_not_finite: int
    actions: list[Difference]
    commands: list[Difference]
    places: list[Difference]
    """The whole seconds in which the commands differ most, each with the command that does."""

    @property
    def exact(self) -> bool:
        return self.compared > 0 and not self.differing


@np.errstate(all="ignore")
def replay(log: FlightLog, actor: Actor, start_s: float) -> tuple[Comparison, list[Signal]]:
    """Gives the commands too. The actor runs from the first tick, and is compared from `start_s`."""
    ticks, time_s, flown = log.ticks, log.time_s, log.facts.contract
    alike, has_actor = is_alike(actor.contract, flown), bool(log.facts.policy_sha256)
    actor.backend.reset()
    actions = np.concatenate([_act(actor.backend, batch) for batch in observations(log, actor.contract)])
    replayed = commands(log, actor.contract, actions)
    logged = np.column_stack([ticks[name] for name in command_fields("actor" if has_actor else "pid")])

    wanted = time_s >= start_s
    silent = (ticks["verdict"] != Fault.NONE) & has_actor
    broken = ~np.isfinite(ticks["action"]).all(axis=1) & ~silent
    failing = ~np.isfinite(actions).all(axis=1)
    usable, left_out = wanted.copy(), {}
    for reason, applies in {
        "the logged actor gave no action in time, or was not asked": silent,
        **_after_gaps(log, actor.backend.recurrent, alike),
        "the logged action was not finite": broken,
    }.items():
        if count := int((usable & applies).sum()):
            left_out[reason] = count
        usable &= ~applies

    def signal(name: str, unit: str, before: np.ndarray, after: np.ndarray) -> Signal:
        return Signal(name, unit, np.where(usable, before, np.nan)[wanted], np.where(failing, np.nan, after)[wanted])

    per_rotor = actor.contract.action.per_rotor or flown.action.per_rotor
    headings = (*_COLUMNS, *((label, "of full thrust") for label in log.facts.airframe.allocation.labels))
    columns = (0, *range(4, len(headings))) if per_rotor else (0, 1, 2, 3)
    asked = [signal(*headings[n], logged[:, n], replayed[:, n]) for n in columns]
    outputs = [
        signal(name, "", ticks["action"][:, n], actions[:, n]) for n, name in enumerate(flown.action.outputs * alike)
    ]
    unequal = ticks["action"].view(np.uint32) != actions.view(np.uint32) if alike else (logged != replayed)[:, columns]
    differing = time_s[usable & unequal.any(axis=1)]
    return Comparison(
        against="actor" if has_actor else "pid",
        observations="logged" if alike else "remade",
        ticks=int(wanted.sum()),
        compared=int(usable.sum()),
        left_out=left_out,
        differing=len(differing),
        first_difference_s=float(differing[0]) if len(differing) else None,
        not_finite=int((wanted & failing).sum()),
        logged_not_finite=int((wanted & broken).sum()),
        both_not_finite=int((wanted & broken & failing).sum()),
        actions=_differences(outputs, time_s[wanted]),
        commands=_differences(asked, time_s[wanted]),
        places=_places(asked, time_s[wanted]),
    ), asked


def _act(backend: Backend, batch: Batch) -> np.ndarray:
    """As the loop does: an evaluation on every tick, and the recurrent state adopted only where the law says."""
    observation, action = np.zeros(backend.observation_size, np.float32), np.zeros(backend.action_size, np.float32)
    evaluate, inlet, outlet = backend.bind(observation, action), observation.data.cast("B"), action.data.cast("B")
    source, size, actions = batch[0].tobytes(), observation.nbytes, bytearray()
    for at, advances in zip(range(0, len(source), size), (batch[1] & backend.recurrent).tolist(), strict=True):
        inlet[:] = source[at : at + size]
        evaluate()
        actions += outlet
        if advances:
            backend.advance()
    return np.frombuffer(actions, np.float32).reshape(-1, action.size)


def _after_gaps(log: FlightLog, recurrent: bool, alike: bool) -> dict[str, np.ndarray]:
    time_s = log.time_s
    resumed_s = np.maximum.accumulate(np.where(np.diff(log.ticks["index"], prepend=-1) > 1, time_s, -np.inf))
    if recurrent:
        return {"the recurrent state is unknown after a gap in the log": resumed_s >= 0}
    return {} if alike else {"filters and history were settling after a gap": time_s < resumed_s + SETTLING_S}


def _gap(signal: Signal) -> np.ndarray:
    gap: np.ndarray = abs(np.subtract(signal.replayed, signal.logged, dtype=np.float64))
    gap[~np.isfinite(gap)] = np.nan
    return gap


def _difference(signal: Signal, gap: np.ndarray, time_s: np.ndarray) -> Difference:
    worst = np.nanargmax(gap)
    rms = float(np.sqrt(np.nanmean(gap**2)))
    return Difference(signal.name, signal.unit, rms, float(gap[worst]), float(time_s[worst]))


def _differences(signals: list[Signal], time_s: np.ndarray) -> list[Difference]:
    return [_difference(signal, gap, time_s) for signal in signals if not np.isnan(gap := _gap(signal)).all()]


def _places(signals: list[Signal], time_s: np.ndarray) -> list[Difference]:
    """Commands are in different units, so each counts by its share of the largest that was asked for."""
    starts = np.flatnonzero(np.diff(np.floor(time_s), prepend=-1))
    ends, gaps = np.append(starts[1:], len(time_s)), [_gap(signal) for signal in signals]
    scales: dict[str, float] = {}
    for signal in signals:
        scales[signal.unit] = np.fmax.reduce(np.abs(signal.logged), initial=scales.get(signal.unit, 1e-9))
    shares = np.nan_to_num(
        [np.fmax.reduceat(gap, starts) / scales[s.unit] for s, gap in zip(signals, gaps, strict=True)]
    )
    places = []
    for second in np.argsort(-shares.max(axis=0), kind="stable")[:_PLACES]:
        which, part = shares[:, second].argmax(), slice(starts[second], ends[second])
        if shares[which, second] > 0:
            places.append(_difference(signals[which], gaps[which][part], time_s[part]))
    return places
