"""Lockstep flight with the loop's own compiled routines in one native chain, so that Python is seldom entered.

On a virtual clock no tick is late, so the loop comes down to a fixed list of calls. Python only changes the wind,
draws noise and closes the score's sections.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import cast

import numpy as np

from flightrt.compiler.call_sequence import CallSequence, Halt
from flightrt.compiler.calls import Function, chain
from flightrt.compiler.routines import compile_routines
from flightrt.control.compiled import NativeActor
from flightrt.control.faults import Abort
from flightrt.control.follower import KNOT_S
from flightrt.control.supervisor import Status
from flightrt.flight.config import FlightConfig
from flightrt.flight.flight import Flight
from flightrt.runtime.clock import VirtualClock
from flightrt.runtime.score import Score
from flightrt.sim_bridge.sensors import DRAWS
from flightrt.tracing.records import Struct, allocate, store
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
        self._halt, self._done, self._last = allocate(Halt()), 0, config.ticks * link.steps_per_tick
        self._steps_per_row = KNOT_S * config.timing.rate_hz * link.steps_per_tick
        watch_law = _compiled().bind(self._halt, allocate(Halt()), law.memory.status)
        watch_plant = _compiled().bind(self._halt, plant.out_of_bounds, law.memory.status)
        tick = chain([law.tick(cast(NativeActor, config.actor.backend) if config.actor else None), watch_law])

        self._draws = np.zeros((_TICKS_PER_BLOCK * link.steps_per_tick, DRAWS), np.float32)
        steps = [chain([plant.step(row), link.scorer.tally, watch_plant]) for row in self._draws]
        self._steps = CallSequence(
            [step if index % link.steps_per_tick else chain([tick, step]) for index, step in enumerate(steps)],
            self._halt,
        )

    def fly(self, seed: int, rows: range | None = None) -> tuple[bool, Score, bool]:
        """Whether the episode was completed, its score, and whether the PID took over.

        With `rows`, just those of the path's table are scored, and the episode ends with the last.
        """
        config, link, law = self._config, self._link, self._flight.law
        link.restart(replace(config.simulated, seed=seed))
        law.reset(self._flight.settings)
        if config.route and config.route.path:
            store(law.follower, config.route.path.follower)
        if config.actor:
            config.actor.backend.reset()
        self._halt.raised, self._done = False, 0

        if rows is None:
            completed, score = self._fly_until(lambda: self._last - self._done), link.scorer.score()
        else:
            completed, score = self._fly_until(partial(self._steps_to, rows.start)), Score()
            if completed:
                link.scorer.restart()
                completed = self._fly_until(partial(self._steps_to, rows.stop))
                score = link.scorer.score(round(len(rows) * self._steps_per_row))
        return completed, score, law.memory.status.takeovers > 0

    def _steps_to(self, row: int) -> int:
        """At the path's full pace, and so never too many."""
        follower: Struct = self._flight.law.follower
        return round((row - float(follower.row) - float(follower.fraction)) * self._steps_per_row)

    def _fly_until(self, steps_left: Callable[[], int]) -> bool:
        """False if the flight ends first."""
        link, scorer, block = self._link, self._link.scorer, len(self._draws)
        while not self._halt.raised and (left := steps_left()) > 0:
            if (done := self._done) >= self._last:
                return False
            if done >= link.gusts.changes_step:
                link.gusts.blow(done)
            if link.noise and done % block == 0:
                link.noise.standard_normal(out=self._draws, dtype=np.float32)
            counted = scorer.steps
            count = min(left, scorer.section_end - counted, link.gusts.changes_step - done, block - done % block)
            self._steps.run(done % block, min(math.ceil(count), self._last - done))
            scorer.catch_up()
            self._done += scorer.steps - counted
        return not self._halt.raised
