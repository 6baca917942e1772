"""The flight law as machine code, with its memory."""

from functools import lru_cache, partial
from typing import Any

import numpy as np

from flightrt.compiler.calls import Function
from flightrt.compiler.routines import compile_routines
from flightrt.control import law
from flightrt.control.faults import Fault
from flightrt.control.law import Exchange, Memory, Settings, hover_command
from flightrt.policies.contract import Contract
from flightrt.tracing.records import Struct, allocate, store
from flightrt.tracing.routine import Routine, trace
from flightrt.vehicle.geometry import Vec3
from flightrt.vehicle.state import Command, State


def trace_law(contract: Contract) -> tuple[Routine, Routine]:
    """`prepare` and `decide`. Airframe, gains and limits stay data, so one trace serves every vehicle."""
    settings = Settings(contract.airframe.vehicle(), Vec3(), 0.0)
    shared: dict[str, Any] = {"memory": Memory.for_contract(contract), "exchange": Exchange.for_contract(contract)}
    return (
        trace("prepare", partial(law.prepare, contract), settings=settings, state=State(), acting=Command(), **shared),
        trace("decide", partial(law.decide, contract), settings=settings, **shared, command=Command()),
    )


@lru_cache(maxsize=8)
def _compiled(contract: Contract) -> list[Function]:
    return compile_routines(*trace_law(contract))


class CompiledLaw:
    """The law for `contract`, which reads the struct `state` and writes the struct `command`."""

    def __init__(self, contract: Contract, settings: Settings, state: Struct, command: Struct) -> None:
        self._contract, self._command = contract, command
        store(command, hover_command(settings.vehicle))
        self.settings = allocate(settings)
        self.memory = allocate(Memory.for_contract(contract))
        self.exchange = allocate(Exchange.for_contract(contract))
        self.observation = np.frombuffer(self.exchange.observation, np.float32)
        self.action = np.frombuffer(self.exchange.action, np.float32)
        prepare, decide = _compiled(contract.model_copy(update={"examples": ()}))
        self.prepare = prepare.bind(self.settings, state, command, self.memory, self.exchange)
        self.decide = decide.bind(self.settings, self.memory, self.exchange, command)

    def fly_standby(self, dt_s: float) -> None:
        """Run a tick with no actor, which leaves the PID's command in the struct `command`."""
        self.exchange.dt_s, self.exchange.verdict = dt_s, Fault.NO_ACTOR
        self.prepare.run()
        self.decide.run()

    def reset(self, settings: Settings) -> None:
        store(self.settings, settings)
        store(self._command, hover_command(settings.vehicle))
        store(self.memory, Memory.for_contract(self._contract))
        store(self.exchange, Exchange.for_contract(self._contract))
