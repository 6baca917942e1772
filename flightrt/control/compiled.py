"""The flight law as machine code, with its memory."""

import ctypes
from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from flightrt.compiler.calls import Call, Function, chain, copy_struct
from flightrt.compiler.routines import compile_routines
from flightrt.compiler.rows import copy_rows
from flightrt.control import law
from flightrt.control.faults import Fault
from flightrt.control.follower import Follower
from flightrt.control.law import Exchange, LawShape, Settings, hover_command
from flightrt.control.path_plan import PlannedPath
from flightrt.control.route import Progress
from flightrt.policies.contract import Contract
from flightrt.tracing.records import Struct, allocate, store
from flightrt.tracing.routine import Routine, trace
from flightrt.vehicle.state import State

STAGES = ("screen", "follow_route", "prepare", "decide")


@runtime_checkable
class NativeActor(Protocol):
    """One that can stand in a chain of native calls."""

    def evaluation(self, observation: NDArray[np.float32], action: NDArray[np.float32]) -> Call: ...

    def advance_if(self, flag: object) -> Call:
        """Adopt the recurrent state of the last evaluation, whenever the ctypes bool `flag` is set."""


def trace_law(shape: LawShape) -> list[Routine]:
    """Each of `STAGES`. Airframe, gains and limits stay data, so one trace serves all vehicles with as many rotors."""
    contract, settings, command, reference = shape.contract, shape.settings(), shape.command(), shape.reference()
    shared: dict[str, Any] = {"memory": shape.memory(), "exchange": shape.exchange()}
    stages: tuple[tuple[Any, dict[str, Any]], ...] = (
        (partial(law.screen, contract), {"state": State(), "acting": command, **shared}),
        (partial(law.route, ahead_s=contract.ahead_s), {**shared, "progress": Progress(), "reference": reference}),
        (partial(law.prepare, contract), {"reference": reference, "acting": command, **shared}),
        (partial(law.decide, contract), {**shared, "command": command}),
    )
    return [
        trace(name, function, settings=settings, **records)
        for name, (function, records) in zip(STAGES, stages, strict=True)
    ]


def _keep_time(settings: Settings, exchange: Exchange) -> None:
    exchange.dt_s = settings.period_s


@lru_cache(maxsize=8)
def _compiled(shape: LawShape) -> list[Function]:
    keep_time = trace("keep_time", _keep_time, settings=shape.settings(), exchange=shape.exchange())
    return compile_routines(*trace_law(shape), keep_time)


def trace_path(shape: LawShape) -> list[Routine]:
    """The two stages that stand in for `follow_route` on a planned path."""
    shared: dict[str, Any] = {"settings": shape.settings(), "memory": shape.memory(), "exchange": shape.exchange()}
    shared["follower"] = Follower()
    follow = partial(law.follow_path, ahead_s=shape.contract.ahead_s)
    return [
        trace("advance_path", law.advance_path, **shared),
        trace("follow_path", follow, **shared, window=shape.window(), progress=Progress(), reference=shape.reference()),
    ]


@lru_cache(maxsize=8)
def _compiled_path(shape: LawShape) -> list[Function]:
    return compile_routines(*trace_path(shape))


class CompiledLaw:
    """The law for `contract` on its route, which reads the struct `state` and writes the struct `command`."""

    def __init__(self, contract: Contract, settings: Settings, state: Struct, command: Struct) -> None:
        shape = LawShape(contract.model_copy(update={"examples": ()}), len(settings.vehicle.rotors))
        self._state, self.command = state, command
        store(command, hover_command(settings.vehicle))
        self.settings, self.progress = allocate(settings), allocate(Progress())
        self.reference = allocate(shape.reference())
        self.memory = allocate(shape.memory())
        self.exchange = allocate(shape.exchange())
        self._fresh = [(struct, bytes(struct)) for struct in (self.progress, self.memory, self.exchange)]
        self.observation = np.frombuffer(self.exchange.observation, np.float32)
        self.action = np.frombuffer(self.exchange.action, np.float32)
        screen, route, prepare, decide, keep_time = _compiled(shape)
        shared = self.memory, self.exchange
        self.shape, self._screen = shape, screen.bind(self.settings, state, command, *shared)
        self._route = route.bind(self.settings, *shared, self.progress, self.reference)
        self._prepare = prepare.bind(self.settings, self.reference, command, *shared)
        self._decide = decide.bind(self.settings, *shared, command)
        self._keep_time = keep_time.bind(self.settings, self.exchange)
        self._verdict = Fault.NONE
        self.follow(None)

    @cached_property
    def _path_stages(self) -> list[Function]:
        """Kept here, or other laws could push them out of the shared cache, and a later path would be compiled."""
        return _compiled_path(self.shape)

    def follow(self, path: PlannedPath | None) -> None:
        """Take references from `path`, or with None from the route. An earlier `prepare` or `tick` does not."""
        producer, follower = self._route, None
        if path:
            advance, follow = self._path_stages
            follower, window = allocate(path.follower), allocate(self.shape.window())
            table = path.table_for(len(window.knots))
            shared = self.settings, self.memory, self.exchange, follower
            following = follow.bind(*shared, window, self.progress, self.reference)
            producer = chain([advance.bind(*shared), copy_rows(follower, table, window), following])
        self.produce_with(producer, follower)

    def produce_with(self, producer: Call, follower: Struct | None = None, decide: Call | None = None) -> None:
        """`producer` writes `reference` on each tick, once the state has been screened.

        A path's has a `follower`, and an excitation's has a `decide` of its own.
        """
        self.follower, self.decide = follower, decide or self._decide
        self.prepare = chain([self._screen, producer, self._prepare])
        """All that comes before the actor, `exchange.dt_s` after the last tick."""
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

    def rehearsal(self) -> Callable[[], None]:
        """Brings the law's code and memory into the caches, by running a tick on a copy."""
        screen, route, prepare, decide, _ = _compiled(self.shape)
        originals = self.settings, self._state, self.command, self.progress, self.reference, self.memory, self.exchange
        settings, state, command, progress, reference, *shared = copies = [type(struct)() for struct in originals]
        stages = [
            screen.bind(settings, state, command, *shared),
            route.bind(settings, *shared, progress, reference),
            prepare.bind(settings, reference, command, *shared),
            decide.bind(settings, *shared, command),
        ]
        return chain([*map(copy_struct, copies, originals, strict=True), *stages]).run

    def fly_standby(self, dt_s: float) -> bool:
        """Run a tick with no actor, which leaves the PID's command in the struct `command`.

        False if its state is stale: samples may keep arriving, and be of no use to the law.
        """
        self.exchange.dt_s, self.exchange.verdict = dt_s, Fault.NO_ACTOR
        self._standby()
        estimate = self.memory.estimate
        return bool(max(estimate.translation.age_s, estimate.rotation.age_s) <= self.settings.rules.stale_s)

    def reset(self, settings: Settings) -> None:
        store(self.settings, settings)
        store(self.command, hover_command(settings.vehicle))
        for struct, fresh in self._fresh:
            ctypes.memmove(ctypes.addressof(struct), fresh, len(fresh))
        self.exchange.verdict = self._verdict
