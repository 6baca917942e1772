"""The recurrent state that a module takes as arguments and returns."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from flightrt.compiler.recurrence import CARRY_THE_STATE
from flightrt.errors import InputError


def split_example(example: Any) -> tuple[Any, tuple[Any, ...]]:
    """The observation, and the arguments after it. A tuple of plain numbers is one observation."""
    if (
        isinstance(example, tuple)
        and example
        and (isinstance(example[0], Mapping | list) or getattr(example[0], "ndim", 0) > 0)
    ):
        return example[0], example[1:]
    return example, ()


class StateLayout:
    """The arguments after the observation: tensors, in any nesting of tuples, lists and dicts."""

    def __init__(self, arguments: tuple[Any, ...]) -> None:
        leaves, self._nesting = tree_flatten(arguments)
        for leaf in leaves:
            if not (isinstance(leaf, torch.Tensor | np.ndarray) and torch.as_tensor(leaf).is_floating_point()):
                found = getattr(leaf, "dtype", type(leaf).__name__)
                raise InputError(
                    f"The example's state holds a {found}, not a tensor of floats",
                    "Give zeros of the state's shape, and export a `method` that supplies any other argument itself",
                )
        self.shapes = [tuple(leaf.shape) for leaf in leaves]

    def arguments(self, state: Sequence[torch.Tensor]) -> Any:
        return tree_unflatten(list(state), self._nesting)

    def next_state(self, others: Sequence[Any]) -> list[torch.Tensor]:
        """Among what a module returns beside its action, the tensors that have the state's shapes."""
        tensors = [leaf for leaf in tree_leaves(list(others)) if isinstance(leaf, torch.Tensor)] if self.shapes else []
        shapes = [tuple(map(int, tensor.shape)) for tensor in tensors]
        if [shape for shape in shapes if shape in self.shapes] != self.shapes:
            raise InputError(
                f"The module takes a state of the shapes {self.shapes}, and beside its action returns {shapes}",
                "Export a `method` that returns the action and then each part of the next state, once and in order",
            )
        return [tensor for tensor, shape in zip(tensors, shapes, strict=True) if shape in self.shapes]


@contextmanager
def refusing_forgetful_cells(module: torch.nn.Module) -> Iterator[None]:
    """Around one call with a state that is not zero. In the graph, a cell is arithmetic that no later check knows."""
    remembered: dict[torch.nn.Module, list[bool]] = {}

    def note(cell: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        state = tree_leaves(args[1] if len(args) > 1 else kwargs.get("hx"))
        remembered.setdefault(cell, []).append(all(part is not None and bool(part.any()) for part in state))

    cells = {cell: name for name, cell in module.named_modules() if isinstance(cell, torch.nn.RNNCellBase)}
    hooks = [cell.register_forward_pre_hook(note, with_kwargs=True) for cell in cells]
    try:
        yield
    finally:
        for hook in hooks:
            hook.remove()
    for cell, calls in remembered.items():
        if calls == [False]:  # several calls run over a window of observations
            raise InputError(
                f"The module would run without its memory: its {type(cell).__name__} takes one step, always from zero",
                CARRY_THE_STATE,
            )
