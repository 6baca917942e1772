"""From a torch.nn.Module to the ONNX graph of its deterministic action, checked against the module."""

import io
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from torch.overrides import TorchFunctionMode

from flightrt.compiler.editing import declare_state, rename_inside, start_state_at
from flightrt.compiler.reference import open_session
from flightrt.errors import InputError
from flightrt.export.checkpoints.normalizer import Normalizer, read_normalizer
from flightrt.export.network import INPUT, OPSET, OUTPUT, Network
from flightrt.export.parity import TOLERANCE, distance
from flightrt.export.torch_modules.flat_module import FlatModule
from flightrt.export.torch_modules.noise import SilencedKernels, SilencedTrace
from flightrt.export.torch_modules.state import refusing_forgetful_cells
from flightrt.policies.action_bounds import store_bounds

_MAX_EXAMPLES = 32
_PROBES_PER_SPREAD = 16
_SPREADS = (0.01, 0.1, 1.0, 3.0)

Rows = NDArray[np.float32]


@dataclass(frozen=True)
class _Step:
    observation: Rows
    state: Sequence[Rows]
    action: Rows
    next_state: Sequence[Rows]

    @property
    def results(self) -> Rows:
        return np.concatenate([self.action, *map(np.ravel, self.next_state)])


def convert_module(
    module: Any, example: Any, *, method: str | None, output: int | str, vecnormalize: Path | None
) -> tuple[onnx.ModelProto, tuple[str, ...]]:
    """The graph, and what the user must be told."""
    with torch.inference_mode(False), torch.no_grad(), torch.random.fork_rng(devices=[]):
        with refusing("The module cannot be copied", "Pass only the submodule that computes the action"):
            wrapped = FlatModule(module, example, method, output)
        normalizer = None if vecnormalize is None else read_normalizer(vecnormalize, wrapped.layout)
        probes, notes = _probe(wrapped, normalizer), normalizer.notes if normalizer else ()

        def convert(rows: int) -> onnx.ModelProto:
            model = _build(wrapped, normalizer, probes[0], rows)
            _check_parity(model, probes, in_one_batch=rows > 1)
            return model

        if wrapped.state.shapes:
            model = convert(rows=1)
            for (state, fed_by), initial in zip(_state_names(wrapped), wrapped.initial_state, strict=True):
                start_state_at(model, state, fed_by, initial.cpu().numpy())
            if any(initial.any() for initial in wrapped.initial_state):
                notes += ("The module's memory was not at zero, and each flight starts from the values that it held.",)
            return model, notes
        # Most modules that take one sample take a batch too, but `observation[:3]` means another thing
        # there. Those that do not are traced just as they were probed, and get a batch of 1.
        as_probed, wrapped.batch_axis = wrapped.batch_axis, True
        with suppress(InputError):
            return convert(rows=2), notes
        wrapped.batch_axis = as_probed
        return convert(rows=1), notes


def _state_names(wrapped: FlatModule) -> list[tuple[str, str]]:
    return [(f"state{index}_in", f"state{index}_out") for index in range(len(wrapped.state.shapes))]


def _build(wrapped: FlatModule, normalizer: Normalizer | None, example: _Step, rows: int) -> onnx.ModelProto:
    network = Network(wrapped.layout.size)
    if normalizer is not None:
        normalizer.append_to(network)
    seen = _as_seen(wrapped, normalizer, example.observation).repeat(rows, 1)
    network.splice(_trace(wrapped, seen, _as_tensors(wrapped, example.state)), example.action.size)
    if wrapped.is_sb3:
        network.bound_actions(bounds := wrapped.sb3_bounds(), rescale=wrapped.module.squash_output)
    model = network.finish(batch="batch" if rows > 1 else 1)
    for names, shape in zip(_state_names(wrapped), wrapped.state.shapes, strict=True):
        for ports, name in zip((model.graph.input, model.graph.output), names, strict=True):
            rename_inside(model.graph, f"torch:{name}", name)
            ports.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))
        declare_state(model, model.graph.input[-1], names[1])
    wrapped.layout.record(model)
    if wrapped.is_sb3:
        store_bounds(model, bounds.pairs())
    return model


@contextmanager
def refusing(cause: str, remedy: str) -> Iterator[None]:
    """The user's code and torch's exporter can raise anything."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        reason = (str(error).strip().splitlines() or [""])[0].rstrip(".")
        raise InputError(f"{cause} ({type(error).__name__}: {reason[:300]})", remedy) from error


def _as_seen(wrapped: FlatModule, normalizer: Normalizer | None, observation: Rows) -> torch.Tensor:
    """One raw observation as the module gets it, in a tensor of its own that the module may overwrite."""
    seen = observation if normalizer is None else normalizer(observation)
    return torch.tensor(seen[None], dtype=torch.float32, device=wrapped.device)


def _as_tensors(wrapped: FlatModule, state: Sequence[Rows]) -> tuple[torch.Tensor, ...]:
    return tuple(torch.tensor(part, dtype=torch.float32, device=wrapped.device) for part in state)


def _act(wrapped: FlatModule, normalizer: Normalizer | None, observation: Rows, state: Sequence[Rows]) -> _Step:
    """The module's own step, with no tracing involved."""
    flat = _as_seen(wrapped, normalizer, observation)
    with SilencedKernels():  # type: ignore[no-untyped-call]
        if wrapped.is_sb3:
            seen = wrapped.unflatten(flat.cpu().numpy())
            action, after = wrapped.module.predict(seen, tuple(state) or None, deterministic=True)
        else:
            action, *after = (part.cpu().numpy() for part in wrapped(flat, *_as_tensors(wrapped, state)))
    return _Step(observation, state, np.array(action, np.float32).ravel(), [np.array(part) for part in after or ()])


def _probe(wrapped: FlatModule, normalizer: Normalizer | None) -> list[_Step]:
    """The module's steps at and around the examples, each from the state that the last one left."""
    examples = wrapped.examples[:_MAX_EXAMPLES]
    random = np.random.default_rng(0)
    scale = np.ones(wrapped.layout.size) if normalizer is None else 1 / normalizer.gain

    def near(example: Rows, spread: float) -> Rows:
        return (example + random.normal(0, spread * scale)).astype(np.float32)

    def act_on_examples() -> list[_Step]:
        wrapped.expose_script_state(_as_seen(wrapped, normalizer, near(examples[0], 1)))
        state = [part.cpu().numpy() for part in wrapped.initial_state]
        return [_act(wrapped, normalizer, example, state) for example in examples]

    with refusing(
        "The module fails on the example observation",
        "Give an observation that it takes, as `(observation, state)` if it takes a state, or name another `method`",
    ):
        try:
            steps = act_on_examples()
        except InputError:
            raise
        except IndexError, RuntimeError, ValueError, AssertionError:
            if wrapped.batch_axis:
                raise
            wrapped.batch_axis = True  # The example is one sample, and the module wants a batch.
            steps = act_on_examples()
    if not all(np.isfinite(step.results).all() for step in steps):
        raise InputError("The module's action for the example is not finite", "Check its weights")

    for index, spread in enumerate(np.repeat(_SPREADS, _PROBES_PER_SPREAD)):
        try:
            step = _act(wrapped, normalizer, near(examples[index % len(examples)], spread), steps[-1].next_state)
        except ValueError, AssertionError:  # Outside what the module accepts.
            continue
        if np.isfinite(step.results).all():
            steps.append(step)

    for step in (steps[0], steps[-1]):
        with refusing_forgetful_cells(wrapped) if step is steps[-1] else nullcontext():
            again = _act(wrapped, normalizer, step.observation, step.state)
        if distance(again.results, step.results) > TOLERANCE / 10:
            raise InputError(
                "The module gives different actions for one observation: it keeps state between calls, "
                "or draws noise from outside torch",
                "Export a `method` that does neither. It may take a state as an argument, and return the next",
            )
    return steps


class _LinearAsGemm(TorchFunctionMode):
    """torch writes Gemm only for a matrix and a bias, and MatMul is the form that quantises badly."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        if func is not torch.nn.functional.linear or kwargs:
            return func(*args, **(kwargs or {}))
        source, weight, *rest = args
        bias = rest[0] if rest else None
        outputs, inputs = map(int, weight.shape)
        if bias is None:
            bias = torch.tensor([0.0] * outputs, device=weight.device)
        if source.ndim == 2:
            return func(source, weight, bias)
        return func(source.reshape(-1, inputs), weight, bias).reshape(*source.shape[:-1], outputs)


class _Traced(torch.nn.Module):
    """Keeps the two modes inside `forward`, away from the exporter's own arithmetic."""

    def __init__(self, wrapped: FlatModule) -> None:
        super().__init__()
        self.actor = wrapped

    def forward(self, flat: torch.Tensor, *state: torch.Tensor) -> Any:
        with _LinearAsGemm(), SilencedTrace():
            return self.actor(flat, *state)


def _trace(wrapped: FlatModule, example: torch.Tensor, state: tuple[torch.Tensor, ...]) -> onnx.GraphProto:
    # The tracing exporter takes the data-dependent checks in torch.distributions, on which torch.export
    # stops, and is seconds faster. What it warns of, a branch frozen by the trace, is left to the parity check.
    stream = io.BytesIO()
    with (
        refusing("torch cannot export the module", "Rewrite that step with operators that ONNX has"),
        warnings.catch_warnings(action="ignore"),
        # On a failure, the exporter prints its whole graph through this, whatever `verbose` says.
        mock.patch.object(torch._C, "_jit_onnx_log", lambda *_: None, create=True),
    ):
        traced: Any = _Traced(wrapped).eval()
        if any(isinstance(part, torch.jit.ScriptModule) for part in wrapped.modules()):
            # The exporter's own trace cannot enter a compiled submodule.
            traced = torch.jit.trace(traced, tuple(part.clone() for part in (example, *state)), check_trace=False)
        torch.onnx.export(
            traced,
            (example, *state),
            stream,  # type: ignore[arg-type]
            input_names=[INPUT, *(name for name, _ in _state_names(wrapped))],
            output_names=[OUTPUT, *(name for _, name in _state_names(wrapped))],
            dynamic_axes={} if state else {INPUT: {0: "batch"}},
            opset_version=OPSET,
            dynamo=False,
        )
    graph = onnx.load_from_string(stream.getvalue()).graph
    for node in graph.node:
        if node.op_type.startswith("Random"):
            raise InputError(
                f"The module samples in compiled TorchScript, at {node.name}",
                "Pass the Python module, or a `method` that returns the deterministic action",
            )
    return graph


def _check_parity(model: onnx.ModelProto, steps: list[_Step], *, in_one_batch: bool) -> None:
    inputs = [value.name for value in model.graph.input]
    errors: list[float] = []
    with refusing("ONNX Runtime cannot run the exported module", "Rewrite that step with plainer operators"):
        session = open_session(model)
        for step in steps:
            action, *after = session.run(None, dict(zip(inputs, (step.observation[None], *step.state), strict=True)))
            errors += map(distance, (np.atleast_2d(action), *after), (step.action[None], *step.next_state), strict=True)
        if in_one_batch:
            actions = session.run(None, {INPUT: np.array([step.observation for step in steps])})[0]
            errors.append(distance(actions, np.array([step.action for step in steps])))
    if max(errors) > TOLERANCE:
        raise InputError(
            f"The exported graph is off from the module by {max(errors):.2g}, so nothing was written",
            "Keep to torch operators on the observation: no Python branch, `.item()` or numpy",
        )
