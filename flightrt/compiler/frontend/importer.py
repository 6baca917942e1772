"""Walks an ONNX graph, folding what is constant and compiling the rest."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, defs, helper, inliner, numpy_helper

from flightrt.compiler import limits
from flightrt.compiler.frontend import linear, recurrent, reductions
from flightrt.compiler.frontend.builder import FLOAT, GraphBuilder, Tensor, UnsupportedError, Value
from flightrt.compiler.frontend.elementwise import ARITHMETIC, LOGIC, truncate
from flightrt.compiler.frontend.folding import evaluate
from flightrt.compiler.graph import Graph, Vector
from flightrt.compiler.onnx_file import STANDARD_DOMAINS, describe, opset_version
from flightrt.compiler.passes import simplify
from flightrt.compiler.signature import REARRANGEMENTS, Port, Signature, find_signature, live_nodes
from flightrt.errors import InputError, one_line
from flightrt.tracing.scalar import equal, where

OLDEST_OPSET = 7  # before it, broadcasting followed other rules

_BOOL = np.dtype(np.bool_)
_LINEAR: dict[str, Callable[..., Any]] = {
    "DequantizeLinear": linear.dequantize_linear,
    "Gemm": linear.gemm,
    "MatMul": linear.matmul,
    "QuantizeLinear": linear.quantize_linear,
}
OPERATORS = frozenset(
    {*ARITHMETIC, *LOGIC, *_LINEAR, *REARRANGEMENTS, *reductions.OPERATORS, *recurrent.ACTIVATIONS}
    | {"Cast", "CastLike", "Dropout", "If", "LogSoftmax", "Shape", "Size", "Softmax"}
)
"""What may be applied to the observation. On constants, any operator of ONNX may."""


def import_graph(model: ModelProto, signature: Signature | None = None) -> Graph:
    """The compiler's graph for one evaluation of `model`."""
    return Importer(model, signature).graph()


def flatten_functions(model: ModelProto) -> ModelProto:
    return inliner.inline_local_functions(model) if model.functions else model


def opset_of(model: ModelProto) -> int:
    opset = opset_version(model)
    if not OLDEST_OPSET <= opset <= defs.onnx_opset_version():
        raise InputError(
            f"The policy uses ONNX opset {opset}",
            f"Export it with an opset from {OLDEST_OPSET} to {defs.onnx_opset_version()}",
        )
    return opset


def attributes_of(node: NodeProto) -> dict[str, Any]:
    def plain(attribute: AttributeProto) -> Any:
        if attribute.type == AttributeProto.STRINGS:
            return [text.decode() for text in attribute.strings]
        value = helper.get_attribute_value(attribute)
        return value.decode() if isinstance(value, bytes) else value

    return {attribute.name: plain(attribute) for attribute in node.attribute}


class Importer:
    def __init__(self, model: ModelProto, signature: Signature | None = None) -> None:
        model = flatten_functions(model)
        self._opset = opset_of(model)
        self._signature = signature = signature or find_signature(model)
        self._builder = GraphBuilder()
        self._values: dict[str, Any] = {}
        self._room = limits.WEIGHTS
        self._observation = self._declare(signature.observations)
        self._state = self._declare(signature.states)
        self._results = self._walk(model.graph, signature.outputs)

    def value(self, name: str) -> Value:
        """An array if `name` is a constant, and otherwise a tensor."""
        value: Value = linear.real(self._values[name])
        return value

    def graph(self) -> Graph:
        self._signature.check_next_states(value.size for value in self._results[1:])
        if not self._results[0].size:
            raise InputError(f"The action '{self._signature.action}' is empty", "Export the policy again")
        action, *next_state = (self._builder.span(value) for value in self._results)
        return simplify(Graph(self._observation, self._state, tuple(self._builder.steps), action, tuple(next_state)))

    def _declare(self, ports: Sequence[Port]) -> Vector:
        vector = Vector(sum(port.size for port in ports))
        rest = self._builder.declare(vector)
        for port in ports:
            self._values[port.name], rest = rest[: port.size].reshape(port.shape), rest[port.size :]
        return vector

    def _walk(self, graph: GraphProto, outputs: Sequence[str]) -> list[Value]:
        nodes, needed = live_nodes(graph, outputs)
        for tensor in (tensor for tensor in graph.initializer if tensor.name in needed):
            self._spend(math.prod(tensor.dims))
            try:
                self._values[tensor.name] = numpy_helper.to_array(tensor)
            except (ValueError, TypeError, KeyError) as error:
                raise InputError(
                    f"The weights '{tensor.name}' are damaged: {error}", "Export the policy again"
                ) from None
        for node in nodes:
            try:
                results = self._apply(node, [self._find(name) if name else None for name in node.input], self._opset)
                if needed.intersection(node.output[len(results) :]):
                    raise UnsupportedError("is asked for an output that only training needs")
            except InputError:
                raise
            except UnsupportedError as error:
                raise InputError(
                    f"Cannot compile {describe(node)}: it {error}",
                    "Export the policy without it, or use the onnxruntime backend",
                ) from None
            except Exception as error:  # numpy and onnx each report an ill-formed node in many ways
                raise InputError(
                    f"Cannot make sense of {describe(node)}: {one_line(error)}", "Export the policy again"
                ) from error
            self._values.update(zip(node.output, results, strict=False))
        return [linear.real(self._find(name)) for name in outputs]

    def _find(self, name: str) -> Any:
        if name not in self._values:
            raise InputError(f"The policy uses '{name}' before anything computes it", "Export it again")
        return self._values[name]

    def _spend(self, constants: int) -> None:
        self._room -= constants
        limits.check_limit(limits.WEIGHTS - self._room, limits.WEIGHTS, "weights")

    def _operator(self, name: str, *inputs: Any, **attributes: Any) -> Any:
        return self._apply(helper.make_node(name, [], ["result"], **attributes), inputs, recurrent.OPSET)[0]

    def _apply(self, node: NodeProto, inputs: Sequence[Any], opset: int) -> Sequence[Any]:
        name, attributes, builder = node.op_type, attributes_of(node), self._builder
        if node.domain not in STANDARD_DOMAINS or not defs.has(name):
            raise UnsupportedError("is not a standard ONNX operator")
        if name not in ("Gemm", "MatMul"):
            inputs = [linear.real(value) for value in inputs]
        if (results := self._apply_structural(name, inputs, attributes)) is not None:
            return results
        if name != "DequantizeLinear" and not any(isinstance(linear.real(value), Tensor) for value in inputs):
            results = evaluate(node, [linear.real(value) for value in inputs], opset, limits.WEIGHTS)
            self._spend(0 if name in ("Transpose", "Reshape") else sum(result.size for result in results))
            return results

        if name in REARRANGEMENTS:
            return self._rearrange(node, inputs, opset)
        if name in recurrent.ACTIVATIONS:
            return recurrent.expand_recurrent(self._operator, name, inputs[0].shape, inputs, **attributes)
        if name in ("Cast", "CastLike"):
            wanted = helper.tensor_dtype_to_np_dtype(attributes["to"]) if name == "Cast" else inputs[1].dtype
            return [self._cast(inputs[0], wanted)]
        if name not in OPERATORS:
            raise UnsupportedError("is not an operator that the native backend supports")
        if name in _LINEAR:
            return [_LINEAR[name](builder, *inputs, **attributes)]
        if name in LOGIC:
            return [builder.map(partial(LOGIC[name], **attributes), *inputs, dtype=_BOOL)]
        dtype = inputs[1 if name == "Where" else 0].dtype
        if dtype.kind in "iu" and name != "Where":
            raise UnsupportedError("does integer arithmetic on the observation")
        if name in ARITHMETIC:
            return [self._map(partial(ARITHMETIC[name], **attributes), inputs, dtype)]
        if name in ("Softmax", "LogSoftmax"):
            axis = attributes.get("axis", -1 if opset >= 13 else 1)
            axes = (axis,) if opset >= 13 else reductions.trailing_axes(inputs[0], axis)
            return [reductions.softmax(builder, inputs[0], axes, name == "LogSoftmax")]
        result = reductions.OPERATORS[name](builder, *inputs, **attributes)
        return result if isinstance(result, tuple) else [result]

    def _apply_structural(self, name: str, inputs: Sequence[Any], attributes: dict[str, Any]) -> list[Any] | None:
        """The outputs of a node that computes nothing, whether or not its inputs are constant."""
        match name:
            case "Constant" if "value" in attributes:
                self._spend(math.prod(attributes["value"].dims))
                return [numpy_helper.to_array(attributes["value"])]
            case "Shape":
                return [np.array(inputs[0].shape[attributes.get("start") : attributes.get("end")], np.int64)]
            case "Size":
                return [np.array(inputs[0].size, np.int64)]
            case "Dropout" if len(inputs) > 2 and inputs[2] is not None and np.any(inputs[2]):
                raise UnsupportedError("is in training mode, and so samples")
            case "Dropout" | "Identity":
                return [inputs[0]]
            case "If" if isinstance(inputs[0], Tensor):
                raise UnsupportedError("branches on the observation")
            case "If":
                branch = attributes["then_branch" if inputs[0].item() else "else_branch"]
                return self._walk(branch, [output.name for output in branch.output])
        return None

    def _map(self, function: Callable[..., Any], inputs: Sequence[Any], dtype: np.dtype[Any]) -> Value:
        def with_gaps(*scalars: Any) -> Any:
            given = iter(scalars)
            return function(*(None if value is None else next(given) for value in inputs))

        return self._builder.map(with_gaps, *(value for value in inputs if value is not None), dtype=dtype)

    def _cast(self, x: Value, dtype: np.dtype[Any]) -> Value:
        if not isinstance(x, Tensor):
            return x.astype(dtype)
        if dtype in (np.float32, np.float64):
            return Tensor(x.elements, FLOAT)
        if dtype == _BOOL:
            return self._builder.map(lambda x: where(equal(x, 0.0), 0.0, 1.0), x, dtype=dtype)
        if dtype in (np.int32, np.int64):
            return self._builder.map(truncate, x, dtype=dtype)
        raise UnsupportedError(f"converts to {dtype.name}")

    def _rearrange(self, node: NodeProto, inputs: Sequence[Any], opset: int) -> list[Value]:
        """Run the node on the numbers of its data's elements."""
        if attributes_of(node).get("reduction", "none") != "none":
            raise UnsupportedError("combines the values that it scatters")
        if node.op_type == "Pad":
            node, inputs, opset = _with_explicit_fill(node, inputs, opset)
        data = range(len(inputs))[REARRANGEMENTS[node.op_type]]
        if any(isinstance(value, Tensor) for index, value in enumerate(inputs) if index not in data):
            raise UnsupportedError("takes a shape or an index from the observation")
        numbered = [self._builder.tensor(v).elements if i in data else v for i, v in enumerate(inputs)]
        return [Tensor(result, inputs[0].dtype) for result in evaluate(node, numbered, opset, limits.VALUES)]


def _with_explicit_fill(node: NodeProto, inputs: Sequence[Any], opset: int) -> tuple[NodeProto, list[Any], int]:
    """A Pad whose fill is an input, as from opset 11, so that it can be numbered like the data."""
    attributes = attributes_of(node)
    x, pads, fill, *axes = [*inputs, None, None][: max(len(inputs), 3)]
    pads = np.array(attributes.pop("pads"), np.int64) if pads is None else pads
    fill = np.array(attributes.pop("value", 0.0), np.float32) if fill is None else fill
    return helper.make_node("Pad", [], node.output, **attributes), [x, pads, fill, *axes], max(opset, 11)
