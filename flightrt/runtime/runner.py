"""How the loop gets an action by its cut-off: in this process where that is safe, and else from a worker."""

import time
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from flightrt.control.faults import Fault
from flightrt.runtime.backends.backend import Backend
from flightrt.runtime.clock import Clock

SAFETY_FACTOR = 4
"""How many times its measured worst case must fit inside the cut-off, for an actor to run in-process."""


class Runner(Protocol):
    place: str
    """Where the actor runs, in words."""
    warm_up_ns: int
    """How long `warm_up` may take, or 0 if there is no point in it."""

    def warm_up(self) -> None:
        """Bring the actor into the caches just before a tick. It changes nothing that the tick will see."""

    def act(self, cutoff_ns: int, advance: bool) -> Fault:
        """Fill the action from the observation, or say why not. `advance` first adopts the last recurrent state."""

    def close(self) -> None: ...


class NoActor:
    place = "nowhere"
    warm_up_ns = 0

    def warm_up(self) -> None:
        pass

    def act(self, cutoff_ns: int, advance: bool) -> Fault:
        return Fault.NO_ACTOR

    def close(self) -> None:
        pass


class InProcess:
    place = "in-process"

    def __init__(
        self,
        backend: Backend,
        observation: NDArray[np.float32],
        action: NDArray[np.float32],
        clock: Clock,
        worst_ns: int,
    ) -> None:
        self._evaluate = backend.bind(observation, action)
        self._advance = backend.advance if backend.recurrent else None
        self._now = clock.now
        self.warm_up_ns = worst_ns

    def warm_up(self) -> None:
        if self.warm_up_ns:
            self._evaluate()  # the same observation and state as last time, so the same results

    def act(self, cutoff_ns: int, advance: bool) -> Fault:
        if advance and self._advance:
            self._advance()
        self._evaluate()
        # This code's run time is bounded well inside the cut-off, so only the host can have made it late.
        return _ON_TIME if self._now() <= cutoff_ns else Fault.HOST_STALL

    def close(self) -> None:
        pass


_ON_TIME = Fault.NONE  # an enum member is slow to look up


def measure_worst_case(backend: Backend) -> int:
    """The longest evaluation after a pause, in ns. Of three rounds the best counts, to leave out the host's stalls."""
    observation = np.zeros(backend.observation_size, np.float32)
    evaluate = backend.bind(observation, np.zeros(backend.action_size, np.float32))
    random = np.random.default_rng(0)

    def timed(scale: float) -> int:
        observation[:] = random.normal(0, scale, observation.size)
        time.sleep(0.001)
        start_ns = time.monotonic_ns()
        evaluate()
        return time.monotonic_ns() - start_ns

    return min(max(timed(scale) for scale in (0, 1e-40, 0.1, 1, 10, 1e4)) for _ in range(3))
