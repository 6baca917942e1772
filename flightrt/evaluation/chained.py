"""Lockstep flight with the loop's own compiled routines in one native chain, so that Python is seldom entered.

On a virtual clock no tick is late, so the loop comes down to a fixed list of calls. Python only changes the wind,
draws noise and closes the score's sections.
"""

import math
from dataclasses import replace
from functools import cache, partial

import numpy as np

from flightrt.compiler.call_sequence import CallSequence, Halt
from flightrt.compiler.calls import Function, chain
from flightrt.compiler.routines import compile_routines
from flightrt.control.faults import Abort, Fault
from flightrt.control.law import Exchange
from flightrt.control.supervisor import Status
from flightrt.flight.flight import Flight, FlightConfig
from flightrt.runtime.clock import VirtualClock
from flightrt.runtime.score import Score
from flightrt.sim_bridge.plant import DRAWS
from flightrt.tracing.records import allocate, struct_type
from flightrt.tracing.routine import trace
from flightrt.tracing.scalar import equal, negate, where

_TICKS_PER_BLOCK = 50


def can_chain(config: FlightConfig) -> bool:
    backend = config.actor.backend if config.actor else None
    return not config.injections and (backend is None or (hasattr(backend, "bound_call") and not backend.recurrent))


def _watch(has_actor: bool, halt: Halt, out_of_bounds: Halt, status: Status, exchange: Exchange) -> None:
    halt.raised = out_of_bounds.raised | negate(equal(status.abort, Abort.NONE))
    exchange.verdict = where(status.latched | (not has_actor), Fault.NO_ACTOR, Fault.NONE)


@cache
def _compiled(has_actor: bool, observation_size: int, action_size: int) -> Function:
    exchange = Exchange([0.0] * observation_size, [0.0] * action_size)
    watch = partial(_watch, has_actor)
    return compile_routines(
        trace("watch", watch, halt=Halt(), out_of_bounds=Halt(), status=Status(), exchange=exchange)
    )[0]


class ChainedFlight:
    """Flies a plan that `can_chain` on seed after seed, each exactly as the loop would in lockstep."""

    def __init__(self, config: FlightConfig) -> None:
        self._config, self._link = config, config.simulator()
        link, plant = self._link, self._link.plant
        self._flight = Flight(config, VirtualClock(), link=link)
        law, contract = self._flight.law, config.contract
        self._halt = allocate(Halt())
        out_of_bounds = struct_type(Halt()).from_buffer(plant.sensors, type(plant.sensors).out_of_bounds.offset)
        watch = _compiled(config.actor is not None, contract.observation_size, contract.action_size)
        watch_law = watch.bind(self._halt, allocate(Halt()), law.memory.status, law.exchange)
        watch_plant = watch.bind(self._halt, out_of_bounds, law.memory.status, law.exchange)
        act = [config.actor.backend.bound_call(law.observation, law.action)] if config.actor else []  # type: ignore[attr-defined]
        tick = chain([law.prepare, *act, law.decide, watch_law])
        self._start = watch_law.run

        self._draws = np.zeros((_TICKS_PER_BLOCK * link.steps_per_tick, DRAWS), np.float32)
        steps = [chain([plant.step(row), link.scorer.tally, watch_plant]) for row in self._draws]
        self._steps = CallSequence(
            [step if index % link.steps_per_tick else chain([tick, step]) for index, step in enumerate(steps)],
            self._halt,
        )

    def fly(self, seed: int) -> tuple[bool, Score]:
        """Whether the episode was completed, and its score."""
        config, link, law, halt = self._config, self._link, self._flight.law, self._halt
        scorer, block = link.scorer, len(self._draws)
        link.restart(replace(config.scenario, seed=seed))
        law.reset(self._flight.settings)
        if config.actor:
            config.actor.backend.reset()
        self._start()

        last = config.ticks * link.steps_per_tick
        while (done := scorer.steps) < last and not halt.raised:
            if done >= link.wind_changes_step:
                link.change_wind()
            if link.noise and done % block == 0:
                link.noise.standard_normal(out=self._draws, dtype=np.float32)
            # No time has passed before the first tick, so that one is run apart.
            end = min(scorer.section_end, link.wind_changes_step, done - done % block + block) if done else 1
            self._steps.run(done % block, math.ceil(end) - done)
            scorer.catch_up()
            if not done:
                law.exchange.dt_s = law.settings.period_s
        return not halt.raised, scorer.score()
