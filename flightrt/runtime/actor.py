"""An actor made ready to fly: compiled, held to its contract, and timed."""

from dataclasses import dataclass
from functools import cached_property

from onnx import ModelProto

from flightrt.control.compiled import CompiledLaw
from flightrt.errors import InputError
from flightrt.policies.contract import Contract
from flightrt.policies.examples import check_sizes, replay_examples
from flightrt.policies.policy import Policy
from flightrt.runtime.backends.backend import Backend, make_backend
from flightrt.runtime.clock import Clock, VirtualClock
from flightrt.runtime.injection import Injection
from flightrt.runtime.runner import SAFETY_FACTOR, InProcess, Runner, measure_worst_case
from flightrt.runtime.timing import Timing
from flightrt.runtime.worker import Worker

_MIN_TICKS_PER_HELD_STEP = 5


@dataclass(frozen=True)
class Actor:
    model: ModelProto
    contract: Contract
    backend: Backend

    @staticmethod
    def load(policy: Policy, backend_name: str) -> "Actor":
        backend = make_backend(policy.model, backend_name)
        contract = policy.require_contract()
        check_sizes(contract, backend.observation_size, backend.action_size)
        replay_examples(contract.examples, backend, backend.precision)
        return Actor(policy.model, contract, backend)

    @cached_property
    def worst_ns(self) -> int:
        return measure_worst_case(self.backend)

    def suits(self, rate_hz: float) -> bool:
        """Whether a loop at `rate_hz` can carry it. Held steps must also come out close to even in length."""
        ticks_per_step = rate_hz / self.contract.rate_hz
        is_even = ticks_per_step >= _MIN_TICKS_PER_HELD_STEP or abs(ticks_per_step - round(ticks_per_step)) < 0.01
        return ticks_per_step >= 1 and (is_even or not self.contract.hold)

    def check_rate(self, timing: Timing) -> None:
        trained_hz = self.contract.rate_hz
        if not self.suits(timing.rate_hz):
            held = f"a multiple of {trained_hz:g}, or at least {_MIN_TICKS_PER_HELD_STEP * trained_hz:g}"
            raise InputError(
                f"A loop at {timing.rate_hz:g} Hz cannot carry an actor that was trained at {trained_hz:g} Hz",
                f"Give --rate {held if self.contract.hold else f'at least {trained_hz:g}'}",
            )

    def runner(self, law: CompiledLaw, clock: Clock, timing: Timing, injections: tuple[Injection, ...]) -> Runner:
        """In-process only if nothing can hold up the loop. In virtual time, slowness holds up nothing."""
        buffers = law.observation, law.action
        self.backend.reset()
        if not injections and isinstance(clock, VirtualClock):
            return InProcess(self.backend, *buffers, clock, 0)
        if not injections and self.backend.bounded and SAFETY_FACTOR * self.worst_ns <= timing.cutoff_ns:
            return InProcess(self.backend, *buffers, clock, self.worst_ns)
        return Worker(self.model, self.backend.name, *buffers, clock, timing, injections)
