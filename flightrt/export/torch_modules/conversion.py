"""From a torch.nn.Module to the ONNX graph of its deterministic action, checked against the module."""

import io
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from torch.overrides import TorchFunctionMode

from flightrt.compiler.reference import open_session
from flightrt.errors import InputError
from flightrt.export.checkpoints.normalizer import Normalizer, read_normalizer
from flightrt.export.network import INPUT, OPSET, OUTPUT, Network
from flightrt.export.torch_modules.flat_module import FlatModule
from flightrt.export.torch_modules.noise import SilencedKernels, SilencedTrace

TOLERANCE = 1e-4
"""How far the graph may be from the module, as a share of the largest action or of 1, whichever is more."""

_MAX_EXAMPLES = 32
_PROBES_PER_SPREAD = 16
_SPREADS = (0.01, 0.1, 1.0, 3.0)

Rows = NDArray[np.float32]


def convert_module(
    module: Any, example: Any, *, method: str | None, output: int | str, vecnormalize: Path | None
) -> onnx.ModelProto:
    with torch.inference_mode(False), torch.no_grad(), torch.random.fork_rng(devices=[]):
        with _refusing("The module cannot be copied", "Pass only the submodule that computes the action"):
            wrapped = FlatModule(module, example, method, output)
        normalizer = None if vecnormalize is None else read_normalizer(vecnormalize, wrapped.layout)
        probes, expected = _probe(wrapped, normalizer)
        if any(isinstance(part, torch.nn.RNNBase | torch.nn.RNNCellBase) for part in wrapped.modules()):
            warnings.warn(
                "The module has recurrent layers, and its export carries no state from one call to the next. "
                "If it needs to, write it as ONNX with its state as inputs and outputs, which flightrt loads.",
                stacklevel=3,
            )

        def convert(rows: int) -> onnx.ModelProto:
            model = _build(wrapped, normalizer, probes[0], rows, actions=expected.shape[1])
            _check_parity(model, probes, expected, in_one_batch=rows > 1)
            return model

        # Most modules that take one sample take a batch too, but `observation[:3]` means another thing
        # there. Those that do not are traced just as they were probed, and get a batch of 1.
        as_probed, wrapped.batch_axis = wrapped.batch_axis, True
        with suppress(InputError):
            return convert(rows=2)
        wrapped.batch_axis = as_probed
        return convert(rows=1)


def _build(
    wrapped: FlatModule, normalizer: Normalizer | None, example: Rows, rows: int, actions: int
) -> onnx.ModelProto:
    network = Network(wrapped.layout.size)
    if normalizer is not None:
        normalizer.append_to(network)
    network.splice(_trace(wrapped, _as_seen(wrapped, normalizer, example).repeat(rows, 1)), actions)
    if wrapped.is_sb3:
        network.bound_actions(wrapped.sb3_bounds(), rescale=wrapped.module.squash_output)
    model = network.finish(batch="batch" if rows > 1 else 1)
    wrapped.layout.record(model)
    return model


@contextmanager
def _refusing(cause: str, remedy: str) -> Iterator[None]:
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


def _act(wrapped: FlatModule, normalizer: Normalizer | None, observation: Rows) -> Rows:
    """The module's own action, with no tracing involved."""
    flat = _as_seen(wrapped, normalizer, observation)
    with SilencedKernels():  # type: ignore[no-untyped-call]
        if wrapped.is_sb3:
            action = wrapped.module.predict(wrapped.unflatten(flat.cpu().numpy()), deterministic=True)[0]
        else:
            action = wrapped(flat).cpu().numpy()
    return np.array(action, np.float32).ravel()


def _probe(wrapped: FlatModule, normalizer: Normalizer | None) -> tuple[Rows, Rows]:
    """Observations at and around the examples, and the module's actions for them."""
    examples = wrapped.examples[:_MAX_EXAMPLES]
    with _refusing(
        "The module fails on the example observation",
        "Give an observation that it takes as its only argument, or name another `method`",
    ):
        try:
            pairs = [(example, _act(wrapped, normalizer, example)) for example in examples]
        except IndexError, RuntimeError, ValueError, AssertionError:
            if wrapped.batch_axis:
                raise
            wrapped.batch_axis = True  # The example is one sample, and the module wants a batch.
            pairs = [(example, _act(wrapped, normalizer, example)) for example in examples]
    if not all(np.isfinite(action).all() for _, action in pairs):
        raise InputError("The module's action for the example is not finite", "Check its weights")

    random = np.random.default_rng(0)
    scale = np.ones(wrapped.layout.size) if normalizer is None else 1 / normalizer.gain
    for index, spread in enumerate(np.repeat(_SPREADS, _PROBES_PER_SPREAD)):
        probe = (examples[index % len(examples)] + random.normal(0, spread * scale)).astype(np.float32)
        try:
            action = _act(wrapped, normalizer, probe)
        except ValueError, AssertionError:  # Outside what the module accepts.
            continue
        if np.isfinite(action).all():
            pairs.append((probe, action))

    if _distance(_act(wrapped, normalizer, examples[0]), pairs[0][1]) > TOLERANCE / 10:
        raise InputError(
            "The module gives different actions for one observation: it keeps state between calls, "
            "or draws noise from outside torch",
            "Export a `method` that does neither",
        )
    probes, actions = zip(*pairs, strict=True)
    return np.array(probes), np.array(actions)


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

    def forward(self, flat: torch.Tensor) -> Any:
        with _LinearAsGemm(), SilencedTrace():
            return self.actor(flat)


def _trace(wrapped: FlatModule, example: torch.Tensor) -> onnx.GraphProto:
    # The tracing exporter takes the data-dependent checks in torch.distributions, on which torch.export
    # stops, and is seconds faster. What it warns of, a branch frozen by the trace, is left to the parity check.
    stream = io.BytesIO()
    with (
        _refusing("torch cannot export the module", "Rewrite that step with operators that ONNX has"),
        warnings.catch_warnings(action="ignore"),
        # On a failure, the exporter prints its whole graph through this, whatever `verbose` says.
        mock.patch.object(torch._C, "_jit_onnx_log", lambda *_: None, create=True),
    ):
        traced: Any = _Traced(wrapped).eval()
        if any(isinstance(part, torch.jit.ScriptModule) for part in wrapped.modules()):
            # The exporter's own trace cannot enter a compiled submodule.
            traced = torch.jit.trace(traced, example.clone(), check_trace=False)
        torch.onnx.export(
            traced,
            (example,),
            stream,  # type: ignore[arg-type]
            input_names=[INPUT],
            output_names=[OUTPUT],
            dynamic_axes={INPUT: {0: "batch"}},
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


def _check_parity(model: onnx.ModelProto, probes: Rows, expected: Rows, *, in_one_batch: bool) -> None:
    with _refusing("ONNX Runtime cannot run the exported module", "Rewrite that step with plainer operators"):
        session = open_session(model)
        distance = _distance(np.vstack([session.run(None, {INPUT: row[None]})[0] for row in probes]), expected)
        if in_one_batch:
            distance = max(distance, _distance(session.run(None, {INPUT: probes})[0], expected))
    if distance > TOLERANCE:
        raise InputError(
            f"The exported graph is off from the module by {distance:.2g}, so nothing was written",
            "Keep to torch operators on the observation: no Python branch, `.item()` or numpy",
        )


def _distance(actions: Rows, expected: Rows) -> float:
    if actions.shape != expected.shape or not np.isfinite(actions).all():
        return np.inf
    size = np.maximum(1, np.abs(expected).max(axis=-1, keepdims=True))
    return float((np.abs(actions - expected) / size).max())
