"""Nudging an actor around hover, through its contract, to see whether it pushes back.

A wrong sign, frame or motor order in a contract gives no error of its own. It shows here, before a flight.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from flightrt.control.compiled import CompiledLaw
from flightrt.control.law import Settings
from flightrt.control.supervisor import Rules
from flightrt.evaluation.episodes import Results, evaluate, solo_config
from flightrt.runtime.actor import Actor
from flightrt.sim_bridge.scenario import Scenario
from flightrt.tracing.records import allocate, store
from flightrt.vehicle.geometry import Quat, Vec3
from flightrt.vehicle.state import Command, Rotation, State, Translation

_THRUST, _ROLL, _PITCH, _YAW = range(4)  # the rows of the allocation matrix
# Some actors dither from step to step, or are rough at one scale, so the response is averaged over both.
_STEPS = 30
_SIZES = (1, 2, 4)
HOVER_SPAWN_M = 0.1
_HOVER_SEEDS = range(3)
_NEGLIGIBLE = 0.02
"""Of the response to the strongest nudge: below this, a direction means nothing."""


class Push(StrEnum):
    BACK = "pushes back"
    WRONG = "pushes the wrong way"
    NONE = "hardly responds"


@dataclass(frozen=True)
class Nudge:
    name: str
    state: Callable[[float], State]
    """For a signed size."""
    effect: int
    wanted: int
    """The sign of `effect` that answers a positive nudge."""


@dataclass(frozen=True)
class Probe:
    axes: dict[str, Push]
    wrong_motors: list[str]
    better_outputs: list[str] | None
    """An order of `outputs` under which every motor would push back, if the contract's is not one."""

    hover: Results
    """Flights in still air from within `HOVER_SPAWN_M`, by the actor alone."""

    @property
    def wrong_axes(self) -> list[str]:
        return [name for name, push in self.axes.items() if push is Push.WRONG]

    @property
    def passed(self) -> bool:
        """Flying settles it: an actor may hold position with a response that is not monotonic."""
        return self.hover.success == 1


def _nudges(has_yaw: bool) -> list[Nudge]:
    nudges = []
    # Positive pitch drives the vehicle forward, and positive roll drives it to the right.
    for axis, (name, effect, wanted) in zip(
        np.eye(3), [("x", _PITCH, -1), ("y", _ROLL, 1), ("z", _THRUST, -1)], strict=True
    ):
        nudges += [
            Nudge(f"{name} position", _moved(position_w=0.1 * axis), effect, wanted),
            Nudge(f"{name} velocity", _moved(velocity_w=0.2 * axis), effect, wanted),
        ]
    for effect, name in enumerate(("roll", "pitch", "yaw") if has_yaw else ("roll", "pitch"), _ROLL):
        axis = np.eye(3)[effect - _ROLL]
        nudges += [
            Nudge(name, _turned(0.1, axis, 0.0), effect, -1),
            Nudge(f"{name} rate", _turned(0.0, axis, 0.5), effect, -1),
        ]
    return nudges


def _moved(**offsets: np.ndarray) -> Callable[[float], State]:
    return lambda size: State(Translation(**{key: Vec3(*(size * value)) for key, value in offsets.items()}))  # type: ignore[arg-type]


def _turned(angle: float, axis: np.ndarray, rate: float) -> Callable[[float], State]:
    def state(size: float) -> State:
        attitude = Quat(math.cos(size * angle / 2), *(axis * math.sin(size * angle / 2)))
        return State(rotation=Rotation(attitude, Vec3(*(axis * size * rate))))

    return state


def probe(actor: Actor) -> Probe:
    action, allocation = actor.contract.action, actor.contract.airframe.allocation
    effects = allocation.matrix / abs(allocation.matrix).max(axis=1, keepdims=True)
    nudges = _nudges(action.per_rotor or "yaw" in action.outputs)
    respond = _responder(actor)
    changes = np.array(
        [sum(respond(nudge.state(size)) - respond(nudge.state(-size)) for size in _SIZES) for nudge in nudges]
    )
    # Each rotor's change in thrust, signed so that more is better.
    helpful = np.array([nudge.wanted * effects[nudge.effect] for nudge in nudges])
    floor = max(_NEGLIGIBLE * np.abs(changes).mean(axis=1).max(), 1e-6)
    axes = {
        nudge.name: Push.BACK if push > floor else Push.WRONG if push < -floor else Push.NONE
        for nudge, push in zip(nudges, (helpful * changes).mean(axis=1), strict=True)
    }
    hover = evaluate(replace(solo_config(actor), scenario=Scenario(spawn_m=HOVER_SPAWN_M)), _HOVER_SEEDS)
    if not action.per_rotor:
        return Probe(axes, [], None, hover)

    names = [name for _, name in sorted(zip(action.rotor_indices, action.outputs, strict=True))]

    def wrong_motors(order: list[int]) -> list[str]:
        """Those that oppose the roll or the pitch that is wanted, over all the nudges that want it."""
        pushes = helpful * changes[:, order]
        by_axis = [pushes[[nudge.effect == effect for nudge in nudges]].sum(axis=0) for effect in (_ROLL, _PITCH)]
        return [name for name, worst in zip(names, np.min(by_axis, axis=0), strict=True) if worst < -floor]

    if not (wrong := wrong_motors(list(range(len(names))))):
        return Probe(axes, [], None, hover)
    from scipy.optimize import linear_sum_assignment  # slow to import, and seldom needed

    best = linear_sum_assignment(helpful.T @ changes, maximize=True)[1].tolist()
    better: list[str] = [names[best.index(index)] for index in action.rotor_indices]
    return Probe(axes, wrong, None if wrong_motors(best) else better, hover)


def _responder(actor: Actor) -> Callable[[State], np.ndarray]:
    """The mean rotor commands while a state is held. No time passes, so the observer adds nothing of its own."""
    rotors = actor.contract.airframe.rotor_count
    state, command = allocate(State()), allocate(Command.blank(rotors))
    settings = Settings(
        actor.contract.airframe.vehicle(), Vec3(), 1 / actor.contract.rate_hz, rules=Rules(fallback=False)
    )
    law = CompiledLaw(actor.contract, settings, state, command)
    evaluate = actor.backend.bind(law.observation, law.action)

    def respond(start: State) -> np.ndarray:
        law.reset(settings)
        actor.backend.reset()
        law.memory.setpoint.placed = True
        store(state, start)
        total = np.zeros(rotors)
        for _ in range(_STEPS):
            law.prepare.run()
            evaluate()
            law.decide.run()
            actor.backend.advance()
            total += command.rotors
        return total / _STEPS

    return respond
