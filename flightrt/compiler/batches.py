"""A graph that was exported for a batch of a fixed size, rewritten for one sample."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, TensorProto, ValueInfoProto, helper, numpy_helper

from flightrt.compiler import limits
from flightrt.compiler.editing import add_constant, drop_dead_nodes
from flightrt.compiler.signature import Signature, live_nodes
from flightrt.errors import InputError, one_line

# The operators in which an exporter writes the batch's size, and the input that holds it.
_SIZED = {"ConstantOfShape": 0, "Expand": 1, "Reshape": 1, "Tile": 1}
_MAX_SIZES_TRIED = 8
_ROWS_COMPARED = 4

_Arrays = dict[str, NDArray[Any]]


def thaw_batch(model: ModelProto, signature: Signature) -> int | None:
    """If `model` treats each row of a fixed batch alone and alike, make it take one row, and give the batch's size.

    A graph that mixes its rows, as one that reads a history does, is left as it is.
    """
    observed = {port.name for port in signature.observations}
    first = next(value for value in _inputs(model) if value.name in observed)
    batched = (first.name, *(port.name for port in signature.states))
    sizes = [size for size in _declared(first)[:-1] if size > 1]
    is_open = not sizes
    if is_open and 0 in _declared(first)[:-1]:  # the batch may be frozen inside, behind an open axis
        shapes = (shape for _, _, shape in _written_shapes(model) if shape.size > 1)
        sizes = sorted({int(size) for shape in shapes for size in shape[:-1] if size > 1})
    if not sizes or (is_open and _run(model, signature, _random_feeds(model, 1)) is not None):
        return None

    for size in sizes[:_MAX_SIZES_TRIED]:
        batch = _random_feeds(model, size)
        whole = _run(model, signature, batch)
        if whole is None or any(
            size not in _leading(array) for array in (*map(batch.__getitem__, batched), *whole.values())
        ):
            continue
        rows = [(_row(batch, size, row), _row(whole, size, row)) for row in range(min(size, _ROWS_COMPARED))]
        copies = ({name: np.broadcast_to(feeds[name], batch[name].shape) for name in batch} for feeds, _ in rows)
        alone = (_run(model, signature, feeds) for feeds in copies)
        if not all(got and _agree(_row(got, size, 0), wanted) for got, (_, wanted) in zip(alone, rows, strict=True)):
            continue
        for rewrite_shapes in (False, True):
            single = _for_one_row(model, size, rows[0][0] | rows[0][1], rewrite_shapes)
            if all(_agree(_run(single, signature, feeds), wanted) for feeds, wanted in rows):
                model.CopyFrom(single)
                return size
        raise InputError(
            f"The policy was exported for a batch of {size}, which is frozen into its graph",
            "Export it again with a single observation as the example",
        )
    return None


def _inputs(model: ModelProto) -> list[ValueInfoProto]:
    constants = {tensor.name for tensor in model.graph.initializer}
    return [value for value in model.graph.input if value.name not in constants]


def _declared(value: ValueInfoProto) -> list[int]:
    """Its shape, with 0 for an open axis."""
    return [max(axis.dim_value, 0) for axis in value.type.tensor_type.shape.dim]


def _leading(array: NDArray[Any]) -> tuple[int, ...]:
    """The axes that may count samples."""
    return array.shape[:-1] or array.shape


def _row(arrays: _Arrays, size: int, row: int) -> _Arrays:
    """An input that all rows share stays whole."""
    return {name: x.take([row], axis=x.shape.index(size)) if size in _leading(x) else x for name, x in arrays.items()}


def _random_feeds(model: ModelProto, open_size: int) -> _Arrays:
    random, feeds = np.random.default_rng(0), {}
    for value in _inputs(model):
        shape = [size or open_size for size in _declared(value)]
        limits.check_limit(int(np.prod(shape, dtype=float)), limits.VALUES, "input values")
        dtype = helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        feeds[value.name] = random.normal(0, 0.3, shape).astype(dtype)
    return feeds


def _run(model: ModelProto, signature: Signature, feeds: _Arrays) -> _Arrays | None:
    from flightrt.compiler.reference import open_session  # ONNX Runtime, which a native actor otherwise does without

    try:
        session = open_session(model, optimized=False)  # fusing two reshapes would hide a wrong size in the first
        return dict(zip(signature.outputs, session.run(signature.outputs, feeds), strict=True))
    except Exception:  # its errors have no common base
        return None


def _agree(got: _Arrays | None, wanted: _Arrays) -> bool:
    return got is not None and all(
        got[name].size == array.size and np.allclose(got[name].ravel(), array.ravel(), 1e-4, 1e-5, equal_nan=True)
        for name, array in wanted.items()
    )


def _constants(model: ModelProto) -> dict[str, TensorProto]:
    nodes = (node for node in model.graph.node if node.op_type == "Constant")
    inline = {node.output[0]: a.t for node in nodes for a in node.attribute if a.HasField("t")}
    return {tensor.name: tensor for tensor in model.graph.initializer} | inline


def _values(tensor: TensorProto) -> NDArray[Any]:
    try:
        return numpy_helper.to_array(tensor)
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(f"A constant in the policy is damaged: {one_line(error)}", "Export it again") from None


def _written_shapes(model: ModelProto) -> Iterator[tuple[Any, int, NDArray[Any]]]:
    """Each node that is given a constant shape, the place of that input, and the shape."""
    constants = _constants(model)
    for node in model.graph.node:
        place = _SIZED.get(node.op_type, len(node.input))
        if place < len(node.input) and node.input[place] in constants:
            yield node, place, _values(constants[node.input[place]]).ravel()


def _for_one_row(model: ModelProto, size: int, ports: _Arrays, rewrite_shapes: bool) -> ModelProto:
    """A candidate, which only a comparison can prove: a layer may be as wide as the batch is long."""
    single = ModelProto()
    single.CopyFrom(model)
    graph = single.graph
    outputs = [value for value in graph.output if value.name in ports]
    graph.ClearField("output")
    graph.output.extend(outputs)
    graph.ClearField("value_info")
    for value in (*_inputs(single), *graph.output):
        value.type.tensor_type.shape.ClearField("dim")
        for length in ports[value.name].shape:
            value.type.tensor_type.shape.dim.add(dim_value=length)
    for node, place, shape in _written_shapes(single) if rewrite_shapes else ():
        if size in shape[:-1] and shape[0] != -1:
            shape = shape.copy()
            shape[list(shape).index(size)] = 1
            node.input[place] = add_constant(single, "one_sample_shape", shape)
    # Constant folding leaves a row, such as a log standard deviation, repeated for the whole batch.
    needed = live_nodes(graph, [value.name for value in graph.output])[1]
    for name, tensor in _constants(single).items() if rewrite_shapes else ():
        if name in needed and size in tensor.dims[:-1]:
            whole = _values(tensor)
            if (whole == (row := _row({name: whole}, size, 0)[name])).all():
                tensor.CopyFrom(numpy_helper.from_array(row, tensor.name))
    drop_dead_nodes(graph)
    return single
