"""Reading a state dict that `torch.save` wrote, without torch."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flightrt.export.checkpoints.archive import Zip
from flightrt.export.checkpoints.pickles import StandIn, as_mapping, count_elements, load_pickle, name_of

_STORAGE_TYPES = {
    "FloatStorage": "f4",
    "DoubleStorage": "f8",
    "HalfStorage": "f2",
    "BFloat16Storage": "u2",
    "LongStorage": "i8",
    "IntStorage": "i4",
    "ByteStorage": "u1",
    "BoolStorage": "b1",
}


@dataclass(frozen=True)
class StateDict:
    """Tensors by name, decoded on demand, and the names of all submodules, the weightless ones too."""

    tensors: dict[str, StandIn]
    modules: tuple[str, ...]
    read_storage: Callable[[str], bytes]
    byte_order: str = "<"

    def array(self, name: str) -> NDArray[Any]:
        tensor = self.tensors[name]
        if tensor.kind == "_rebuild_parameter":
            tensor = tensor.args[0]
        if tensor.kind != "_rebuild_tensor_v2":
            raise ValueError(f"{name} is a {name_of(tensor)}, not a plain tensor")
        storage, offset, shape, strides = tensor.args[:4]
        _, storage_type, key = storage.args[:3]
        numbers = np.frombuffer(self.read_storage(key), self.byte_order + _STORAGE_TYPES[storage_type.name])
        if storage_type.name == "BFloat16Storage":
            numbers = (numbers.astype(np.uint32) << 16).view(np.float32)
        if count_elements(shape) > numbers.size:
            raise ValueError(f"{name} is cut off")
        # Unlike as_strided, this constructor checks that the view stays inside its buffer.
        size = numbers.itemsize
        return np.ndarray(shape, numbers.dtype, numbers, offset * size, [step * size for step in strides])


def read_state_dict(content: bytes, label: str) -> StateDict:
    if not content.startswith(b"PK"):
        return _read_stream(content)
    members = Zip(content, label)
    folder = members.names[0].partition("/")[0]
    saved = load_pickle(io.BytesIO(members.read(f"{folder}/data.pkl")))
    big_endian = f"{folder}/byteorder" in members.names and members.read(f"{folder}/byteorder") == b"big"
    return StateDict(
        as_mapping(saved),
        _module_names(saved),
        cache(lambda key: members.read(f"{folder}/data/{key}")),
        ">" if big_endian else "<",
    )


def _read_stream(content: bytes) -> StateDict:
    """The format before torch 1.6: five pickles, then each storage behind its number of elements."""
    stream = io.BytesIO(content)
    _magic, _protocol, _system, saved, keys = (load_pickle(stream) for _ in range(5))
    tensors = as_mapping(saved)
    storages = (tensor.args[0].args for tensor in tensors.values())
    types = {key: _STORAGE_TYPES[storage_type.name] for _, storage_type, key, *_ in storages}
    contents = {}
    for key in keys:
        count = int.from_bytes(stream.read(8), "little")
        contents[key] = stream.read(count * np.dtype(types[key]).itemsize)
    return StateDict(tensors, _module_names(saved), contents.__getitem__)


def _module_names(saved: Any) -> tuple[str, ...]:
    state = saved.state if isinstance(saved, StandIn) else None
    return tuple(as_mapping(state["_metadata"])) if state else ()
