"""Reading the tensors that `torch.save` wrote, without torch."""

import io
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flightrt.errors import InputError
from flightrt.export.checkpoints.archive import Zip
from flightrt.export.checkpoints.pickles import StandIn, as_mapping, count_elements, load_pickle, name_of

_STORAGE_TYPES = {
    "FloatStorage": "f4",
    "DoubleStorage": "f8",
    "HalfStorage": "f2",
    "BFloat16Storage": "u2",
    "LongStorage": "i8",
    "IntStorage": "i4",
    "ShortStorage": "i2",
    "CharStorage": "i1",
    "ByteStorage": "u1",
    "BoolStorage": "b1",
}
_WRAPPED = ("_rebuild_parameter", "_rebuild_parameter_with_state")
_OPTIMIZER = re.compile(r"(.*_)?optimi[sz]er(_state(_dict)?)?")

MAX_ENTRIES = 100_000
_MAX_NAME = 400


@dataclass(frozen=True)
class StateDict:
    """Tensors by name, decoded on demand, and the names of all submodules, the weightless ones too.

    Where a checkpoint nests several state dicts, the keys that lead to each are the start of its dotted names.
    """

    tensors: dict[str, StandIn]
    modules: tuple[str, ...]
    others: tuple[str, ...]
    """The names of the arrays, lists and objects that hold no tensor."""
    read_storage: Callable[[str], bytes]
    byte_order: str = "<"

    def array(self, name: str) -> NDArray[Any]:
        tensor = self.tensors[name]
        if tensor.kind == "_rebuild_from_type_v2":  # A subclass of Tensor, or a buffer that has attributes.
            tensor = StandIn(tensor.args[0], tensor.args[2])
        if tensor.kind in _WRAPPED:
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
        return _read_stream(content, label)
    members = Zip(content, label)
    folder = members.names[0].partition("/")[0]
    saved = load_pickle(io.BytesIO(members.read(f"{folder}/data.pkl")))
    big_endian = f"{folder}/byteorder" in members.names and members.read(f"{folder}/byteorder") == b"big"
    return StateDict(
        *_flatten(saved, label), cache(lambda key: members.read(f"{folder}/data/{key}")), ">" if big_endian else "<"
    )


def _read_stream(content: bytes, label: str) -> StateDict:
    """The format before torch 1.6: five pickles, then each storage behind its number of elements."""
    stream = io.BytesIO(content)
    references: list[Any] = []
    _magic, _protocol, _system, saved, keys = (load_pickle(stream, references) for _ in range(5))
    types = {key: _STORAGE_TYPES[storage.name] for kind, storage, key, *_ in references if kind == "storage"}
    contents = {}
    for key in keys:
        count = int.from_bytes(stream.read(8), "little")
        contents[key] = stream.read(count * np.dtype(types[key]).itemsize)
    return StateDict(*_flatten(saved, label), contents.__getitem__)


def _flatten(saved: Any, label: str) -> tuple[dict[str, StandIn], tuple[str, ...], tuple[str, ...]]:
    """Every tensor, recorded module and other object, in the file's order, but for those of optimizers."""
    tensors: dict[str, StandIn] = {}
    modules: list[str] = []
    others: list[str] = []
    entries = 0

    def join(prefix: str, key: Any) -> str:
        nonlocal entries
        key = str(key) if isinstance(key, str | int) else type(key).__name__
        entries += 1 + key.count(".")
        if entries > MAX_ENTRIES or len(prefix) + len(key) > _MAX_NAME:
            raise InputError(
                f"{label} has more than {MAX_ENTRIES:,} entries, or a name of more than {_MAX_NAME} characters",
                "Save the actor's state dict alone",
            )
        # torch.compile wraps a module in one that adds `_orig_mod` to every name.
        return ".".join(part for part in f"{prefix}.{key}".split(".") if part not in ("", "_orig_mod"))

    def visit(name: str, value: Any) -> None:
        if isinstance(value, StandIn) and name_of(value).startswith("torch._") and value.kind.startswith("_rebuild"):
            tensors[name] = value
            return
        if isinstance(value, StandIn) and value.kind == "OrderedDict" and value.state:
            modules.extend(join(name, module) for module in as_mapping(value.state["_metadata"]))
        parts = _parts(value)
        if value and not parts and isinstance(value, StandIn | list) and not _is_mapping(value):
            others.append(name)
        for key, part in parts.items():
            inner = join(name, key)
            if not _OPTIMIZER.fullmatch(inner.rpartition(".")[2]):
                visit(inner, part)

    visit("", saved)
    if not tensors:
        raise InputError(
            f"{label} holds a {name_of(saved)} with no state dict in it, and pickled code is never run",
            "Save the module's `state_dict()`, or pass the module to `flightrt.export_actor`",
        )
    return tensors, tuple(modules), tuple(others)


def _parts(value: Any) -> dict[Any, Any]:
    """What a container holds that may lead to a tensor. A TensorDict is a container; other objects are not."""
    if isinstance(value, list | tuple):
        return dict(enumerate(value)) if value and _is_mapping(value[0]) else {}
    if _is_mapping(value):
        return as_mapping(value)
    if not (isinstance(value, StandIn) and name_of(value).startswith("tensordict.")):
        return {}
    fields = value.args[1] if value.kind == "_make_td" else value.state
    if not isinstance(fields, dict):
        return value.items
    return {"": fields.get("_param_td", fields.get("_tensordict"))}


def _is_mapping(value: Any) -> bool:
    return isinstance(value, dict) or (isinstance(value, StandIn) and value.kind == "OrderedDict")
