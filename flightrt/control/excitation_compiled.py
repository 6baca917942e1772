"""The excitation as machine code, in a compiled law, and how much of it was flown."""

import math
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, cast

from flightrt.compiler.calls import Function, chain
from flightrt.compiler.routines import compile_routines
from flightrt.compiler.rows import copy_rows
from flightrt.control import law
from flightrt.control.adaptation import Adaptation, adapt, conclude, vehicle_table
from flightrt.control.compiled import CompiledLaw
from flightrt.control.excitation import SETTLING_S, Excitation, Plan, excite
from flightrt.control.excitation_plan import plan_excitation
from flightrt.control.law import Addition, LawShape
from flightrt.control.pid import Gains
from flightrt.control.route import Progress, Route
from flightrt.control.setpoint import MAX_STEP_S
from flightrt.tracing.records import allocate, choose, store, struct_type
from flightrt.tracing.routine import trace
from flightrt.vehicle.airframe import Airframe

_ENOUGH = 0.4


@dataclass(frozen=True)
class ExcitationReport:
    flown_s: float
    """In seconds at full strength."""
    planned_s: float
    is_enough: bool
    is_over: bool
    """Its time is up, and the vehicle has had a moment to settle. Or something else has ended it."""

    def __str__(self) -> str:
        flown = f"{self.flown_s:.1f} s of {self.planned_s:.1f} s at full strength"
        return flown if self.is_enough else f"only {flown}, which is too little to identify the vehicle"


@dataclass
class _Flown:
    gains: Gains = field(default_factory=Gains)


def _soften(flown: _Flown, given: Gains, route: Route, excitation: Excitation, addition: Addition) -> None:
    """A halt is for a hand-over, which has gains of its own. While it learns, it is soft from the start."""
    exciting = choose(excitation.has_begun | addition.on_rotors, given.exciting(addition.on_rotors), given)
    flown.gains = choose(route.halted, flown.gains, exciting)


@lru_cache(maxsize=8)
def _compiled(shape: LawShape) -> list[Function]:
    shared: dict[str, Any] = {"settings": shape.settings(), "memory": shape.memory(), "exchange": shape.exchange()}
    own: dict[str, Any] = {"plan": Plan(), "excitation": Excitation(), "addition": Addition()}
    return compile_routines(
        trace(
            "excite",
            partial(excite, ahead_s=shape.contract.ahead_s),
            **own,
            **shared,
            progress=Progress(),
            reference=shape.reference(),
        ),
        trace("decide", partial(law.decide, shape.contract), **shared, command=shape.command(), addition=Addition()),
        trace(
            "adapt",
            adapt,
            adaptation=Adaptation(),
            **own,
            given=shape.settings().vehicle,
            memory=shape.memory(),
            exchange=shape.exchange(),
        ),
        trace("conclude", conclude, adaptation=Adaptation(), plan=Plan(), addition=Addition(), memory=shape.memory()),
        trace(
            "soften",
            _soften,
            flown=_Flown(),
            given=Gains(),
            route=Route(),
            excitation=Excitation(),
            addition=Addition(),
        ),
    )


class CompiledExcitation:
    """Give `producer` and `decide` to the law's `produce_with`."""

    def __init__(
        self,
        compiled: CompiledLaw,
        airframe: Airframe,
        gains: Gains,
        duration_s: float,
        on_rotors: bool | None,
        floor_m: float = -math.inf,
    ) -> None:
        """`on_rotors` is None where it is not known which of a command's two forms the vehicle obeys."""
        plan = plan_excitation(airframe, 1 / compiled.settings.period_s, duration_s, on_rotors, floor_m)
        self._ends_s, self._planned_s = duration_s, cast(float, plan.ends_s) - SETTLING_S
        self.state, addition = allocate(Excitation()), allocate(Addition())
        self.signals = addition.signals
        """What was added on the last tick."""
        produce, decide, learn, finish, soften = _compiled(compiled.shape)
        shared = compiled.settings, compiled.memory, compiled.exchange
        own = allocate(plan), self.state, addition
        flown = struct_type(_Flown()).from_buffer(compiled.settings.gains)
        stages = [
            soften.bind(flown, allocate(gains), compiled.settings.route, self.state, addition),
            produce.bind(*own, *shared, compiled.progress, compiled.reference),
        ]
        self._learnt, ending = [addition], []
        if on_rotors is not False:
            adaptation, table = allocate(Adaptation()), vehicle_table(airframe, bool(on_rotors))
            learning = learn.bind(adaptation, *own, allocate(airframe.vehicle()), compiled.memory, compiled.exchange)
            adopting = copy_rows(adaptation, table, compiled.settings.vehicle)
            stages = [learning, adopting, *stages]
            ending = [finish.bind(adaptation, own[0], addition, compiled.memory), adopting]
            self._learnt.append(adaptation)
        self._fresh, self._conclude = [bytes(struct) for struct in self._learnt], chain(ending).run
        self.producer, self.decide = chain(stages), decide.bind(*shared, compiled.command, addition)

    def restart(self) -> None:
        """What `end` kept of the vehicle stays."""
        store(self.state, Excitation())

    def end(self) -> None:
        """For when the law goes on to another producer."""
        self.state.time_s = self._ends_s
        self._conclude()

    def forget(self) -> None:
        """For when the law has been reset."""
        for struct, fresh in zip(self._learnt, self._fresh, strict=True):
            memoryview(struct).cast("B")[:] = fresh

    @property
    def is_over(self) -> bool:
        return bool(self.state.time_s > self._ends_s - MAX_STEP_S)

    def report(self) -> ExcitationReport:
        flown_s = float(self.state.flown_s)
        return ExcitationReport(flown_s, self._planned_s, flown_s >= _ENOUGH * self._planned_s, self.is_over)
