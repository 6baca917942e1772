"""The backend that leaves the network to an NVIDIA GPU. It never falls back to the CPU."""

import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from importlib.util import find_spec
from typing import Any, Protocol

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnx import ModelProto

from flightrt.compiler.frontend.importer import import_graph
from flightrt.compiler.reference import Reference
from flightrt.compiler.signature import find_signature
from flightrt.errors import InputError, one_line
from flightrt.runtime.backends.onnx_runtime import OnnxRuntimeBackend

TENSORRT, CUDA = "TensorrtExecutionProvider", "CUDAExecutionProvider"


class NoGpuError(InputError):
    def __init__(self, reasons: list[str]) -> None:
        super().__init__(
            f"No CUDA GPU can run the policy here ({'; '.join(reasons)})",
            "A GPU needs onnxruntime-gpu or a CUDA build of torch. The native backend needs neither",
        )
        self.reasons = reasons


class Engine(Protocol):
    def evaluate(self, observation: NDArray[Any], state: NDArray[Any], next_state: NDArray[Any]) -> list[NDArray[Any]]:
        """As `Reference.evaluate`, from this computer's memory and back to it."""


class _Provider(Reference):
    """ONNX Runtime with every node on the GPU, through the first of `providers`."""

    def __init__(self, model: ModelProto, providers: tuple[str, ...]) -> None:
        if providers[0] not in onnxruntime.get_available_providers():
            raise RuntimeError("not in this build of ONNX Runtime")
        signature = find_signature(model)
        super().__init__(model, signature)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        with redirect_stdout(sys.stderr):  # where it prints that a provider has failed
            self._session = onnxruntime.InferenceSession(model.SerializeToString(), options, list(providers))
        self._session.disable_fallback()
        if self._session.get_providers()[0] != providers[0]:
            raise RuntimeError("it found no GPU, or not the libraries that it needs")
        self._run(np.zeros(signature.observation_size), np.zeros(signature.state_size))


def _torch(model: ModelProto) -> Engine:
    if not find_spec("torch"):
        raise RuntimeError("not installed")
    from flightrt.runtime.backends.cuda_torch import CapturedNetwork, require_gpu

    require_gpu()
    return CapturedNetwork(import_graph(model))


ENGINES: dict[str, Callable[[ModelProto], Engine]] = {
    "tensorrt": partial(_Provider, providers=(TENSORRT, CUDA)),
    "onnxruntime": partial(_Provider, providers=(CUDA,)),
    "torch": _torch,
}


class CudaBackend(OnnxRuntimeBackend):
    """Through the first of `engines` that works. State and non-finite input are handled as on the CPU."""

    name = "cuda"

    def __init__(self, model: ModelProto, engines: tuple[str, ...] = tuple(ENGINES)) -> None:
        super().__init__(model)
        # Newer GPUs otherwise multiply with a 10-bit mantissa, which a contract's test vectors would not pass.
        os.environ.setdefault("NVIDIA_TF32_OVERRIDE", "0")
        self.engine, self._engine = _first_working(model, engines)

    def _bind_network(self, observation: NDArray[np.float32], action: NDArray[np.float32]) -> Callable[[], None]:
        def run() -> None:
            action[:] = self._engine.evaluate(observation, self._state, self._next_state)[0]

        return run


def _first_working(model: ModelProto, engines: tuple[str, ...]) -> tuple[str, Engine]:
    refusals = []
    for name in engines:
        try:
            return name, ENGINES[name](model)
        except Exception as error:  # drivers' and libraries' errors have no common base
            reason = error.cause if isinstance(error, InputError) else one_line(error)
            refusals.append(f"{name}: {reason:.200}")
    raise NoGpuError(refusals)
