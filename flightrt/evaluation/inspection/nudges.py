"""Nudging an actor around hover, through its contract, to see which way it pushes."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from flightrt.control.compiled import CompiledLaw
from flightrt.control.law import Settings
from flightrt.control.supervisor import Rules
from flightrt.evaluation.inspection.suspects import MOST_PERMUTED
from flightrt.policies.action import Action
from flightrt.runtime.actor import Actor
from flightrt.tracing.records import allocate, store
from flightrt.vehicle.airframe import Airframe
from flightrt.vehicle.geometry import Quat, Vec3
from flightrt.vehicle.state import Command, Rotation, State, Translation

_THRUST, _ROLL, _PITCH, _YAW = range(4)  # the rows of the allocation matrix
# Some actors dither from step to step, or are rough at one scale, so the response is averaged over both.
_STEPS = 30
_SIZES = (1, 2, 4)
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
class Responses:
    axes: dict[str, Push]
    likely_outputs: list[str]
    """Of an action that names rotors: the order of them that best fits what each one does."""


def _nudges() -> list[Nudge]:
    nudges = []
    # Positive pitch drives the vehicle forward, and positive roll drives it to the right.
    for axis, (name, effect, wanted) in zip(
        np.eye(3), [("x", _PITCH, -1), ("y", _ROLL, 1), ("z", _THRUST, -1)], strict=True
    ):
        nudges += [
            Nudge(f"{name} position", _moved(position_w=0.1 * axis), effect, wanted),
            Nudge(f"{name} velocity", _moved(velocity_w=0.2 * axis), effect, wanted),
        ]
    for effect, name in enumerate(("roll", "pitch", "yaw"), _ROLL):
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


def nudge_actor(actor: Actor, airframe: Airframe) -> Responses:
    action, allocation = actor.contract.action, airframe.allocation
    effects = allocation.matrix / abs(allocation.matrix).max(axis=1, keepdims=True)
    nudges = [nudge for nudge in _nudges() if _answers(action, nudge.effect)]
    respond = _responder(actor, airframe)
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
    if not action.names_rotors or airframe.rotor_count <= MOST_PERMUTED:
        return Responses(axes, [])
    from scipy.optimize import linear_sum_assignment  # slow to import, and seldom needed

    names = [name for _, name in sorted(zip(action.rotor_indices, action.used, strict=True))]
    best = linear_sum_assignment(helpful.T @ changes, maximize=True)[1].tolist()
    return Responses(axes, [names[best.index(index)] for index in action.rotor_indices])


def _answers(action: Action, effect: int) -> bool:
    """Whether the actor has an output for it. The law holds whatever it has none for."""
    outputs = {_THRUST: {"thrust", "z"}, _ROLL: {"roll", "y"}, _PITCH: {"pitch", "x"}, _YAW: {"yaw"}}[effect]
    return action.names_rotors or not outputs.isdisjoint(action.outputs)


def _responder(actor: Actor, airframe: Airframe) -> Callable[[State], np.ndarray]:
    """The mean rotor commands while a state is held. No time passes, so the observer adds nothing of its own."""
    rotors = airframe.rotor_count
    state, command = allocate(State()), allocate(Command.blank(rotors))
    settings = Settings(airframe.vehicle(), Vec3(), 1 / actor.contract.rate_hz, rules=Rules(fallback=False))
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
