"""The activation functions of torch and JAX, as ONNX operators."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from flightrt.errors import InputError
from flightrt.export.checkpoints.pickles import Name, StandIn, name_of
from flightrt.export.network import Network


def _plain(operator: str, **attributes: float) -> Callable[[Network], None]:
    return lambda network: network.apply(operator, **attributes)


def _with_alpha(operator: str, default: float) -> Callable[..., None]:
    """For an activation with one parameter, which torch and JAX call alpha or negative_slope."""

    def emit(network: Network, alpha: float = default, negative_slope: float | None = None) -> None:
        network.apply(operator, alpha=float(alpha if negative_slope is None else negative_slope))

    return emit


def _hardtanh(network: Network, min_val: float = -1.0, max_val: float = 1.0) -> None:
    network.clip(min_val, max_val)


def _silu(network: Network) -> None:
    source = network.tip
    network.apply("Sigmoid")
    network.apply("Mul", source)


def _softplus(network: Network, beta: float = 1.0, threshold: float = 20.0) -> None:
    # Past 20, torch's switch to the identity changes nothing in float32. Below that it is a step.
    if threshold < 20:
        raise InputError(f"Softplus has a threshold of {threshold}", "Pass it to `flightrt.export_actor`")
    if beta != 1:
        network.apply("Mul", beta)
    network.apply("Softplus")
    if beta != 1:
        network.apply("Mul", 1 / beta)


def _log_sigmoid(network: Network) -> None:
    for operator in ("Neg", "Softplus", "Neg"):
        network.apply(operator)


def _gelu(network: Network, approximate: str | bool = "none") -> None:
    network.apply("Gelu", approximate="tanh" if approximate in ("tanh", True) else "none")


# Keys are lower case without underscores, where the two libraries agree. Parameters keep torch's order.
_EMITTERS: dict[str, Callable[..., None]] = {
    "celu": _with_alpha("Celu", 1.0),
    "elu": _with_alpha("Elu", 1.0),
    "gelu": _gelu,
    "hardsigmoid": _plain("HardSigmoid", alpha=1 / 6, beta=0.5),
    "hardsilu": _plain("HardSwish"),
    "hardswish": _plain("HardSwish"),
    "hardtanh": _hardtanh,
    "identity": lambda network: None,
    "leakyrelu": _with_alpha("LeakyRelu", 0.01),
    "logsigmoid": _log_sigmoid,
    "mish": _plain("Mish"),
    "relu": _plain("Relu"),
    "relu6": lambda network: network.clip(0.0, 6.0),
    "selu": _plain("Selu"),
    "sigmoid": _plain("Sigmoid"),
    "silu": _silu,
    "softplus": _softplus,
    "softsign": _plain("Softsign"),
    "tanh": _plain("Tanh"),
}
_JAX_WRAPPERS = 3
# Other spellings, from the trainers' configurations. Dropout does nothing once training is over.
_SYNONYMS = {"dropout": "identity", "lrelu": "leakyrelu", "none": "identity", "swish": "silu"}
_PARAMETERISED = ("celu", "elu", "leakyrelu", "softplus")


@dataclass(frozen=True)
class Activation:
    name: str
    args: tuple[Any, ...] = ()
    keywords: dict[str, Any] = field(default_factory=dict)

    @property
    def key(self) -> str:
        return self.name.lower().replace("_", "")

    def append_to(self, network: Network) -> None:
        _EMITTERS[self.key](network, *self.args, **self.keywords)
        network.mention(self.name)


def parse_activation(text: str) -> Activation:
    """An activation as a user or a configuration names it: `elu`, `torch.nn.ReLU`, or `leaky_relu:0.2`."""
    name, colon, parameter = text.strip().partition(":")
    key = Activation(name.rpartition(".")[2]).key
    key = _SYNONYMS.get(key, key)
    if key not in _EMITTERS:
        raise InputError(
            f"The activation '{text}' is not one that flightrt knows",
            f"Give --activation one of {', '.join(_EMITTERS)}",
        )
    if not colon:
        return Activation(key)
    if key not in _PARAMETERISED or not re.fullmatch(r"(\d+\.?\d*|\.\d+)(e-?\d+)?", parameter) or not float(parameter):
        raise InputError(
            f"The activation '{text}' has a parameter that it cannot take",
            f"Only {', '.join(_PARAMETERISED)} take one, a positive number, as in leakyrelu:0.2",
        )
    return Activation(key, (float(parameter),))


def read_torch_activation(pickled: Any) -> Activation:
    """The activation that a class of torch.nn, or a `functools.partial` of one, computes."""
    function, args, keywords = _unwrap_partial(pickled)
    if not (isinstance(function, Name) and function.module.startswith("torch.nn.")):
        raise _unknown(function)
    keywords.pop("inplace", None)
    activation = Activation(function.name, tuple(arg for arg in args if not isinstance(arg, bool)), keywords)
    if activation.key not in _EMITTERS and activation.name != "PReLU":
        raise _unknown(function)
    return activation


def read_jax_activation(pickled: Any) -> Activation:
    """The activation that a function of jax.nn, flax.linen or jax.numpy, or a partial of one, computes."""
    function, args, keywords = _unwrap_partial(pickled)
    # JAX's functions are pickled inside their jit and custom_jvp wrappers, which keep them under "fun".
    for _ in range(_JAX_WRAPPERS):
        if isinstance(function, StandIn) and name_of(function).startswith("jax"):
            function = function.state.get("fun", function) if isinstance(function.state, dict) else function
    origin = name_of(function)
    name = origin.rpartition(".")[2]
    activation = Activation(name, (), {"approximate": True} | keywords if name == "gelu" else keywords)
    if args or not origin.startswith("jax.") or activation.key not in _EMITTERS:
        raise _unknown(function)
    return activation


def _unwrap_partial(pickled: Any) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
    if isinstance(pickled, StandIn) and pickled.maker == Name("functools", "partial"):
        function, args, keywords, _ = pickled.state
        return function, args, dict(keywords or {})
    return pickled, (), {}


def _unknown(function: Any) -> InputError:
    return InputError(
        f"The activation {name_of(function)} is not one that flightrt knows, and its code is never run",
        "Use a stock activation, or load a torch model and pass its policy to `flightrt.export_actor`",
    )
