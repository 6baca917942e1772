"""Good actors that go wrong, in native code, so that thousands of flights take seconds."""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from flightrt.compiler.calls import chain
from flightrt.compiler.routines import compile_routines
from flightrt.evaluation.chained import ChainedFlight
from flightrt.flight.config import FlightConfig
from flightrt.runtime.actor import Actor
from flightrt.tracing.functions import sin
from flightrt.tracing.records import allocate, store
from flightrt.tracing.routine import trace
from flightrt.tracing.scalar import where

FAMILIES = ("corner", "stuck", "flipped", "bang-bang", "drifting", "spinning")
_NONE, _SAME = [0.0] * 4, np.eye(4).tolist()
_ROLL, _PITCH, _YAW = np.array([[-1, -1, 1, 1], [-1, 1, 1, -1], [-1, 1, -1, 1]])


@dataclass
class Fault:
    """From `start_s`, the action is `mixing` of the good one, plus an offset, a ramp and a square wave."""

    mixing: list
    offset: list
    ramp_per_s: list
    square: list
    square_rad_s: float = 0.0
    start_s: float = 0.0
    time_s: float = 0.0


def draw_fault(family, index, per_rotor, random):
    """Corners and flips are taken in turn, so that 16 of each cover them all."""
    stuck = Fault([_NONE] * 4, _NONE, _NONE, _NONE)
    good, anywhere = replace(stuck, mixing=_SAME), random.uniform(-1, 1, 4).tolist()
    corner = list(list(itertools.product((-1.0, 1.0), repeat=4))[index % 16])
    axes = np.array([np.ones(4), _ROLL, _PITCH, _YAW]) / 2 if per_rotor else np.eye(4)
    flips = [*list(itertools.product((-1, 1), repeat=3))[index % 7], random.choice((-1, 1))]
    spin = axes[3] * random.choice((-1, 1)) * random.uniform(0.3, 1) * (2 if per_rotor else 1)
    return {
        "corner": replace(stuck, offset=corner),
        "stuck": replace(stuck, offset=anywhere),
        "flipped": replace(good, mixing=(axes.T @ np.diag(flips) @ axes).tolist()),
        "bang-bang": replace(
            (good, stuck)[index % 2], square=corner, square_rad_s=math.tau * math.exp(random.uniform(0, math.log(100)))
        ),
        "drifting": replace(good, ramp_per_s=(np.array(anywhere) * random.uniform(0.2, 3)).tolist()),
        "spinning": replace(good, offset=spin.tolist()),
    }[family]


def _meddle(fault, good, action):
    since_s = fault.time_s - fault.start_s
    fault.time_s += 0.002
    side = where(sin(since_s * fault.square_rad_s) < 0, -1.0, 1.0)
    for index, row in enumerate(fault.mixing):
        wrong = sum(weight * value for weight, value in zip(row, good, strict=True)) + fault.offset[index]
        wrong += fault.ramp_per_s[index] * since_s + fault.square[index] * side
        action[index] = where(since_s < 0, good[index], wrong)


class _Backend:
    name, precision, bounded, recurrent = "native", "fp32", True, False

    def __init__(self, backend):
        template = Fault(_SAME, _NONE, _NONE, _NONE)
        self.fault, self._backend, self._good = allocate(template), backend, np.zeros(4, np.float32)
        (self._meddle,) = compile_routines(trace("meddle", _meddle, fault=template, good=_NONE, action=_NONE))

    def reset(self):
        self.fault.time_s = 0.0

    def evaluation(self, observation, action):
        meddle = self._meddle.bind(self.fault, *map(np.ctypeslib.as_ctypes, (self._good, action)))
        return chain([self._backend.evaluation(observation, self._good[: self._backend.action_size]), meddle])

    def bind(self, observation, action):
        return self.evaluation(observation, action).run

    def advance_if(self, flag):
        return chain([])


class WrongFlights:
    """A thrust-and-rates actor is given a yaw output as well, to go wrong with."""

    def __init__(self, actor, airframe, scenario, duration_s=20):
        contract, spec = actor.contract, actor.contract.action
        if not spec.per_rotor:
            yawing = {"outputs": (*spec.outputs, "yaw"), "rates_rad_s": (*spec.rates_rad_s, spec.rates_rad_s[0])}
            contract = contract.model_copy(update={"action": spec.model_copy(update=yawing), "examples": ()})
        self._per_rotor, self._backend, self._duration_s = spec.per_rotor, _Backend(actor.backend), duration_s
        self.config = FlightConfig(
            Actor(actor.model, contract, self._backend), airframe, scenario, duration_s=duration_s
        )
        self._flight = ChainedFlight(self.config)

    def prepare(self, family, seed):
        """Alternate runs of 16 seeds go wrong from the start, and in mid-flight."""
        random = np.random.default_rng([seed, FAMILIES.index(family)])
        start_s = random.uniform(0.1, 0.5) * self._duration_s * (seed // 16 % 2)
        store(self._backend.fault, replace(draw_fault(family, seed, self._per_rotor, random), start_s=start_s))

    def is_kept(self, family, seed):
        self.prepare(family, seed)
        return self._flight.fly(seed)[0]
