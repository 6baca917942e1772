"""The bounds of the action space that an actor was trained in, which its contract must not contradict."""

import json
from collections.abc import Sequence

import numpy as np
from onnx import ModelProto

from flightrt.errors import InputError
from flightrt.policies.action import Action

KEY = "flightrt.action_bounds"
# Isaac Lab gives stable-baselines3 a box of ±100 in place of none, and its tasks clip the action themselves.
_AS_GOOD_AS_NONE = 100.0

type Bounds = Sequence[Sequence[float]]
"""A low and a high end for each output."""


def store_bounds(model: ModelProto, bounds: Bounds) -> None:
    entry = next((entry for entry in model.metadata_props if entry.key == KEY), None)
    (entry or model.metadata_props.add(key=KEY)).value = json.dumps(bounds)


def stored_bounds(model: ModelProto) -> Bounds:
    text = next((entry.value for entry in model.metadata_props if entry.key == KEY), "[]")
    try:
        bounds: Bounds = np.array(json.loads(text), float).reshape(-1, 2).tolist()
    except ValueError, TypeError, RecursionError:
        raise InputError("The action bounds in the policy are damaged", "Export the policy again") from None
    return bounds


def check_bounds(model: ModelProto, action: Action) -> None:
    """The law would cut off an actor whose bounds pass the contract's range, and misread one that fills part of it.

    A wider range is taken if the contract states it, since the line through its ends may well be the right one.
    """
    trained = stored_bounds(model)
    if len(trained) != len(action.outputs):  # none, or a difference in size that another check names
        return
    for name, (low, high), stated in zip(action.outputs, trained, action.network_bounds, strict=True):
        slack = 1e-3 * min(stated[1] - stated[0], high - low, _AS_GOOD_AS_NONE)  # either may be unbounded
        is_cut = low < stated[0] - slack or high > stated[1] + slack
        is_misread = tuple(stated) == (-1, 1) and (low > -1 + slack or high < 1 - slack)
        if name != "unused" and not -low == high >= _AS_GOOD_AS_NONE and (is_cut or is_misread):
            ranges = ", ".join(f"[{low:g}, {high:g}]" for low, high in trained)
            raise InputError(
                f"The actor was trained to give '{name}' from {low:g} to {high:g}, and the contract's range for it is "
                f"{stated[0]:g} to {stated[1]:g}",
                f"Give the contract `format = 2`, and `range = [{ranges}]` under [action]",
            )
