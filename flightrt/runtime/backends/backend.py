"""What evaluates an actor's network, and the backends by name. Each is imported only when it is asked for."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from flightrt.errors import InputError

if TYPE_CHECKING:
    from onnx import ModelProto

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
    metadata: dict[str, str] | None

    @property
    def contract(self) -> Contract | None: ...


class ShowsContract:
    metadata: dict[str, str] | None = None
    """That of its file."""

    @cached_property
    def contract(self) -> Contract | None:
        """What its inputs and outputs mean, if its file says. It is read on first use, so that loading stays quick."""
        from flightrt.compiler.onnx_file import CONTRACT_KEY
        from flightrt.policies.contract_files import parse_contract

        text = (self.metadata or {}).get(CONTRACT_KEY)
        return None if text is None else parse_contract(text, "the actor's file")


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
    backend.metadata = _metadata(model)
    return backend


def load_backend(path: Path, name: str) -> LoadedActor:
    if name == "native":
        return _load_native(path)
    from flightrt.compiler.onnx_file import read_model
    from flightrt.compiler.trimming import trim

    trim(model := read_model(path))
    return make_backend(model, name)


def _load_native(path: Path) -> LoadedActor:
    from flightrt.compiler.cache import CacheEntry, CompiledPolicy
    from flightrt.compiler.policy_bytes import PolicyBytes
    from flightrt.runtime.backends.native import NativeBackend

    policy = PolicyBytes(path)
    entry = CacheEntry(policy)
    if (compiled := entry.read()) is None:
        from flightrt.compiler.frontend.importer import import_graph
        from flightrt.compiler.native_code import compile_network
        from flightrt.compiler.onnx_file import parse_model
        from flightrt.compiler.trimming import trim

        trim(model := parse_model(policy))
        compiled = CompiledPolicy(compile_network(import_graph(model)), _metadata(model))
        entry.write(compiled)
    backend = NativeBackend(compiled.network)
    backend.metadata = compiled.metadata
    return backend


def _metadata(model: ModelProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in reversed(model.metadata_props)}  # of two with one key, the first counts
