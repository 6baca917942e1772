"""The backend that leaves the network to ONNX Runtime."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray
from onnx import ModelProto

from flightrt.compiler.reference import Reference
from flightrt.compiler.signature import find_signature, precision_of
from flightrt.runtime.backends.backend import ShowsContract
from flightrt.runtime.backends.samples import SampleFeeder, check_buffer


class OnnxRuntimeBackend(ShowsContract):
    name = "onnxruntime"
    bounded = False

    def __init__(self, model: ModelProto) -> None:
        signature = find_signature(model)
        self._reference = Reference(model, signature)
        self.precision = precision_of(model)
        self.recurrent = bool(signature.states)
        self.observation_size = signature.observation_size
        self.action_size = self._reference.action_size
        self._state, self._next_state = np.zeros((2, signature.state_size), np.float32)
        buffers = np.zeros(self.observation_size, np.float32), np.zeros(self.action_size, np.float32)
        self._evaluate = self.bind(*buffers)
        self._feed = SampleFeeder(*buffers, self._step if self.recurrent else self._evaluate).__call__

    def __call__(self, observation: ArrayLike, /) -> NDArray[np.float32]:
        return self._feed(observation)

    def reset(self) -> None:
        self._state[:] = self._next_state[:] = 0

    def bind(self, observation: NDArray[np.float32], action: NDArray[np.float32]) -> Callable[[], None]:
        check_buffer(observation, self.observation_size)
        check_buffer(action, self.action_size)
        state, next_state = self._state, self._next_state
        run, isfinite = self._bind_network(observation, action), np.isfinite

        def evaluate() -> None:
            if 0 in isfinite(observation).tobytes():  # several times as quick as `all`
                action[:], next_state[:] = np.nan, state
            else:
                run()

        return evaluate

    def _bind_network(self, observation: NDArray[np.float32], action: NDArray[np.float32]) -> Callable[[], None]:
        return self._reference.bind(observation, self._state, action, self._next_state)

    def advance(self) -> None:
        self._state[:] = self._next_state

    def _step(self) -> None:
        self._evaluate()
        self.advance()
