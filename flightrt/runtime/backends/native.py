"""The backend that compiles the network for this computer."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Never

import numpy as np
from numpy.typing import NDArray

from flightrt.compiler.calls import Call
from flightrt.compiler.native import CompiledNetwork, NativeNetwork
from flightrt.runtime.backends.backend import ShowsContract
from flightrt.runtime.backends.samples import SampleFeeder, check_buffer

if TYPE_CHECKING:
    from flightrt.compiler.graph import Graph
    from flightrt.compiler.targets import Target


class NativeBackend(partial[NDArray[np.float32]], ShowsContract):
    """A `partial` of a builtin, because a `__call__` of its own would put a Python frame in every call."""

    name = "native"
    bounded = True
    precision: str
    recurrent: bool
    observation_size: int
    action_size: int
    _code: NativeNetwork

    def __new__(cls, network: Graph | CompiledNetwork, target: Target | None = None) -> NativeBackend:
        code = NativeNetwork(network, target)
        self = super().__new__(cls, code.builtin.bind(SampleFeeder(*code.buffers, code.step)))
        self._code = code
        self.precision = code.precision
        self.recurrent = code.states.size > 0
        self.observation_size, self.action_size = code.observation_size, code.action_size
        return self

    def __repr__(self) -> str:
        return f"<native {self.precision} actor, {self.observation_size} to {self.action_size} values>"

    def __reduce__(self) -> Never:
        raise TypeError("A compiled actor cannot be copied or pickled. Call load_actor again instead.")

    def reset(self) -> None:
        self._code.reset()

    def bind(self, observation: NDArray[np.float32], action: NDArray[np.float32]) -> Callable[[], None]:
        return self.evaluation(observation, action).run

    def evaluation(self, observation: NDArray[np.float32], action: NDArray[np.float32]) -> Call:
        """What `bind` runs, in the form that can be chained with other native calls."""
        check_buffer(observation, self.observation_size)
        check_buffer(action, self.action_size)
        return self._code.evaluation(observation, action)

    def advance_if(self, flag: object) -> Call:
        return self._code.advance_if(flag)

    def advance(self) -> None:
        self._code.advance.run()
