"""Lockstep flight with the loop's own compiled routines in one native chain, so that Python is seldom entered.

On a virtual clock no tick is late, so the loop comes down to a fixed list of calls. Python only changes the wind,
draws noise and closes the score's sections.
"""

import math
from dataclasses import replace
from functools import cache
from typing import cast

import numpy as np

from flightrt.compiler.call_sequence import CallSequence, Halt
from flightrt.compiler.calls import Function, chain
from flightrt.compiler.routines import compile_routines
from flightrt.control.compiled import NativeActor
from flightrt.control.faults import Abort
from flightrt.control.supervisor import Status
from flightrt.flight.config import FlightConfig
from flightrt.flight.flight import Flight
from flightrt.runtime.clock import VirtualClock
from flightrt.runtime.score import Score
from flightrt.sim_bridge.sensors import DRAWS
from flightrt.tracing.records import allocate
from flightrt.tracing.routine import trace
from flightrt.tracing.scalar import equal, negate

_TICKS_PER_BLOCK = 50


def can_chain(config: FlightConfig) -> bool:
    return not config.injections and (config.actor is None or isinstance(config.actor.backend, NativeActor))


def _watch(halt: Halt, out_of_bounds: Halt, status: Status) -> None:
    halt.raised = out_of_bounds.raised | negate(equal(status.abort, Abort.NONE))


@cache
def _compiled() -> Function:
    return compile_routines(trace("watch", _watch, halt=Halt(), out_of_bounds=Halt(), status=Status()))[0]


class ChainedFlight:
    """Flies a configuration that `can_chain` on seed after seed, each exactly as the loop would in lockstep."""

    def __init__(self, config: FlightConfig) -> None:
        self._config, self._link = config, config.simulator()
        link, plant = self._link, self._link.plant
        self._flight = Flight(config, VirtualClock(), simulator=link)
        law = self._flight.law
        self._halt = allocate(Halt())
        watch_law = _compiled().bind(self._halt, allocate(Halt()), law.memory.status)
        watch_plant = _compiled().bind(self._halt, plant.out_of_bounds, law.memory.status)
        tick = chain([law.tick(cast(NativeActor, config.actor.backend) if config.actor else None), watch_law])

        self._draws = np.zeros((_TICKS_PER_BLOCK * link.steps_per_tick, DRAWS), np.float32)
        steps = [chain([plant.step(row), link.scorer.tally, watch_plant]) for row in self._draws]
        self._steps = CallSequence(
            [step if index % link.steps_per_tick else chain([tick, step]) for index, step in enumerate(steps)],
            self._halt,
        )

    def fly(self, seed: int) -> tuple[bool, Score, bool]:
        """Whether the episode was completed, its score, and whether the PID took over."""
        config, link, law, halt = self._config, self._link, self._flight.law, self._halt
        scorer, block = link.scorer, len(self._draws)
        link.restart(replace(config.simulated, seed=seed))
        law.reset(self._flight.settings)
        if config.actor:
            config.actor.backend.reset()
        halt.raised = False

        last = config.ticks * link.steps_per_tick
        while (done := scorer.steps) < last and not halt.raised:
            if done >= link.gusts.changes_step:
                link.gusts.blow(done)
            if link.noise and done % block == 0:
                link.noise.standard_normal(out=self._draws, dtype=np.float32)
            end = min(scorer.section_end, link.gusts.changes_step, done - done % block + block)
            self._steps.run(done % block, math.ceil(end) - done)
            scorer.catch_up()
        return not halt.raised, scorer.score(), law.memory.status.takeovers > 0
