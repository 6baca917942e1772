"""What evaluates an actor's network, and the backends by name. Each is imported only when it is asked for."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray
from onnx import ModelProto

from flightrt.errors import InputError


class Backend(Protocol):
    name: str
    """As given to `--backend`."""
    precision: str
    """Of the weights: "fp32" or "int8"."""
    bounded: bool
    """Whether an evaluation is a fixed list of instructions, which cannot block, allocate or raise."""
    recurrent: bool
    observation_size: int
    action_size: int

    def __call__(self, observation: ArrayLike, /) -> NDArray[np.float32]:
        """The action, in a new array. Recurrent state advances."""

    def reset(self) -> None:
        """Clear the recurrent state."""

    def bind(self, observation: NDArray[np.float32], action: NDArray[np.float32]) -> Callable[[], None]:
        """The cheapest way to evaluate one flat buffer into another, again and again.

        Such an evaluation leaves the recurrent state as it is, until `advance`.
        """

    def advance(self) -> None:
        """Adopt the recurrent state that the last bound evaluation computed."""


def _native(model: ModelProto) -> Backend:
    from flightrt.compiler.frontend.importer import import_graph
    from flightrt.runtime.backends.native import NativeBackend

    return NativeBackend(import_graph(model))


def _onnxruntime(model: ModelProto) -> Backend:
    from flightrt.runtime.backends.onnx_runtime import OnnxRuntimeBackend

    return OnnxRuntimeBackend(model)


def _cuda(model: ModelProto) -> Backend:
    from flightrt.runtime.backends.cuda import CudaBackend

    return CudaBackend(model)


BACKENDS: dict[str, Callable[[ModelProto], Backend]] = {"native": _native, "onnxruntime": _onnxruntime, "cuda": _cuda}


def make_backend(model: ModelProto, name: str) -> Backend:
    if name not in BACKENDS:
        raise InputError(f"There is no backend named {name!r}", f"Choose one of: {', '.join(BACKENDS)}")
    return BACKENDS[name](model)
