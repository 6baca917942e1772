"""A model under ONNX Runtime, which is the reference for what it computes."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnx import ModelProto

from flightrt.compiler.signature import Port, Signature
from flightrt.errors import InputError, one_line

_Vector = NDArray[np.float32]


def open_session(model: ModelProto, *, optimized: bool = True) -> Any:
    """A session on one thread, which is idle between calls. The defaults spin on every core."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    if not optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.inter_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


class Reference:
    """Evaluates `model` on flat vectors. `watched` names further outputs to return."""

    def __init__(self, model: ModelProto, signature: Signature, watched: Sequence[str] = ()) -> None:
        self._signature = signature
        self._outputs = [*signature.outputs, *watched]
        self._idle = {port.name: np.zeros(port.shape, port.dtype) for port in signature.idle}
        try:
            self._session = open_session(model)
            trial = self._run(np.zeros(signature.observation_size), np.zeros(signature.state_size))
        except Exception as error:  # its errors have no common base
            raise InputError(f"ONNX Runtime cannot run the policy: {one_line(error)}", "Export it again") from None
        signature.check_next_states(value.size for value in trial[1 : len(signature.outputs)])
        self.action_size: int = trial[0].size
        self.action_shape: tuple[int, ...] = trial[0].shape
        self._results = [Port(name, x.shape, x.dtype) for name, x in zip(signature.outputs, trial, strict=False)]

    def bind(self, observation: _Vector, state: _Vector, action: _Vector, next_state: _Vector) -> Callable[[], None]:
        """An evaluation that reads and writes these four in place, but for any port that is not float32."""
        binding, signature = self._session.io_binding(), self._signature
        inputs = [*_views(observation, signature.observations), *_views(state, signature.states)]
        outputs = [*_views(action, self._results[:1]), *_views(next_state, self._results[1:])]
        feeds = dict(self._idle)
        results: dict[str, NDArray[Any]] = {}
        for arrays, views in ((feeds, inputs), (results, outputs)):
            for port, view in views:
                arrays.setdefault(port.name, view.astype(port.dtype, copy=False))
        for bind, arrays in ((binding.bind_ortvalue_input, feeds), (binding.bind_ortvalue_output, results)):
            for name, array in arrays.items():
                bind(name, onnxruntime.OrtValue.ortvalue_from_numpy(array))
        before = [(feeds[port.name], view) for port, view in inputs if feeds[port.name] is not view]
        after = [(view, results[port.name]) for port, view in outputs if results[port.name] is not view]
        binding.arrays = feeds, results  # it holds only their addresses
        run = partial(self._session.run_with_iobinding, binding)

        def run_and_convert() -> None:
            for target, source in before:
                target[...] = source
            run()
            for target, source in after:
                target[...] = source

        return run_and_convert if before or after else run

    def evaluate(self, observation: NDArray[Any], state: NDArray[Any], next_state: NDArray[Any]) -> list[NDArray[Any]]:
        """The action and then the watched values. `next_state` is filled, and may be `state` itself."""
        action, *rest = self._run(observation, state)
        count = len(self._signature.states)
        if count:
            next_state[:] = np.concatenate([value.ravel() for value in rest[:count]])
        return [action.ravel(), *rest[count:]]

    def _run(self, observation: NDArray[Any], state: NDArray[Any]) -> list[NDArray[Any]]:
        feeds = _split(observation, self._signature.observations) | _split(state, self._signature.states)
        # Older releases return an output that is also an input as a view, which does not keep the feed alive.
        return [result.copy() for result in self._session.run(self._outputs, feeds | self._idle)]


def _views(vector: NDArray[Any], ports: Sequence[Port]) -> Iterator[tuple[Port, NDArray[Any]]]:
    start = 0
    for port in ports:
        yield port, vector[start : start + port.size].reshape(port.shape)
        start += port.size


def _split(vector: NDArray[Any], ports: Sequence[Port]) -> dict[str, NDArray[Any]]:
    return {port.name: view.astype(port.dtype) for port, view in _views(vector, ports)}
