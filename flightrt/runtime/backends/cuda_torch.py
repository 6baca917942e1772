"""The compiler's graph as torch operations, and those as one CUDA graph with its copies."""

from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from flightrt.compiler.graph import Dense, Graph, Map, Reduce, Reduction, Span, Step, Vector
from flightrt.tracing.scalar import Expr, Op, Scalar, in_order

_OPERATIONS: dict[Op, Callable[..., Tensor]] = {
    Op.ADD: torch.add,
    Op.SUB: torch.sub,
    Op.MUL: torch.mul,
    Op.DIV: torch.div,
    Op.NEG: torch.neg,
    Op.ABS: torch.abs,
    Op.SQRT: torch.sqrt,
    Op.ROUND: torch.round,
    Op.POW2: torch.exp2,
    Op.LESS: torch.lt,
    Op.LESS_EQUAL: torch.le,
    Op.EQUAL: torch.eq,
    Op.AND: torch.logical_and,
    Op.OR: torch.logical_or,
    Op.NOT: torch.logical_not,
    Op.SELECT: torch.where,
}
_WARM_UP_RUNS = 3


def require_gpu() -> None:
    if not torch.cuda.is_available():
        raise RuntimeError("it finds no GPU" if torch.version.cuda else "this build has no CUDA")


class TorchNetwork:
    """From observation and state, end to end, to action and next state.

    Constants reach the device in the first call. Later ones copy nothing, and so can be captured.
    """

    def __init__(self, graph: Graph, device: str) -> None:
        self._graph, self._device = graph, device
        self._constants: dict[object, Tensor] = {}

    def __call__(self, inputs: Tensor) -> Tensor:
        graph = self._graph
        values = {
            graph.observation: inputs[: graph.observation.size],
            graph.state: inputs[graph.observation.size :],
        }
        read = partial(self._read, values)
        for step in graph.steps:
            values[step.target] = self._compute(step, read)
        return torch.cat([read(span) for span in graph.results])

    def _constant(self, key: object, value: Any, dtype: torch.dtype = torch.float32) -> Tensor:
        if key not in self._constants:
            self._constants[key] = torch.from_numpy(np.array(value)).to(self._device, dtype)
        return self._constants[key]

    def _read(self, values: dict[Vector, Tensor], span: Span) -> Tensor:
        vector = span.vector
        whole = values[vector] if vector.data is None else self._constant(vector, vector.data)
        return whole[span.start : span.start + span.size]

    def _compute(self, step: Step, read: Callable[[Span], Tensor]) -> Tensor:
        if isinstance(step, Dense):
            # torch has no integer product on a GPU, and float64 holds every int32 sum exactly.
            dtype = torch.float64 if step.weights.dtype == np.int8 else torch.float32
            return torch.mv(
                self._constant(id(step.weights), step.weights, dtype), read(step.reads[0]).to(dtype)
            ).float()
        if isinstance(step, Map):
            return self._map(step.body, read).float().expand(step.target.size)
        if isinstance(step, Reduce):
            rows = read(step.source).reshape(step.target.size, -1)
            return rows.sum(1) if step.reduction is Reduction.SUM else rows.amax(1)
        joined = torch.cat([read(span) for span in step.reads])
        return joined if step.indices is None else joined[self._constant(step, step.indices, torch.int64)]

    def _map(self, body: Scalar, read: Callable[[Span], Tensor]) -> Tensor:
        values: dict[Expr, Tensor] = {}

        def value(scalar: Scalar) -> Tensor:
            if isinstance(scalar, Expr):
                return values[scalar]
            # One element, not a bare number: torch would divide by that through its reciprocal, and round otherwise.
            return self._constant(repr(scalar), [scalar], torch.bool if isinstance(scalar, bool) else torch.float32)

        for expr in in_order([body]):
            is_input = expr.op is Op.INPUT
            values[expr] = read(cast(Span, expr.source)) if is_input else _OPERATIONS[expr.op](*map(value, expr.args))
        return value(body)


class CapturedNetwork:
    """One replay copies the inputs from pinned memory, evaluates them, and copies the results back."""

    def __init__(self, graph: Graph) -> None:
        self._network = TorchNetwork(graph, "cuda")
        inputs = torch.zeros(graph.observation.size + graph.state.size, pin_memory=True)
        outputs = torch.zeros(graph.action.size + graph.state.size, pin_memory=True)
        self._observation, self._state = np.split(inputs.numpy(), [graph.observation.size])
        self._action, self._next_state = np.split(outputs.numpy(), [graph.action.size])

        def run() -> None:
            outputs.copy_(self._network(inputs.to("cuda", non_blocking=True)), non_blocking=True)

        # torch asks for a warm-up on a side stream before a capture.
        with torch.cuda.stream(torch.cuda.Stream()):
            for _ in range(_WARM_UP_RUNS):
                run()
        torch.cuda.synchronize()
        self._captured = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._captured):
            run()

    def evaluate(self, observation: NDArray[Any], state: NDArray[Any], next_state: NDArray[Any]) -> list[NDArray[Any]]:
        self._observation[:], self._state[:] = observation, state
        self._captured.replay()
        torch.cuda.current_stream().synchronize()
        next_state[:] = self._next_state
        return [self._action]
