from pathlib import Path

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from flightrt import InputError
from flightrt.export.foreign.tflite import convert_tflite
from flightrt.runtime.backends.backend import make_backend
from tests.compiler.models import observations, published

X = "the input"
ROW = observations(1, 6)


def one_operator(name, inputs, shapes=((1, 6),), options=None, dtype="float32", **settings):
    """A model whose input has six values. Several outputs are joined in reverse."""
    model, graph = schema.ModelT(), schema.SubGraphT()
    model.version, model.subgraphs, model.buffers, model.operatorCodes = 3, [graph], [schema.BufferT()], []
    graph.tensors, graph.operators = [], []

    def tensor(shape, values=None):
        made = schema.TensorT()
        kind = dtype if values is None else values.dtype.name
        made.shape, made.name, made.type = (
            list(shape),
            f"/home/ada/{len(graph.tensors)}",
            getattr(schema.TensorType, kind.upper()),
        )
        if values is not None:
            made.buffer = len(model.buffers)
            model.buffers.append(schema.BufferT())
            model.buffers[-1].data = np.frombuffer(values.tobytes(), np.uint8)
        graph.tensors.append(made)
        return len(graph.tensors) - 1

    def operator(name, inputs, outputs, options, **settings):
        code, made = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = getattr(schema.BuiltinOperator, name)
        code.version = 2 if name == "BROADCAST_TO" else 1
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        made.opcodeIndex, made.inputs, made.outputs = len(model.operatorCodes), inputs, outputs
        if options:
            made.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            made.builtinOptions = getattr(schema, f"{options}OptionsT")()
            vars(made.builtinOptions).update(settings)
        model.operatorCodes.append(code)
        graph.operators.append(made)

    graph.inputs = [tensor((1, 6))]
    arrays = [x if x is X or isinstance(x, np.ndarray) else np.int32(x) for x in inputs]
    sources = [0 if x is X else tensor(x.shape, x) for x in arrays]
    graph.outputs = [tensor(shape) for shape in shapes]
    operator(name, sources, graph.outputs, options, **settings)
    if len(shapes) > 1:
        joined = [tensor((*shapes[0][:-1], 6))]
        operator("CONCATENATION", graph.outputs[::-1], joined, "Concatenation", axis=-1)
        graph.outputs = joined
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def error_against_litert(content):
    actor = make_backend(convert_tflite(content, Path("actor.tflite")).model, "native")
    interpreter = Interpreter(model_content=content)
    interpreter.allocate_tensors()
    errors = []
    for row in observations(50, actor.observation_size):
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], row[None])
        interpreter.invoke()
        errors.append(actor(row) - interpreter.get_tensor(interpreter.get_output_details()[0]["index"]).ravel())
    return np.abs(errors).max()


UNARY = "ABS COS ELU EXP GELU HARD_SWISH LOGISTIC NEG RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 SIN SQUARE TANH"
MODELS = {
    **{name: one_operator(name, [X]) for name in UNARY.split()},
    **{name: one_operator(name, [X, ROW]) for name in ("MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE")},
    **{
        name: one_operator(name, [X, ROW], options=name.title(), fusedActivationFunction=3)
        for name in ("ADD", "SUB", "MUL", "DIV")
    },
    **{
        name: one_operator(name, [X, [1]], [(1, 1)], "Reducer", keepDims=True) for name in ("MEAN", "SUM", "REDUCE_MAX")
    },
    "PRELU": one_operator("PRELU", [X, ROW[0]]),
    "LEAKY_RELU": one_operator("LEAKY_RELU", [X], options="LeakyRelu", alpha=0.3),
    "SOFTMAX": one_operator("SOFTMAX", [X], options="Softmax", beta=2.0),
    "dense": one_operator(
        "FULLY_CONNECTED", [X, observations(4, 6), ROW[0, :4]], [(1, 4)], "FullyConnected", fusedActivationFunction=1
    ),
    "product": one_operator("BATCH_MATMUL", [X, observations(4, 6)], [(1, 4)], "BatchMatMul", adjY=True),
    "select": one_operator("SELECT_V2", [ROW > 0, X, ROW]),
    "reshape": one_operator("RESHAPE", [X, [1, 2, 3]], [(1, 2, 3)]),
    "broadcast": one_operator("BROADCAST_TO", [X, [2, 6]], [(2, 6)]),
    "transpose": one_operator("TRANSPOSE", [X, [1, 0]], [(6, 1)]),
    "pack": one_operator("PACK", [X, ROW], [(1, 6, 2)], "Pack", valuesCount=2, axis=2),
    "slice": one_operator("SLICE", [X, [0, 2], [1, -1]], [(1, 4)]),
    "strided": one_operator(
        "STRIDED_SLICE", [X, [0, 4], [1, 0], [1, -2]], [(3,)], "StridedSlice", endMask=2, shrinkAxisMask=1
    ),
    "split": one_operator("SPLIT", [1, X], [(1, 3)] * 2, "Split", numSplits=2),
    "uneven": one_operator("SPLIT_V", [X, [2, -1], 1], [(1, 2), (1, 4)], "SplitV", numSplits=2),
    "unpack": one_operator("UNPACK", [X], [(1,)] * 6, "Unpack", num=6, axis=1),
}


@pytest.mark.parametrize("name", MODELS)
def test_an_operator_computes_what_litert_does(name):
    assert error_against_litert(MODELS[name]) < 1e-5


def test_the_network_that_px4_flies_computes_what_litert_does():
    assert error_against_litert(published("aerialgym_px4.tflite").read_bytes()) < 1e-5


def test_the_names_of_tensors_are_left_behind():
    assert b"/home/ada" not in convert_tflite(MODELS["dense"], Path()).model.SerializeToString()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (one_operator("FLOOR_MOD", [X, ROW]), "operator FLOOR_MOD"),
        (one_operator("RELU", [X], dtype="int8"), "int8.*flightrt quantize"),
        (one_operator("ADD", [X, ROW * np.nan], options="Add"), "NaN"),
        (MODELS["dense"][:200], "damaged"),
    ],
    ids=["operator", "int8", "NaN", "cut"],
)
def test_what_does_not_export_is_refused_by_name(content, cause):
    with pytest.raises(InputError, match=cause):
        convert_tflite(content, Path("actor.tflite"))
