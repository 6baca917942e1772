"""onnx's own test cases, for every operator that the compiler claims."""

import importlib
import pkgutil
import warnings
from collections import defaultdict
from functools import cache

import numpy as np
import pytest
from onnx import ModelProto, defs, numpy_helper
from onnx.backend.test.case import node as node_cases

from flightrt.compiler.frontend.importer import OLDEST_OPSET, OPERATORS, import_graph
from flightrt.compiler.signature import Port, Signature
from flightrt.runtime.backends.native import NativeBackend

pytestmark = pytest.mark.heavy

# No case of theirs has a finite, real input that may vary. test_importer.py covers them instead.
WITHOUT_CASES = {"Cast", "CastLike", "DequantizeLinear", "Equal", "If", "IsInf", "IsNaN"}
# Training, dropout masks, block-wise scales and scattering that reduces are refused.
REFUSED = ("training", "_mask", "blocked", "scatternd_")
ONLY_FIRST_INPUT_VARIES = {"BatchNormalization", "Dropout", "GRU", "LSTM", "QuantizeLinear", "RNN"}


@cache
def cases():
    wanted = {name.lower() for name in OPERATORS} | {"batchnorm", "instancenorm", "greaterequal", "lessequal"}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for module in pkgutil.iter_modules(node_cases.__path__):
            if module.name.replace("_", "") in wanted:
                importlib.import_module(f"{node_cases.__name__}.{module.name}")
    by_operator = defaultdict(list)
    for case in node_cases._NodeTestCases:
        if len(case.model.graph.node) == 1 and "expanded" not in case.name:
            by_operator[case.model.graph.node[0].op_type].append(case)
    return by_operator


def arrays(values):
    return [numpy_helper.to_array(value) if hasattr(value, "dims") else value for value in values]


def is_real(value):
    return isinstance(value, np.ndarray | np.generic) and value.dtype in (np.float32, np.float64, np.bool_)


def evaluate(case, inputs, varying, output):
    """One output, with the first `varying` real inputs as the observation and all others constant."""
    model, ports, pieces = ModelProto(), [], []
    model.CopyFrom(case.model)
    model.opset_import[0].version = max(model.opset_import[0].version, OLDEST_OPSET)
    for declared, value in zip(case.model.graph.input, map(np.asarray, inputs), strict=True):
        if is_real(value) and value.size and np.isfinite(value).all() and len(ports) < varying:
            ports.append(Port(declared.name, value.shape, value.dtype))
            pieces.append(value.ravel())
        else:
            model.graph.initializer.append(numpy_helper.from_array(value, declared.name))
    if not ports:
        return None
    graph = import_graph(model, Signature(tuple(ports), (), (), output, ()))
    return NativeBackend(graph)(np.concatenate(pieces))


@pytest.mark.parametrize("operator", sorted(name for name in OPERATORS - WITHOUT_CASES if defs.has(name)))
def test_operator_passes_its_onnx_cases(operator):
    checked = 0
    for case in cases()[operator]:
        inputs, outputs = map(arrays, case.data_sets[0])
        if not is_real(inputs[0]) or not inputs[0].size or any(word in case.name for word in REFUSED):
            continue
        counts = {1} if operator in ONLY_FIRST_INPUT_VARIES else {1, sum(map(is_real, inputs))}
        for declared, expected in zip(case.model.graph.output, outputs, strict=True):
            usable = is_real(expected) or expected.dtype.kind in "iu"
            for varying in counts if usable and expected.size else ():
                if (result := evaluate(case, inputs, varying, declared.name)) is not None:
                    tolerances = {"rtol": case.rtol, "atol": max(case.atol, 1e-6)}
                    np.testing.assert_allclose(result, np.ravel(expected), err_msg=case.name, **tolerances)
                    checked += 1
    assert checked
