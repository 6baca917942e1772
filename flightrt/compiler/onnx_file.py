"""An ONNX file as a self-contained model."""

from collections.abc import Iterator
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]
from onnx import GraphProto, ModelProto, NodeProto, TensorProto

from flightrt.compiler import limits
from flightrt.compiler.formats import Format, identify
from flightrt.compiler.policy_bytes import PolicyBytes
from flightrt.errors import InputError

STANDARD_DOMAINS = ("", "ai.onnx")
CONTRACT_KEY = "flightrt.contract"


def read_model(path: Path) -> ModelProto:
    """The model at `path`, with any external weights pulled in."""
    return parse_model(PolicyBytes(path))


def parse_model(policy: PolicyBytes) -> ModelProto:
    path, content = policy.path, policy.content
    if (kind := identify(content)) not in (Format.ONNX, Format.UNKNOWN):
        raise InputError(
            f"{path} is {kind}, not an ONNX file", f"Convert it with `flightrt export {path} -o policy.onnx`"
        )
    damaged = InputError(f"{path} is cut off, or is not an ONNX file", "Copy or export the policy again")
    try:
        model = onnx.load_model_from_string(content)
    except DecodeError:
        raise damaged from None
    # The operator sets are stored after the graph, so a cut between the two still parses.
    if not model.graph.output or not model.opset_import:
        raise damaged
    limits.check_limit(sum(len(graph.node) for graph in graphs(model.graph)), limits.NODES, "nodes")

    room = limits.FILE_BYTES - len(content)
    for tensor in _tensors(model):
        if tensor.data_location == TensorProto.EXTERNAL:
            room -= _pull_in(tensor, policy)
            limits.check_limit(limits.FILE_BYTES - room, limits.FILE_BYTES, "bytes")
    return model


def opset_version(model: ModelProto) -> int:
    return max((entry.version for entry in model.opset_import if entry.domain in STANDARD_DOMAINS), default=0)


def subgraphs(node: NodeProto) -> Iterator[GraphProto]:
    for attribute in node.attribute:
        yield from [attribute.g] if attribute.HasField("g") else attribute.graphs


def graphs(graph: GraphProto) -> Iterator[GraphProto]:
    """`graph`, and every branch and loop body inside it."""
    yield graph
    for node in graph.node:
        for inner in subgraphs(node):
            yield from graphs(inner)


def describe(node: NodeProto) -> str:
    """How messages name a node."""
    operator = node.op_type if node.domain in STANDARD_DOMAINS else f"{node.domain}.{node.op_type}"
    if node.name:
        return f"the {operator} node '{node.name}'"
    return f"the {operator} node that computes '{next(filter(None, node.output), '')}'"


def _tensors(model: ModelProto) -> Iterator[TensorProto]:
    nodes = [node for function in model.functions for node in function.node]
    for graph in graphs(model.graph):
        yield from graph.initializer
        nodes += graph.node
    yield from (attribute.t for node in nodes for attribute in node.attribute if attribute.HasField("t"))


def _pull_in(tensor: TensorProto, policy: PolicyBytes) -> int:
    """Move an external tensor's bytes into it, and return how many they are."""
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = entries.get("location", "")
    path, content = policy.path, policy.weights(location)
    try:
        start = int(entries.get("offset", 0))
        end = start + int(entries["length"]) if "length" in entries else len(content)
    except ValueError:
        start = end = -1
    if not 0 <= start <= end <= len(content):
        raise InputError(
            f"{path.parent / location} is cut off, or belongs to another policy: it lacks '{tensor.name}'",
            f"Copy it again, together with {path.name}",
        )
    tensor.raw_data = content[start:end]
    tensor.ClearField("external_data")
    tensor.ClearField("data_location")
    return end - start
