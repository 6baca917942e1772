"""Flying many contracts on one compiled law, at milliseconds each, where compiling each would take half a second.

The law observes every term that any of them has, unscaled. A table picks and scales the network's inputs from those,
and the numbers of the action are data. It stands in for the real law only to rank them.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from itertools import accumulate
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from flightrt.compiler.calls import Call, Function, chain
from flightrt.compiler.jit import Library
from flightrt.compiler.kernels.vectors import FLOAT, WORD, Offset, VectorBuilder
from flightrt.compiler.routines import compile_routines
from flightrt.control import law
from flightrt.control.conduct import watch_unrest
from flightrt.control.law import Exchange, Memory, Settings, hover_command
from flightrt.evaluation.inspection.rig import Rig
from flightrt.flight.config import FlightConfig
from flightrt.policies.action import UNUSED, Action
from flightrt.policies.contract import Contract
from flightrt.policies.terms import Term
from flightrt.runtime.backends.backend import Backend
from flightrt.tracing.records import allocate, choose, leaves, overwrite, store
from flightrt.tracing.routine import trace
from flightrt.tracing.scalar import Scalar, all_of, is_finite
from flightrt.vehicle.state import Command

_TOPS = ("rates_rad_s", "torques_n_m", "angles_rad", "velocity_m_s", "acceleration_m_s2")


class Screen:
    """`load` makes `rig` fly any one of `contracts`."""

    def __init__(self, config: FlightConfig, contracts: Iterable[Contract]) -> None:
        assert config.actor
        given, depths = config.contract, dict[Term, int]()
        for term in {term: None for contract in contracts for term in contract.observation}:
            depths[_source(term)] = max(depths.get(_source(term), 0), term.depth)
        terms = [term.model_copy(update={"history": d + 1, "newest_first": True}) for term, d in depths.items()]
        self._wide = wide = given.model_copy(update={"observation": tuple(terms), "feed_forward": given.is_fed_forward})
        starts = accumulate((wide.width(term) * term.history for term in terms), initial=0)
        self._starts = dict(zip(depths, starts, strict=False))
        self.rig = Rig(replace(config, actor=replace(config.actor, contract=wide)))
        self._inputs = _Table(self.rig.law.observation, np.zeros(given.observation_size, np.float32))
        self._outputs = _Table(np.zeros(given.action_size, np.float32), self.rig.law.action)
        self._numbers = allocate(_Numbers(_numbers(given.action)))
        self._decides: dict[Action, Call] = {}
        self._fitted: tuple[Backend, Call] | None = None

    def load(self, contract: Contract, backend: Backend) -> None:
        outputs, known = contract.action.outputs, self._wide.action.outputs
        places = [at if name == UNUSED else outputs.index(name) for at, name in enumerate(known)]
        bounds = tuple(contract.action.bounds[at] for at in places)
        action = contract.action.model_copy(update={"outputs": known, "range": bounds})
        self._outputs.indices[:] = places
        store(self._numbers, _Numbers(_numbers(action)))
        self._wire(contract, np.argsort(places))
        decide = self._decide(_with_numbers(action, [1.0] * len(self._numbers.values)))
        if not (self._fitted and self._fitted[0] is backend and self._fitted[1] is decide):
            buffers = self._inputs.target, self._outputs.source
            self.rig.fit(backend, buffers, self._inputs.call, chain([self._outputs.call, decide]))
            self._fitted = backend, decide

    def _wire(self, contract: Contract, action_places: NDArray[np.intp]) -> None:
        table = self._inputs
        for slot in contract.layout:
            term, part = contract.observation[slot.term], slice(slot.start, slot.stop)
            source = _source(term)
            elements = np.array(term.elements or range(slot.stop - slot.start))
            if source.elements:
                elements = np.searchsorted(source.elements, elements)
            elif term.quantity == "action":
                elements = action_places[elements]
            table.indices[part] = self._starts[source] + slot.age * self._wide.width(source) + elements
            table.scales[part], table.offsets[part] = term.scale, term.offset

    def _decide(self, form: Action) -> Call:
        """Compiled once for each unit, frame and squashing."""
        if form not in self._decides:
            compiled, shape = self.rig.law, self.rig.law.shape
            routine = trace(
                "decide",
                partial(_decide, self._wide, form),
                numbers=_Numbers(_numbers(form)),
                settings=shape.settings(),
                memory=shape.memory(),
                exchange=shape.exchange(),
                command=shape.command(),
            )
            structs = compiled.settings, compiled.memory, compiled.exchange, compiled.command
            self._decides[form] = compile_routines(routine)[0].bind(self._numbers, *structs)
        return self._decides[form]


@lru_cache(maxsize=4096)
def _source(term: Term) -> Term:
    """`term` at one instant, before its scale. A soft limit depends on which elements it is given."""
    elements = tuple(sorted(term.elements)) if term.elements and term.soft_limit else None
    plain = {"scale": 1.0, "offset": 0.0, "delay": None, "history": 1, "newest_first": False, "stack": None}
    return term.model_copy(update={"elements": elements} | plain)


@dataclass
class _Numbers:
    values: list[Scalar]


def _numbers(action: Action) -> list[Scalar]:
    tops = (top for key in _TOPS for top in getattr(action, key) or ())
    return [*(end for ends in action.bounds for end in ends), *tops, *(action.thrust.range if action.thrust else ())]


def _with_numbers(action: Action, numbers: Sequence[Scalar]) -> Action:
    rest = iter(numbers)
    keys: dict[str, Any] = {"range": tuple((next(rest), next(rest)) for _ in action.outputs)}
    keys |= {key: tuple(next(rest) for _ in tops) for key in _TOPS if (tops := getattr(action, key))}
    if action.thrust:
        keys["thrust"] = action.thrust.model_copy(update={"range": tuple(rest)})
    return action.model_copy(update=keys)


def _decide(
    contract: Contract,
    form: Action,
    numbers: _Numbers,
    settings: Settings,
    memory: Memory,
    exchange: Exchange,
    command: Command,
) -> None:
    """What `law.decide` comes to with the fallback off."""
    contract = contract.model_copy(update={"action": _with_numbers(form, numbers.values)})
    wanted = law.propose(contract, settings.vehicle, memory, exchange.action)
    overwrite(command, choose(all_of(map(is_finite, leaves(wanted))), wanted, hover_command(settings.vehicle)))
    watch_unrest(memory.unrest, memory.estimate, memory.setpoint, memory.fed, False, exchange.dt_s)
    law.keep_history(contract, settings, memory, exchange, True)
    exchange.advance = memory.step_ended


class _Table:
    """`call` sets `target` to `source[indices] * scales + offsets`."""

    def __init__(self, source: NDArray[np.float32], target: NDArray[np.float32]) -> None:
        self.source, self.target, self.indices = source, target, np.zeros(len(target), np.int64)
        self.scales, self.offsets = np.ones_like(target), np.zeros_like(target)
        count = np.array([len(target)], np.int64)
        self.call = _gather().bind(source, target, self.indices, self.scales, self.offsets, count)


@cache
def _gather() -> Function:
    module = ir.Module()
    b = VectorBuilder.define(module, "gather", 6)
    source, target, indices, scales, offsets, count = b.function.args

    def move(at: Offset) -> None:
        scaled = b.fmul(b.read(source, FLOAT, b.read(indices, WORD, at)), b.read(scales, FLOAT, at))
        b.write(target, b.fadd(scaled, b.read(offsets, FLOAT, at)), at)

    b.repeat(b.read(count, WORD), move)
    b.ret_void()
    library = Library(module, optimize=False)
    return Function(library.address("gather"), library)
