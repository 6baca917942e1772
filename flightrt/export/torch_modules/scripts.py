"""TorchScript modules that keep their memory in their own attributes, as Isaac Lab's and legged_gym's do."""

import copy
from typing import Any

import torch

from flightrt.errors import InputError

_RESETS = ("reset", "reset_memory")
_TRIAL_STEPS = 3


class StatefulScript(torch.nn.Module):
    """A copy of a TorchScript module, as a function from an observation and a state to its result and the next."""

    script: Any

    def __init__(self, script: Any, method: str | None) -> None:
        super().__init__()
        # Not as a submodule, which the tracer would call whole, and so miss what it does to its attributes.
        self.__dict__["script"] = script = copy.deepcopy(script).float().eval()
        self._method = method or "forward"
        self.places: list[tuple[str, str]] = []
        """The submodule and the attribute of each part of the state."""
        for parameter in script.parameters():
            parameter.detach_()
        for name in _RESETS:
            if script._c._has_method(name) and len(getattr(script, name).schema.arguments) == 1:
                getattr(script, name)()

    def find_state(self, observation: Any) -> tuple[torch.Tensor, ...]:
        """Note the attributes that calls change, and give their values from before."""
        graph = getattr(self.script, self._method).inlined_graph
        written = {node.s("name") for node in graph.findAllNodes("prim::SetAttr")}
        names = written | {node.s("name") for node in graph.findAllNodes("prim::GetAttr")}
        parts = dict(self.script.named_modules())
        found = {
            (path, name): part._c.getattr(name)
            for path, part in parts.items()
            for name in sorted(names)
            if part._c.hasattr(name)
        }
        trial = copy.deepcopy(self.script)
        for _ in range(_TRIAL_STEPS):
            getattr(trial, self._method)(copy.deepcopy(observation))
        after = dict(trial.named_modules())
        for (path, name), value in found.items():
            is_tensor = isinstance(value, torch.Tensor)
            if name in written or (is_tensor and not torch.equal(value, after[path]._c.getattr(name))):
                if not (is_tensor and value.is_floating_point()):
                    raise InputError(
                        f"The module keeps state in '{name}', which is not a tensor of floats",
                        "Export a module that takes its state as an argument, and returns the next",
                    )
                self.places.append((path, name))
        return tuple(found[place].clone() for place in self.places)

    def forward(self, observation: Any, *state: torch.Tensor) -> tuple[Any, ...]:
        parts = dict(self.script.named_modules())
        for (path, name), value in zip(self.places, state, strict=True):
            setattr(parts[path], name, value.clone())
        # The bare interpreter sends each operator past the tracer, as Python would.
        graph = getattr(self.script, self._method).inlined_graph
        result = torch._C._jit_interpret_graph(graph, (self.script._c, observation))  # type: ignore[attr-defined]
        return result, *(getattr(parts[path], name) for path, name in self.places)
