"""An actor made ready to fly: compiled, held to its contract, and timed."""

from dataclasses import dataclass
from functools import cached_property

from onnx import ModelProto

from flightrt.control.compiled import CompiledLaw
from flightrt.control.timing import Timing
from flightrt.policies.contract import Contract
from flightrt.policies.examples import check_network
from flightrt.policies.policy import Policy
from flightrt.runtime.backends.backend import Backend, make_backend
from flightrt.runtime.clock import Clock, VirtualClock
from flightrt.runtime.injection import Injection
from flightrt.runtime.runner import SAFETY_FACTOR, InProcess, Runner, measure_worst_case
from flightrt.runtime.worker import Worker


@dataclass(frozen=True)
class Actor:
    model: ModelProto
    contract: Contract
    backend: Backend

    @staticmethod
    def load(policy: Policy, backend_name: str) -> Actor:
        backend = make_backend(policy.model, backend_name)
        contract = policy.require_contract()
        check_network(contract, backend)
        return Actor(policy.model, contract, backend)

    @cached_property
    def worst_ns(self) -> int:
        return measure_worst_case(self.backend)

    def runner(self, law: CompiledLaw, clock: Clock, timing: Timing, injections: tuple[Injection, ...]) -> Runner:
        """In-process only if nothing can hold up the loop. In virtual time, slowness holds up nothing."""
        buffers = law.observation, law.action
        self.backend.reset()
        if not injections and isinstance(clock, VirtualClock):
            return InProcess(self.backend, *buffers, clock, 0)
        if not injections and self.backend.bounded and SAFETY_FACTOR * self.worst_ns <= timing.cutoff_ns:
            return InProcess(self.backend, *buffers, clock, self.worst_ns)
        return Worker(self.model, self.backend.name, *buffers, clock, timing, injections)
