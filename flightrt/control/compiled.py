"""The flight law as machine code, with its memory."""

import ctypes
from functools import lru_cache, partial
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from flightrt.compiler.calls import Call, Function, chain
from flightrt.compiler.routines import compile_routines
from flightrt.control import law
from flightrt.control.faults import Fault
from flightrt.control.law import Exchange, Memory, Settings, hover_command
from flightrt.control.reference import Reference
from flightrt.control.route import Progress
from flightrt.policies.contract import Contract
from flightrt.tracing.records import Struct, allocate, store
from flightrt.tracing.routine import Routine, trace
from flightrt.vehicle.geometry import Vec3
from flightrt.vehicle.state import Command, State

STAGES = ("screen", "follow_route", "prepare", "decide")


@runtime_checkable
class NativeActor(Protocol):
    """One that can stand in a chain of native calls."""

    def evaluation(self, observation: NDArray[np.float32], action: NDArray[np.float32]) -> Call: ...

    def advance_if(self, flag: object) -> Call:
        """Adopt the recurrent state of the last evaluation, whenever the ctypes bool `flag` is set."""


def trace_law(contract: Contract) -> list[Routine]:
    """Each of `STAGES`. Airframe, gains and limits stay data, so one trace serves every vehicle."""
    settings = Settings(contract.airframe.vehicle(), Vec3(), 0.0)
    shared: dict[str, Any] = {"memory": Memory.for_contract(contract), "exchange": Exchange.for_contract(contract)}
    stages: tuple[tuple[Any, dict[str, Any]], ...] = (
        (law.screen, {"state": State(), "acting": Command(), **shared}),
        (law.route, {**shared, "progress": Progress(), "reference": Reference()}),
        (partial(law.prepare, contract), {"reference": Reference(), "acting": Command(), **shared}),
        (partial(law.decide, contract), {**shared, "command": Command()}),
    )
    return [
        trace(name, function, settings=settings, **records)
        for name, (function, records) in zip(STAGES, stages, strict=True)
    ]


def _keep_time(settings: Settings, exchange: Exchange) -> None:
    exchange.dt_s = settings.period_s


@lru_cache(maxsize=8)
def _compiled(contract: Contract) -> list[Function]:
    settings, exchange = Settings(contract.airframe.vehicle(), Vec3(), 0.0), Exchange.for_contract(contract)
    return compile_routines(*trace_law(contract), trace("keep_time", _keep_time, settings=settings, exchange=exchange))


class CompiledLaw:
    """The law for `contract` on its route, which reads the struct `state` and writes the struct `command`."""

    def __init__(self, contract: Contract, settings: Settings, state: Struct, command: Struct) -> None:
        self._contract, self._command = contract, command
        store(command, hover_command(settings.vehicle))
        self.settings, self.progress, self.reference = allocate(settings), allocate(Progress()), allocate(Reference())
        self.memory = allocate(Memory.for_contract(contract))
        self.exchange = allocate(Exchange.for_contract(contract))
        self.observation = np.frombuffer(self.exchange.observation, np.float32)
        self.action = np.frombuffer(self.exchange.action, np.float32)
        screen, route, prepare, decide, keep_time = _compiled(contract.model_copy(update={"examples": ()}))
        shared = self.memory, self.exchange
        self.prepare = chain(
            [
                screen.bind(self.settings, state, command, *shared),
                route.bind(self.settings, *shared, self.progress, self.reference),
                prepare.bind(self.settings, self.reference, command, *shared),
            ]
        )
        """All that comes before the actor, `exchange.dt_s` after the last tick."""
        self.decide = decide.bind(self.settings, *shared, command)
        self._keep_time = keep_time.bind(self.settings, self.exchange)
        self._verdict = Fault.NONE
        self._standby = self._around([]).run

    def _around(self, acting: list[Call]) -> Call:
        return chain([self.prepare, *acting, self.decide, self._keep_time])

    def tick(self, actor: NativeActor | None) -> Call:
        """A whole tick in which nothing can be late. The next is a period on, unless `exchange.dt_s` is set."""
        self.exchange.verdict = self._verdict = Fault.NONE if actor else Fault.NO_ACTOR
        if actor is None:
            return self._around([])
        advance = ctypes.c_bool.from_buffer(self.exchange, type(self.exchange).advance.offset)
        return self._around([actor.advance_if(advance), actor.evaluation(self.observation, self.action)])

    def fly_standby(self, dt_s: float) -> None:
        """Run a tick with no actor, which leaves the PID's command in the struct `command`."""
        self.exchange.dt_s, self.exchange.verdict = dt_s, Fault.NO_ACTOR
        self._standby()

    def reset(self, settings: Settings) -> None:
        store(self.settings, settings)
        store(self._command, hover_command(settings.vehicle))
        store(self.progress, Progress())
        store(self.memory, Memory.for_contract(self._contract))
        store(self.exchange, Exchange.for_contract(self._contract))
        self.exchange.verdict = self._verdict
