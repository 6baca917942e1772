"""A user's torch module, copied and presented as a function from flat observations to flat actions."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.utils.parametrize import ParametrizationList
from torch.overrides import TorchFunctionMode

from flightrt.errors import InputError
from flightrt.export.checkpoints.spaces import WHOLE, Bounds, Layout, Part
from flightrt.export.torch_modules.scripts import StatefulScript
from flightrt.export.torch_modules.state import StateLayout, split_example


class FlatModule(torch.nn.Module):
    """`forward` takes [batch, layout.size] and any state, and gives [batch, actions] and the next state.

    The user's module is never called.
    """

    def __init__(self, module: Any, example: Any, method: str | None, output: int | str) -> None:
        super().__init__()
        if not isinstance(module, torch.nn.Module):
            raise InputError(
                f"A {type(module).__name__} is not a torch.nn.Module",
                "Pass the actor itself; for a stable-baselines3 model, that is `model.policy`",
            )
        module = getattr(module, "_orig_mod", module)  # torch.compile's wrapper cannot be traced.
        self.module: Any = _copy_of(module).float().eval()
        _freeze_parametrisations(self.module)
        self.device = next(self.module.parameters(), torch.empty(0)).device
        self._method, self._output = method, output
        if method is not None and not callable(getattr(module, method, None)):
            raise InputError(f"{type(module).__name__} has no method '{method}'", "Check `method`")

        # An SB3 policy's forward samples and leaves out the action bounds, so we follow its predict.
        self.is_sb3 = method is None and hasattr(module, "_predict") and hasattr(module, "action_space")
        example, arguments = split_example(example)
        self._is_recurrent_sb3 = self.is_sb3 and hasattr(module, "lstm_hidden_state_shape")
        if self.is_sb3:
            arguments = ((torch.zeros(module.lstm_hidden_state_shape),) * 2,) if self._is_recurrent_sb3 else ()
        self.state = StateLayout(arguments)
        self.initial_state = [torch.zeros(shape) for shape in self.state.shapes]
        self._takes_mapping = isinstance(example, Mapping)
        arrays = {
            key: _to_array(value) for key, value in (example if self._takes_mapping else {WHOLE: example}).items()
        }
        if self.is_sb3:
            shapes = self._sb3_shapes(arrays)
        else:
            shapes = {key: array.shape[1:] if array.ndim > 1 else array.shape for key, array in arrays.items()}
        self._keys = list(shapes)
        self.layout = Layout(tuple(Part(str(key), shape) for key, shape in shapes.items()))
        try:
            self.examples = np.hstack(
                [arrays[key].reshape(-1, part.size) for key, part in zip(shapes, self.layout.parts, strict=True)]
            )
        except ValueError:
            raise InputError(
                f"The example observation does not divide into samples of {self.layout}",
                "Give one observation, or a batch with the same number of rows in every part",
            ) from None
        self.batch_axis = self.is_sb3 or any(array.ndim > 1 for array in arrays.values())
        """Whether the module is called with a batch axis. Without one, `forward` takes a single row."""
        if arguments and not self.is_sb3 and len(self.examples) > 1:
            raise InputError(
                f"The example holds a state and {len(self.examples)} observations",
                "Give one observation, and the state for a batch of one",
            )

    def forward(self, flat: torch.Tensor, *state: torch.Tensor) -> tuple[torch.Tensor, ...]:
        action, next_state = self._step(self.unflatten(flat), state)
        rows = flat.shape[0]
        if state and action.ndim > 1 and action.numel() != action.shape[-1]:
            raise InputError(
                f"The module gives actions of shape {tuple(action.shape)} for one observation",
                "Give it the state for a batch of one",
            )
        return action if action.ndim == 2 and action.shape[0] == rows else action.reshape(rows, -1), *next_state

    def expose_script_state(self, flat: torch.Tensor) -> None:
        """If the module is TorchScript that changes its own attributes, make those the state."""
        if isinstance(self.module, torch.jit.ScriptModule) and not self.state.shapes:
            stateful = StatefulScript(self.module, self._method)
            if initial := stateful.find_state(self.unflatten(flat)):
                self.module, self.state, self.initial_state = stateful, StateLayout(initial), list(initial)

    def unflatten(self, flat: Any) -> Any:
        """The observation as the module takes it."""
        pieces = {}
        for key, (part, span) in zip(self._keys, self.layout.spans(), strict=True):
            piece = flat if len(self._keys) == 1 else flat[:, span]
            if not self.batch_axis:
                piece = piece.reshape(part.shape)
            elif len(part.shape) != 1:
                piece = piece.reshape(-1, *part.shape)
            pieces[key] = piece
        return pieces if self._takes_mapping else pieces[WHOLE]

    def sb3_bounds(self) -> Bounds:
        space = self.module.action_space
        return Bounds(space.low.astype(np.float64).ravel(), space.high.astype(np.float64).ravel())

    def _step(self, observation: Any, state: Sequence[torch.Tensor]) -> tuple[torch.Tensor, Sequence[torch.Tensor]]:
        arguments = self.state.arguments(state)
        if self._is_recurrent_sb3:
            episode_starts = torch.zeros(1, device=self.device)
            return self.module._predict(observation, *arguments, episode_starts, deterministic=True)  # type: ignore[no-any-return]
        if self.is_sb3:
            return self.module._predict(observation, deterministic=True), ()
        if isinstance(self.module, StatefulScript):
            result, *next_state = self.module(observation, *arguments)
            return self._pick(result)[0], next_state
        function = self.module if self._method is None else getattr(self.module, self._method)
        action, others = self._pick(function(observation, *arguments))
        return action, self.state.next_state(others)

    def _pick(self, result: Any) -> tuple[torch.Tensor, list[Any]]:
        """The action in what the module returns, and the rest."""
        choices = {}
        if isinstance(result, tuple | list | Mapping):
            choices = dict(result) if isinstance(result, Mapping) else dict(enumerate(result))
            if self._output not in choices:
                raise InputError(
                    f"The module has no output {self._output!r}", f"Set `output` to one of {list(choices)}"
                )
            result = choices.pop(self._output)
        if isinstance(result, torch.distributions.Distribution):
            result = result.sample()
        if not (isinstance(result, torch.Tensor) and result.is_floating_point()):
            found = result.dtype if isinstance(result, torch.Tensor) else type(result).__name__
            raise InputError(
                f"The module's action is {found}, not a floating-point tensor",
                "Choose the continuous action with `method` or `output`",
            )
        return result, list(choices.values())

    def _sb3_shapes(self, arrays: Mapping[Any, Any]) -> dict[Any, tuple[int, ...]]:
        space = self.module.observation_space
        spaces = dict(getattr(space, "spaces", {WHOLE: space}))
        for name, part in [*spaces.items(), ("action", self.module.action_space)]:
            if type(part).__name__ not in ("Box", "MultiBinary") or (name == "action" and part.dtype.kind != "f"):
                raise InputError(f"'{name}' is a {part}, and only a Box exports from a module", "Train on Boxes")
        if set(spaces) != set(arrays):
            raise InputError(
                f"The example holds {list(arrays)}, and the policy observes {list(spaces)}",
                "Give an observation from the policy's environment",
            )
        return {key: tuple(part.shape) for key, part in spaces.items()}


def _to_array(value: Any) -> NDArray[np.float32]:
    try:
        plain = value.detach().cpu().float() if isinstance(value, torch.Tensor) else value
        array = np.atleast_1d(np.asarray(plain).astype(np.float32))
    except TypeError, ValueError:
        array = np.empty(0, np.float32)
    if array.size == 0 or not np.isfinite(array).all():
        raise InputError(
            "The example observation is empty, or holds something other than finite numbers",
            "Give an array or a tensor, or a dict of them",
        )
    return array


def _freeze_parametrisations(module: torch.nn.Module) -> None:
    """Turn spectral norm and its kin into constants. Removing them would edit a class that the original shares."""
    for part in list(module.modules()):
        if isinstance(part, ParametrizationList):
            weight = part().detach()
            part.__dict__["forward"] = lambda weight=weight: weight


class _DetachedCopies(TorchFunctionMode):
    """Lets deepcopy pass the tensors that a module cached in training, which torch refuses to copy."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        if func is torch.Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone()
        return func(*args, **(kwargs or {}))


def _copy_of(module: torch.nn.Module) -> torch.nn.Module:
    """A deep copy, which shares only the attributes that cannot be copied: a lock, a log file, a simulator."""
    shared = {}
    with _DetachedCopies():
        for part in module.modules():
            for name, value in vars(part).items():
                if name in ("_modules", "_parameters", "_buffers") or isinstance(part, torch.jit.ScriptModule):
                    continue
                try:
                    copy.deepcopy(value, {id(module): module})
                except Exception:  # Whatever the attribute's own class chooses to raise.
                    shared[id(value)] = value
        return copy.deepcopy(module, shared)
