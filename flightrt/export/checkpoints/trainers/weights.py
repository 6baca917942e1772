"""A checkpoint's tensors as a tree of modules, and the layers that their names and shapes reveal."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flightrt.errors import InputError
from flightrt.export.checkpoints.archive import MAX_FILE_BYTES
from flightrt.export.checkpoints.state_dict import read_state_dict
from flightrt.export.network import require_finite
from flightrt.files import read_file

USE_THE_MODULE = "Load it into its module and pass that to `flightrt.export_actor`"
_INDEX = re.compile(r"0|[1-9][0-9]{0,2}")
_MAX_STRIDE = 8
OF_RETURNS = r"(\w+_)?(ret|returns?|rew|rewards?|value|critic|adv|advantage)(_\w+)?"
_OF_TRAINING = re.compile(rf"{OF_RETURNS}|(\w+_)?(vf|privileged|teacher|rnd|amp)(_\w+)?|memory_c|c_rnn")


class Kind(Enum):
    DENSE = auto()
    LAYER_NORM = auto()
    BATCH_NORM = auto()
    MEMORY = auto()
    WEIGHTLESS = auto()
    """A place for an activation. The file shows that something is there, and not what."""
    OBSERVATION = auto()
    """The normalised observation joins the values so far."""


@dataclass(frozen=True)
class Layer:
    kind: Kind
    name: str = ""
    inputs: int = 0
    outputs: int = 0


def join(*parts: str) -> str:
    return ".".join(filter(None, parts))


def is_under(name: str, module: str) -> bool:
    return not module or name == module or name.startswith(f"{module}.")


def serves_training(name: str) -> bool:
    """Whether a normaliser or a memory of this name belongs to something other than the actor."""
    return any(map(_OF_TRAINING.fullmatch, name.split(".")))


def dense_widths(layers: Iterable[Layer]) -> list[int]:
    return [layer.outputs for layer in layers if layer.kind is Kind.DENSE]


def split_ending(layers: Sequence[Layer]) -> tuple[list[Layer], int]:
    """The layers up to the last that has weights, and how many follow it."""
    end = max((index + 1 for index, layer in enumerate(layers) if layer.kind is not Kind.WEIGHTLESS), default=0)
    return list(layers[:end]), len(layers) - end


def activated(layers: list[Layer]) -> list[Layer]:
    """Hidden layers whose last has an activation. Only a state dict's metadata shows that, and it may be lost."""
    return [*layers, Layer(Kind.WEIGHTLESS)] if layers and layers[-1].kind is Kind.DENSE else layers


def observation_size(layers: Iterable[Layer]) -> int:
    return next((layer.inputs for layer in layers if layer.inputs), 0)


def fit_together(layers: Sequence[Layer]) -> bool:
    """Whether each layer takes as many values as the one before it gives."""
    width = observed = observation_size(layers)
    for layer in layers:
        if layer.kind is Kind.OBSERVATION:
            width += observed
        elif layer.kind is not Kind.WEIGHTLESS:
            if layer.inputs != width:
                return False
            width = layer.outputs
    return width > 0


class Weights:
    """It remembers which tensors were read, so that none of an actor's is left out unnoticed."""

    def __init__(self, path: Path) -> None:
        self._saved = saved = read_state_dict(read_file(path, "checkpoint", MAX_FILE_BYTES), str(path))
        self._modules = frozenset(saved.modules)
        self._read: set[str] = set()
        self._children: defaultdict[str, dict[str, None]] = defaultdict(dict)
        for name in (*saved.tensors, *saved.modules):
            while name:
                name, _, child = name.rpartition(".")
                if child in self._children[name]:
                    break
                self._children[name][child] = None

    def __contains__(self, tensor: str) -> bool:
        return tensor in self._saved.tensors

    def names(self, module: str = "") -> list[str]:
        return [name for name in self._saved.tensors if is_under(name, module)]

    def unread(self, module: str) -> list[str]:
        return [name for name in self.names(module) if name not in self._read]

    def others(self) -> tuple[str, ...]:
        """The names of what the file holds beside tensors and plain values."""
        return self._saved.others

    def modules(self, under: str) -> list[str]:
        return [module for module in self._children if is_under(module, under)]

    def children(self, module: str) -> list[str]:
        return list(self._children.get(module, ()))

    def lists(self, module: str) -> bool:
        """Whether the file names this module. A state dict names them all, unless it was rebuilt as another dict."""
        return module in self._modules

    def shape(self, tensor: str) -> tuple[int, ...]:
        return self._saved.array(tensor).shape

    def read(self, module: str, tensor: str) -> NDArray[Any]:
        self._read.add(name := join(module, tensor))
        return require_finite(name, self._saved.array(name))

    def vector(self, module: str, tensor: str) -> NDArray[np.float64]:
        return self.read(module, tensor).astype(np.float64).ravel()

    def is_sequence(self, module: str) -> bool:
        children = self.children(module)
        return bool(children) and all(map(_INDEX.fullmatch, children))

    def layers(self, module: str) -> list[Layer]:
        """What `module` holds, in order. In a Sequential, a number that is skipped is a layer without weights."""
        if layer := self.layer(module):
            return [layer]
        if not self.is_sequence(module):
            return [layer for child in self.children(module) for layer in self.layers(join(module, child))]
        numbers = [int(child) for child in self.children(module)]
        if max(numbers) >= _MAX_STRIDE * len(numbers):
            raise ValueError(f"the layers of {module or 'its top level'} are numbered too far apart")
        places = (join(module, str(index)) for index in range(max(numbers) + 1))
        return [layer for place in places for layer in self.layers(place) or [Layer(Kind.WEIGHTLESS, place)]]

    def layer(self, module: str) -> Layer | None:
        """The one layer that `module` is, if it is one."""
        if join(module, "weight_hh_l0") in self or join(module, "weight_hh") in self:
            suffix = "_l0" * (join(module, "weight_hh_l0") in self)
            sizes = (self.shape(join(module, f"weight_{side}{suffix}"))[1] for side in ("ih", "hh"))
            return Layer(Kind.MEMORY, module, *sizes)
        if join(module, "weight") not in self:
            return None
        match self.shape(join(module, "weight")):
            case (outputs, inputs):
                return Layer(Kind.DENSE, module, inputs, outputs)
            case (size,) if join(module, "bias") in self:
                kind = Kind.BATCH_NORM if join(module, "running_var") in self else Kind.LAYER_NORM
                return Layer(kind, module, size, size)
            case shape:
                raise InputError(
                    f"The layer {module} has weights of shape {shape}, and is not dense, recurrent or a normalisation",
                    USE_THE_MODULE,
                )
