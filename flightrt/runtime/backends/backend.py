"""What evaluates an actor's network, and the backends by name. Each is imported only when it is asked for."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray
from onnx import ModelProto

from flightrt.errors import InputError

if TYPE_CHECKING:
    from flightrt.policies.contract import Contract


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


class LoadedActor(Backend, Protocol):
    metadata: ModelProto | None

    @property
    def contract(self) -> Contract | None: ...


class ShowsContract:
    metadata: ModelProto | None = None
    """A model that holds the metadata of the backend's own, and nothing else."""

    @cached_property
    def contract(self) -> Contract | None:
        """What its inputs and outputs mean, if its file says. It is read on first use, so that loading stays quick."""
        from flightrt.policies.contract_files import stored_contract

        return None if self.metadata is None else stored_contract(self.metadata, "the actor's file")


def _native(model: ModelProto) -> LoadedActor:
    from flightrt.compiler.frontend.importer import import_graph
    from flightrt.runtime.backends.native import NativeBackend

    return NativeBackend(import_graph(model))


def _onnxruntime(model: ModelProto) -> LoadedActor:
    from flightrt.runtime.backends.onnx_runtime import OnnxRuntimeBackend

    return OnnxRuntimeBackend(model)


def _cuda(model: ModelProto) -> LoadedActor:
    from flightrt.runtime.backends.cuda import CudaBackend

    return CudaBackend(model)


BACKENDS: dict[str, Callable[[ModelProto], LoadedActor]] = {
    "native": _native,
    "onnxruntime": _onnxruntime,
    "cuda": _cuda,
}


def make_backend(model: ModelProto, name: str) -> LoadedActor:
    if name not in BACKENDS:
        raise InputError(f"There is no backend named {name!r}", f"Choose one of: {', '.join(BACKENDS)}")
    backend = BACKENDS[name](model)
    backend.metadata = ModelProto(metadata_props=model.metadata_props)
    return backend
