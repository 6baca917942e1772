"""The actor in an HDF5 checkpoint of RLtools, which learning-to-fly and RAPTOR train with."""

import io
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto

from flightrt.compiler import limits
from flightrt.compiler.editing import start_state_at
from flightrt.compiler.reference import Reference, open_session
from flightrt.compiler.signature import find_signature
from flightrt.errors import InputError
from flightrt.export.checkpoints.conversion import Conversion
from flightrt.export.checkpoints.pickles import refusing_damage
from flightrt.export.network import INPUT, Network, require_finite
from flightrt.export.parity import TOLERANCE, distance

_MAX_LAYERS = 256
_MAX_EXAMPLE_STEPS = 500
_THROUGH_ONNX = "Write the network as ONNX, and export that"


def _fast_tanh(network: Network) -> None:
    """RLtools' rational stand-in, x (27 + x²) / (27 + 9 x²) within ±3, which is up to 0.024 from tanh."""
    network.clip(-3.0, 3.0)
    x = network.tip
    network.apply("Mul", x)
    square = network.tip
    network.apply("Mul", 9.0)
    network.apply("Add", 27.0)
    denominator, network.tip = network.tip, square
    network.apply("Add", 27.0)
    network.apply("Mul", x)
    network.apply("Div", denominator)


_ACTIVATIONS: dict[str, Callable[[Network], None]] = {
    "identity": lambda network: None,
    "relu": lambda network: network.apply("Relu"),
    "tanh": lambda network: network.apply("Tanh"),
    "fast_tanh": _fast_tanh,
    "sigmoid": lambda network: network.apply("Sigmoid"),
}


def convert_rltools(content: bytes, path: Path, activation: str | None) -> Conversion:
    """`activation` lists one for each dense layer, for a file that neither names nor shows them."""
    with refusing_damage(path, "checkpoint of RLtools"):
        try:
            with h5py.File(io.BytesIO(content)) as file:
                return _convert(file, path, activation)
        except (OSError, RuntimeError) as error:  # what libhdf5 finds wrong
            raise ValueError(error) from error


def _convert(file: Any, path: Path, activation: str | None) -> Conversion:
    if "actor" not in file:
        if "keras_version" in file.attrs or "layers" in file:
            raise InputError(f"{path} is a Keras model", "Write it as ONNX or TFLite with Keras, and export that")
        raise InputError(f"{path} is an HDF5 file without the group 'actor' that RLtools writes", _THROUGH_ONNX)
    layers: list[Any] = []
    _collect(_member(file, "actor"), layers)
    dense = [layer for layer in layers if _kind(layer) == "dense"]
    activations = iter(_choose_activations(dense, activation))
    first = {"dense": "weights", "gru": "weights_input"}.get(_kind(layers[0]), "mean")
    network = Network(_parameter(layers[0], first).shape[-1])
    initial_states = []
    for layer in layers:
        match _kind(layer):
            case "dense":
                network.dense(layer.name, _parameter(layer, "weights"), _parameter(layer, "biases").ravel())
                _ACTIVATIONS[name := next(activations)](network)
                if name != "identity":
                    network.mention(name)
            case "gru":
                parts = ("weights_input", "weights_hidden", "biases_input", "biases_hidden")
                network.recurrent(layer.name, *(_parameter(layer, part) for part in parts))
                initial_states.append(_parameter(layer, "initial_hidden_state").reshape(network.widths[-1]))
            case "standardize":
                mean, precision = (_parameter(layer, key).reshape(network.widths[-1]) for key in ("mean", "precision"))
                network.standardise(mean, np.where(precision == 0, 1, precision))
                network.mention("a normaliser")
            case "sample_and_squash":
                means = network.widths[-1] // 2  # the rest are the logs of standard deviations
                network.apply("Gemm", np.eye(means, network.widths[-1]), np.zeros(means), transB=1)
                network.widths[-1] = means
                network.squash()
    model = network.finish()
    signature = find_signature(model)
    for port, fed_by, initial in zip(signature.states, signature.next_states, initial_states, strict=True):
        start_state_at(model, port.name, fed_by, initial)
    if "example" in file:
        _check_example(model, _member(file, "example"), path)
    summary = f"RLtools actor, {'-'.join(map(str, network.widths))}, with {', '.join(network.steps) or 'no activation'}"
    return Conversion(model, summary, (), None)


def _collect(group: Any, layers: list[Any], depth: int = 0) -> None:
    """Append the layers of a sequential model or an MLP in their order."""
    if depth > 8 or len(layers) > _MAX_LAYERS:
        raise ValueError("its layers nest or repeat past any real network")
    if "layers" in group:
        parts = _numbered(_member(group, "layers"), "")
    elif "input_layer" in group:
        nested = "hidden_layers" in group
        hidden = _numbered(_member(group, "hidden_layers"), "") if nested else _numbered(group, "hidden_layer_")
        parts = [_member(group, "input_layer"), *hidden, _member(group, "output_layer")]
    else:
        layers.append(group)
        return
    if not parts:
        raise ValueError(f"{group.name} has no layers")
    for part in parts:
        _collect(part, layers, depth + 1)


def _numbered(group: Any, prefix: str) -> list[Any]:
    count = sum(bool(re.fullmatch(rf"{prefix}\d+", name)) for name in group)
    return [_member(group, f"{prefix}{index}") for index in range(count)]


def _kind(layer: Any) -> str:
    """Older files do not name it."""
    shown = {"weights": "dense", "weights_hidden": "gru", "precision": "standardize", "log_alpha": "sample_and_squash"}
    kind = _text(layer, "type") or next((kind for member, kind in shown.items() if member in layer), "unnamed")
    if kind not in shown.values():
        raise InputError(f"The layer {layer.name} is of a kind that flightrt does not read: {kind}", _THROUGH_ONNX)
    return kind


def _choose_activations(layers: list[Any], option: str | None) -> list[str]:
    known = [_text(layer, "activation_function") or _shown_activation(layer) for layer in layers]
    given = known if option is None else [name.strip().lower() for name in option.split(",")]
    if len(given) != len(layers) or not all(given):
        raise InputError(
            f"The actor has {len(layers)} dense layers, and "
            + ("does not show the activation of each" if option is None else f"--activation lists {len(given)}"),
            "Give --activation one for each, the last included, as in relu,relu,identity",
        )
    for layer, name, recorded in zip(layers, given, known, strict=True):
        if recorded and name != recorded:
            raise InputError(f"The file shows that {layer.name} ends in {recorded}, not {name}", "Drop --activation")
        if name not in _ACTIVATIONS:
            raise InputError(
                f"The activation {name} of {layer.name} is none of {', '.join(_ACTIVATIONS)}",
                _THROUGH_ONNX if recorded else "Check --activation",
            )
    return given


def _shown_activation(layer: Any) -> str:
    """A layer that was saved in training holds its last batch, from before and after the activation."""
    if "pre_activations" not in layer or "output" not in layer:
        return ""
    before, after = (_array(layer, name).reshape(1, -1) for name in ("pre_activations", "output"))
    fitting = []
    for name, append in _ACTIVATIONS.items():
        append(network := Network(before.size))
        if distance(open_session(network.finish()).run(None, {INPUT: before})[0], after) < TOLERANCE / 10:
            fitting.append(name)
    return fitting[0] if len(fitting) == 1 else ""


def _check_example(model: ModelProto, example: Any, path: Path) -> None:
    """RLtools saves inputs and its own outputs for them, as [steps, batch, values]."""
    signature = find_signature(model)
    reference, state = Reference(model, signature), np.zeros(signature.state_size, np.float32)
    inputs, outputs = (
        _array(example, name) if name in example else _array(_member(example, f"{name}s"), "0")
        for name in ("input", "output")
    )
    if inputs.ndim == 3 and signature.states:
        inputs, outputs = inputs[:, 0], outputs[:, 0]
    inputs, outputs = (rows.reshape(-1, rows.shape[-1])[:_MAX_EXAMPLE_STEPS] for rows in (inputs, outputs))
    actions = np.array([reference.evaluate(row, state, state)[0] for row in inputs])
    if (error := distance(actions, outputs)) > TOLERANCE:
        raise InputError(
            f"The network read from {path} misses the file's own example by {error:.2g}, so it has a setting that "
            "the file does not record, such as a GRU with FAST_TANH",
            _THROUGH_ONNX,
        )


def _text(group: Any, attribute: str) -> str:
    value = group.attrs.get(attribute, "")
    return str(value.decode() if isinstance(value, bytes) else value).lower()


def _member(group: Any, name: str) -> Any:
    """A link could lead into any other file on this computer."""
    if not isinstance(group.get(name, getlink=True), h5py.HardLink):
        raise ValueError(f"{group.name} does not hold {name}")
    return group[name]


def _array(group: Any, name: str) -> NDArray[np.float32]:
    dataset = _member(group, name)
    if dataset.external or dataset.is_virtual or dataset.dtype.kind != "f":
        raise ValueError(f"{dataset.name} is not a plain array of numbers")
    limits.check_limit(dataset.size, limits.WEIGHTS, "weights")
    return np.asarray(dataset[()], np.float32)


def _parameter(layer: Any, name: str) -> NDArray[np.float32]:
    return require_finite(f"{layer.name}/{name}", _array(_member(layer, name), "parameters"))
