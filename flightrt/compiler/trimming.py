"""Taking out of a foreign graph what only training needed: inputs that nothing reads, and a batch."""

from onnx import ModelProto

from flightrt.compiler.batches import thaw_batch
from flightrt.compiler.editing import drop_dead_nodes, keep
from flightrt.compiler.onnx_file import CONTRACT_KEY
from flightrt.compiler.signature import find_signature, live_nodes


def trim(model: ModelProto, observation_size: int | None = None) -> tuple[str, ...]:
    """Leave `model` with the inputs of one sample, and say what changed.

    It stays whole if it holds a contract, or if one that comes with it describes all `observation_size` inputs.
    """
    if any(entry.key == CONTRACT_KEY for entry in model.metadata_props):
        return ()
    graph, signature, notes = model.graph, find_signature(model), []
    if observation_size == signature.observation_size:
        return ()
    needed = live_nodes(graph, signature.outputs)[1]
    if unread := [port.name for port in signature.observations if port.name not in needed]:
        keep(graph.output, lambda value: not live_nodes(graph, [value.name])[1].intersection(unread))
        drop_dead_nodes(graph)
        keep(graph.input, lambda value: value.name not in unread)
        notes += [f"The input '{name}' was dropped, since the action does not depend on it." for name in unread]
    if size := thaw_batch(model, signature):
        notes.append(f"The graph was exported for a batch of {size}, and now takes one sample.")
    return tuple(notes)
