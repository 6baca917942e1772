"""Observation and action spaces, from gym's or gymnasium's pickles."""

import json
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from flightrt.compiler import limits
from flightrt.errors import InputError
from flightrt.export.checkpoints.pickles import StandIn, as_array, as_mapping, count_elements, name_of

LAYOUT_KEY = "flightrt.observation_layout"
WHOLE = "observation"


@dataclass(frozen=True)
class Part:
    """One key of a Dict observation, or the whole of any other, as it lies in the flat input."""

    name: str
    shape: tuple[int, ...]
    one_hot: bool = False

    @property
    def size(self) -> int:
        return count_elements(self.shape)


@dataclass(frozen=True)
class Layout:
    """The parts of an observation in the trainer's order, each flattened by rows."""

    parts: tuple[Part, ...]

    def __post_init__(self) -> None:
        limits.check_limit(self.size, limits.VALUES, "input values")

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    def spans(self) -> list[tuple[Part, slice]]:
        ends = accumulate(part.size for part in self.parts)
        return [(part, slice(end - part.size, end)) for part, end in zip(self.parts, ends, strict=True)]

    def record(self, model: onnx.ModelProto) -> None:
        entries = [
            {"name": part.name, "start": span.start, "shape": part.shape, "one_hot": part.one_hot}
            for part, span in self.spans()
        ]
        model.metadata_props.add(key=LAYOUT_KEY, value=json.dumps(entries))

    def __str__(self) -> str:
        return ", ".join(
            f"{part.name} [{span.start}:{span.stop}]" + (" one-hot" if part.one_hot else "")
            for part, span in self.spans()
        )


@dataclass(frozen=True)
class Bounds:
    """The limits of each action, flattened."""

    low: NDArray[np.float64]
    high: NDArray[np.float64]

    def pairs(self) -> list[tuple[float, float]]:
        return list(zip(self.low.tolist(), self.high.tolist(), strict=True))


def read_layout(space: StandIn) -> Layout:
    if space.kind != "Dict":
        return Layout((_read_part(WHOLE, space),))
    subspaces = as_mapping(space.state["spaces"])
    return Layout(tuple(_read_part(str(key), subspace) for key, subspace in subspaces.items()))


def read_bounds(space: StandIn) -> Bounds:
    if space.kind != "Box":
        raise InputError(
            f"The action space is {name_of(space)}, and only continuous actions export",
            "Train with a Box action space",
        )
    low, high = (as_array(space.state[end]).astype(np.float64).ravel() for end in ("low", "high"))
    if low.shape != high.shape or not np.all(low <= high):
        raise ValueError("the action bounds are out of order")
    return Bounds(low, high)


def _read_part(name: str, space: StandIn) -> Part:
    fields: dict[str, Any] = space.state
    match space.kind:
        case "Box":
            low = as_array(fields["low"])
            if low.ndim == 3 and low.dtype == np.uint8:
                raise InputError(f"'{name}' is an image, which does not export", "Train on a state vector")
            return Part(name, low.shape)
        case "MultiBinary":
            shape = fields.get("_shape") or fields["shape"]
            return Part(name, tuple(int(as_array(length)) for length in shape))
        case "Discrete":
            return Part(name, (int(as_array(fields["n"])),), one_hot=True)
        case "MultiDiscrete":
            return Part(name, (int(as_array(fields["nvec"]).sum()),), one_hot=True)
    raise InputError(
        f"'{name}' is a {name_of(space)} space, which does not export", "Train on a Box, or a Dict of Boxes"
    )
