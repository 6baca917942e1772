"""LiteRT with its XNNPACK kernels, on a chain of dense layers. It has no reader for ONNX."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from onnx import numpy_helper

_OPERATORS = {"Gemm": "FULLY_CONNECTED", "Relu": "RELU", "Tanh": "TANH", "Elu": "ELU"}


def _flatbuffer(model, inputs, int8):
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    buffers, tensors, operators = [schema.BufferT()], [], []

    def tensor(shape, values=None, **more):
        if values is not None:
            buffers.append(schema.BufferT(data=np.frombuffer(values.tobytes(), np.uint8)))
        place = 0 if values is None else len(buffers) - 1
        tensors.append(schema.TensorT(shape=list(shape), buffer=place, name=f"t{len(tensors)}", **more))
        return len(tensors) - 1

    def weights(matrix):
        if not int8:
            return tensor(matrix.shape, matrix)
        scales = np.abs(matrix).max(axis=1) / 127
        steps = schema.QuantizationParametersT(scale=scales.tolist(), zeroPoint=[0] * len(scales))
        integers = np.rint(matrix / scales[:, None]).astype(np.int8)
        return tensor(matrix.shape, integers, type=schema.TensorType.INT8, quantization=steps)

    width, tip = inputs, tensor((1, inputs))
    for node in model.graph.node[:-1]:
        if node.op_type == "Relu":  # which its converter would fuse
            operators[-1].builtinOptions.fusedActivationFunction = schema.ActivationFunctionType.RELU
            continue
        operator = schema.OperatorT(opcodeIndex=list(_OPERATORS).index(node.op_type), inputs=[tip])
        if node.op_type == "Gemm":
            matrix, bias = (constants[name] for name in node.input[1:])
            operator.inputs += [weights(matrix), tensor(bias.shape, bias)]
            operator.builtinOptionsType = schema.BuiltinOptions.FullyConnectedOptions
            operator.builtinOptions, width = schema.FullyConnectedOptionsT(), len(bias)
        operator.outputs = [tip := tensor((1, width))]
        operators.append(operator)
    numbers = [getattr(schema.BuiltinOperator, name) for name in _OPERATORS.values()]
    codes = [schema.OperatorCodeT(deprecatedBuiltinCode=number, builtinCode=number) for number in numbers]
    graph = schema.SubGraphT(tensors=tensors, inputs=[0], outputs=[tip], operators=operators)
    builder = flatbuffers.Builder()
    whole = schema.ModelT(version=3, operatorCodes=codes, subgraphs=[graph], buffers=buffers)
    builder.Finish(whole.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def litert(model, inputs, int8):
    """A function from a (1, n) observation to its action. With `int8` it quantises activations to 8 bits as it runs."""
    interpreter = Interpreter(model_content=_flatbuffer(model, inputs, int8), num_threads=1)
    interpreter.allocate_tensors()
    (output,) = interpreter.get_output_details()

    def act(observation, put=interpreter.set_tensor, invoke=interpreter.invoke, get=interpreter.get_tensor):
        put(0, observation)
        invoke()
        return get(output["index"])

    return act
