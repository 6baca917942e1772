"""A float TFLite model, such as PX4's mc_nn_control loads, as ONNX that is checked against LiteRT."""

import math
import struct
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from flightrt.compiler import limits
from flightrt.compiler.reference import open_session
from flightrt.errors import InputError, one_line
from flightrt.export.checkpoints.conversion import Conversion
from flightrt.export.checkpoints.pickles import count_elements, refusing_damage
from flightrt.export.network import INPUT, OPSET, OUTPUT, require_finite
from flightrt.export.parity import TOLERANCE, distance


def _names_of(enumeration: type) -> dict[int, str]:
    return {code: name for name, code in vars(enumeration).items() if name.isupper()}


_OPERATORS, _FUSED, _TYPES = map(_names_of, (schema.BuiltinOperator, schema.ActivationFunctionType, schema.TensorType))
_READABLE_TYPES = ("FLOAT32", "FLOAT16", "INT32", "INT64", "BOOL")
# Operators that ONNX has under another name, with the same inputs.
_RENAMED = {
    **{name.upper(): name for name in ("Abs", "Add", "Cos", "Div", "Elu", "Equal", "Exp", "Greater", "Less", "Log")},
    **{name.upper(): name for name in ("Mul", "Neg", "Pow", "PRelu", "Relu", "Sin", "Sqrt", "Sub", "Tanh")},
    "GREATER_EQUAL": "GreaterOrEqual",
    "LESS_EQUAL": "LessOrEqual",
    "LOGICAL_NOT": "Not",
    "HARD_SWISH": "HardSwish",
    "LOGICAL_AND": "And",
    "LOGICAL_OR": "Or",
    "LOGISTIC": "Sigmoid",
    "MAXIMUM": "Max",
    "MINIMUM": "Min",
    "SELECT": "Where",
    "SELECT_V2": "Where",
    "NONE": "Identity",
}
_CLIPS = {"RELU6": (0, 6), "RELU_0_TO_1": (0, 1), "RELU_N1_TO_1": (-1, 1)}
_REDUCTIONS = {"MEAN": "ReduceMean", "SUM": "ReduceSum", "REDUCE_MAX": "ReduceMax", "REDUCE_MIN": "ReduceMin"}
_FROM_THE_SOURCE = "Export the checkpoint or the module that it was converted from"
_SPREADS = np.geomspace(0.01, 3, 32)


def convert_tflite(content: bytes, path: Path) -> Conversion:
    try:
        # The interpreter verifies the file's structure, and so comes before our own reading of it.
        resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        interpreter = Interpreter(model_content=content, experimental_op_resolver_type=resolver)
    except ValueError as fault:
        raise InputError(
            f"LiteRT cannot load {path} ({one_line(fault)[:300]})", "Copy it again if it is damaged, or upgrade LiteRT"
        ) from None
    with refusing_damage(path, "TFLite model"):
        try:
            translation = _Translation(schema.ModelT.InitFromPackedBuf(content, 0))
            model = translation.finish()
            error = _distance_from(interpreter, model)
        except (RuntimeError, struct.error) as fault:
            raise ValueError(one_line(fault)) from fault
    if error > TOLERANCE:
        raise InputError(f"The graph read from {path} is off from LiteRT's own result by {error:.2g}", _FROM_THE_SOURCE)
    summary = (
        f"TFLite network of {len(translation.operators)} operators ({', '.join(dict.fromkeys(translation.operators))})"
    )
    return Conversion(model, summary, (), None)


class _Translation:
    """Every tensor keeps the fixed shape that the file gives it."""

    def __init__(self, saved: Any) -> None:
        self._saved, self._graph = saved, saved.subgraphs[0]
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._values: dict[int, str] = {}
        self._widened: dict[int, NDArray[Any]] = {}
        self.operators: list[str] = []
        limits.check_limit(len(self._graph.operators), limits.NODES, "nodes")
        limits.check_limit(
            sum(count_elements(self._shape(index)) for index in range(len(self._graph.tensors))),
            limits.WEIGHTS,
            "weights and values",
        )
        for index, tensor in enumerate(self._graph.tensors):
            if tensor.isVariable or _TYPES[tensor.type] == "RESOURCE":
                raise InputError("The model keeps its memory in variables, which do not export", _FROM_THE_SOURCE)
            self._dtype(index)

    def finish(self) -> ModelProto:
        inputs, outputs = self._port_names("inputs", INPUT), self._port_names("outputs", OUTPUT)
        self._values |= inputs
        for operator in self._graph.operators:
            code = self._saved.operatorCodes[operator.opcodeIndex]
            self.operators.append(name := _OPERATORS[max(code.builtinCode, code.deprecatedBuiltinCode)])
            results = self._translate(name, list(operator.inputs), list(operator.outputs), operator.builtinOptions)
            if fused := getattr(operator.builtinOptions, "fusedActivationFunction", 0):
                self.operators.append(_FUSED[fused])
                results = [self._elementwise(_FUSED[fused], results, None)]
            self._values.update(zip(operator.outputs, results, strict=True))
        self._nodes += [helper.make_node("Identity", [self._value(index)], [name]) for index, name in outputs.items()]
        sources, sinks = (
            [
                helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(self._dtype(i)), self._shape(i))
                for i, name in ports.items()
            ]
            for ports in (inputs, outputs)
        )
        graph = helper.make_graph(self._nodes, "actor", sources, sinks, self._constants)
        return helper.make_model_gen_version(
            graph, opset_imports=[helper.make_opsetid("", OPSET)], producer_name="flightrt"
        )

    def _port_names(self, side: str, only: str) -> dict[int, str]:
        """Several go by the names in the signature, which are the ones that their author gave."""
        indices = list(getattr(self._graph, side))
        named = {
            e.tensorIndex: e.name for signature in self._saved.signatureDefs or () for e in getattr(signature, side)
        }
        names = [named.get(index, self._graph.tensors[index].name).decode() for index in indices]
        return dict(zip(indices, names if len(names) > 1 else [only], strict=True))

    def _translate(self, name: str, inputs: list[int], outputs: list[int], options: Any) -> list[str]:
        add, value = self._add, self._value
        match name:
            case "FULLY_CONNECTED":
                weights = self._array(inputs[1])
                bias = self._array(inputs[2]) if inputs[2:] and inputs[2] >= 0 else np.zeros(len(weights), np.float32)
                rows = self._reshape(inputs[0], (count_elements(self._shape(inputs[0])) // weights.shape[1], -1))
                result = add("Gemm", rows, weights, bias, transB=1)
                if len(self._shape(outputs[0])) != 2:
                    result = add("Reshape", result, np.array(self._shape(outputs[0]), np.int64))
            case "BATCH_MATMUL":
                factors = []
                for index, transposed in zip(inputs, (options.adjX, options.adjY), strict=True):
                    *batch, row, column = range(len(self._shape(index)))
                    factors.append(
                        add("Transpose", value(index), perm=[*batch, column, row]) if transposed else value(index)
                    )
                result = add("MatMul", *factors)
            case "RESHAPE" | "SQUEEZE" | "EXPAND_DIMS":
                result = self._reshape(inputs[0], self._shape(outputs[0]))
            case "BROADCAST_TO":
                result = add("Expand", value(inputs[0]), np.array(self._shape(outputs[0]), np.int64))
            case "CONCATENATION":
                result = add("Concat", *map(value, inputs), axis=options.axis)
            case "PACK":
                result = add(
                    "Concat", *(add("Unsqueeze", value(i), np.array([options.axis])) for i in inputs), axis=options.axis
                )
            case "SLICE" | "STRIDED_SLICE" | "SPLIT" | "SPLIT_V" | "UNPACK" | "TRANSPOSE":
                source = inputs[name == "SPLIT"]
                flat = self._reshape(source, (-1,))
                places = np.arange(math.prod(self._shape(source))).reshape(self._shape(source))
                parts = self._rearrange(name, places, [self._array(i) for i in inputs if i != source], options)
                return [
                    add("Gather", flat, part.reshape(self._shape(i))) for part, i in zip(parts, outputs, strict=True)
                ]
            case _ if name in _REDUCTIONS:
                axes = self._array(inputs[1]).astype(np.int64).ravel()
                result = add(_REDUCTIONS[name], value(inputs[0]), axes, keepdims=int(options.keepDims))
            case "CAST":
                result = add("Cast", value(inputs[0]), to=helper.np_dtype_to_tensor_dtype(self._dtype(outputs[0])))
            case "DEQUANTIZE":  # of weights in float16
                self._widened[outputs[0]] = self._array(inputs[0]).astype(np.float32)
                result = ""
            case _:
                result = self._elementwise(name, inputs, options)
        return [result]

    def _elementwise(self, name: str, operands: list[Any], options: Any) -> str:
        """An operand is a tensor's index or a value's name."""
        add, known = (
            self._add,
            {*_RENAMED, *_CLIPS, "GELU", "LEAKY_RELU", "RSQRT", "SOFTMAX", "SQUARE", "SQUARED_DIFFERENCE"},
        )
        if name not in known:
            raise InputError(f"The model uses the TFLite operator {name}, which does not export", _FROM_THE_SOURCE)
        x, *rest = (operand if isinstance(operand, str) else self._value(operand) for operand in operands)
        match name:
            case "GELU":
                return add("Gelu", x, approximate="tanh" if options and options.approximate else "none")
            case "LEAKY_RELU":
                return add("LeakyRelu", x, alpha=options.alpha)
            case "RSQRT":
                return add("Reciprocal", add("Sqrt", x))
            case "SOFTMAX":
                return add("Softmax", add("Mul", x, np.array(options.beta, np.float32)))
            case "SQUARE" | "SQUARED_DIFFERENCE":
                x = add("Sub", x, *rest) if rest else x
                return add("Mul", x, x)
        if name in _CLIPS:
            return add("Clip", x, *(np.array(end, np.float32) for end in _CLIPS[name]))
        return add(_RENAMED[name], x, *rest)

    @staticmethod
    def _rearrange(name: str, x: NDArray[Any], given: list[NDArray[Any]], options: Any) -> list[NDArray[Any]]:
        """What an operator that only moves elements makes of `x`, but for axes of length one."""
        match name:
            case "TRANSPOSE":
                return [x.transpose(given[0])]
            case "UNPACK":
                return np.split(x, options.num, options.axis)
            case "SPLIT":
                return np.split(x, options.numSplits, given[0].item())
            case "SPLIT_V":
                sizes, axis = given[0], given[1].item()
                sizes = np.where(sizes < 0, x.shape[axis] - sizes.clip(0).sum(), sizes)
                return np.split(x, np.cumsum(sizes)[:-1], axis)
            case "SLICE":
                return [x[tuple(slice(at, None if size < 0 else at + size) for at, size in zip(*given, strict=True))]]
        index: list[Any] = []
        for axis, (start, stop, step) in enumerate(zip(*given, strict=True)):
            bit = 1 << axis
            span = slice(None if options.beginMask & bit else start, None if options.endMask & bit else stop, step)
            special = {"ellipsisMask": ..., "newAxisMask": None, "shrinkAxisMask": start}
            index.append(next((item for mask, item in special.items() if getattr(options, mask) & bit), span))
        return [np.asarray(x[tuple(index)])]

    def _add(self, operator: str, *inputs: str | NDArray[Any], **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        name = f"{operator.lower()}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [name], name, **attributes))
        return name

    def _constant(self, values: NDArray[Any]) -> str:
        require_finite("The model", np.nan_to_num(values, nan=np.nan))  # an infinite limit is a common way to say none
        self._constants.append(numpy_helper.from_array(values, f"constant_{len(self._constants)}"))
        return self._constants[-1].name

    def _reshape(self, index: int, shape: tuple[int, ...]) -> str:
        if np.empty(self._shape(index), bool).reshape(shape).shape == self._shape(index):
            return self._value(index)
        return self._add("Reshape", self._value(index), np.array(shape, np.int64))

    def _value(self, index: int) -> str:
        return self._values.get(index) or self._constant(self._array(index))

    def _shape(self, index: int) -> tuple[int, ...]:
        shape = self._graph.tensors[index].shape
        return () if shape is None else tuple(map(int, shape))

    def _dtype(self, index: int) -> np.dtype[Any]:
        kind = _TYPES[self._graph.tensors[index].type]
        if kind not in _READABLE_TYPES:
            raise InputError(
                f"The model holds tensors of {kind.lower()}, and only a float model exports",
                "Export the float model that it was made from, and give that to `flightrt quantize`",
            )
        return np.dtype(kind.lower())

    def _array(self, index: int) -> NDArray[Any]:
        if index in self._widened:
            return self._widened[index]
        data = self._saved.buffers[self._graph.tensors[index].buffer].data
        if data is None:
            raise InputError(
                f"The model's {self.operators[-1]} takes its weights or its shape from a computed value",
                _FROM_THE_SOURCE,
            )
        return np.frombuffer(bytes(data), self._dtype(index)).reshape(self._shape(index))


def _distance_from(interpreter: Any, model: ModelProto) -> float:
    interpreter.allocate_tensors()
    try:
        session = open_session(model)
    except Exception as error:  # its errors have no common base
        raise ValueError(one_line(error)) from error
    random, worst = np.random.default_rng(0), 0.0
    for spread in _SPREADS:
        feeds = {}
        for port, details in zip(model.graph.input, interpreter.get_input_details(), strict=True):
            feeds[port.name] = random.normal(0, spread, details["shape"]).astype(details["dtype"])
            interpreter.set_tensor(details["index"], feeds[port.name])
        interpreter.invoke()
        for result, details in zip(session.run(None, feeds), interpreter.get_output_details(), strict=True):
            pair = (
                np.nan_to_num(np.float32(x)).reshape(1, -1) for x in (result, interpreter.get_tensor(details["index"]))
            )
            worst = max(worst, distance(*pair))
    return worst
