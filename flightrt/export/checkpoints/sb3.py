"""The deterministic actor of a stable-baselines3 or sb3-contrib policy."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flightrt.errors import InputError
from flightrt.export.checkpoints.activations import Activation, read_torch_activation
from flightrt.export.checkpoints.archive import Archive
from flightrt.export.checkpoints.pickles import Name, as_array, as_mapping, name_of
from flightrt.export.checkpoints.spaces import Bounds
from flightrt.export.checkpoints.state_dict import read_state_dict
from flightrt.export.network import Network, require_finite

USE_THE_MODULE = "Load a torch model with its trainer and pass `model.policy` to `flightrt.export_actor`"


@dataclass(frozen=True)
class _Family:
    """Where a kind of policy keeps its actor, and which of its parts only training uses."""

    hidden: tuple[str, ...]
    head: str | None
    activation: str
    training_only: str


_GAUSSIAN = _Family(
    ("actor.latent_pi",), "actor.mu", "ReLU", r"critic|critic_target|actor\.(log_std|sde_features_extractor)"
)
_DETERMINISTIC = _Family(("actor.mu",), None, "ReLU", r"critic\w*|actor_target")
_ON_POLICY = _Family(
    ("mlp_extractor.shared_net", "mlp_extractor.policy_net"),
    "action_net",
    "Tanh",
    r"log_std|(mlp_extractor\.)?value_net|(sde|vf)_features_extractor|(lstm_)?critic",
)
_RANDOM_SEARCH = _Family(("action_net",), None, "ReLU", "log_std")
_FAMILIES = {
    "stable_baselines3.sac.policies": _GAUSSIAN,
    "sb3_contrib.tqc.policies": _GAUSSIAN,
    "sb3_contrib.crossq.policies": _GAUSSIAN,
    "stable_baselines3.td3.policies": _DETERMINISTIC,
    "stable_baselines3.common.policies": _ON_POLICY,
    "sb3_contrib.common.recurrent.policies": _ON_POLICY,
    "sb3_contrib.ars.policies": _RANDOM_SEARCH,
}
_FLATTENERS = [
    Name("stable_baselines3.common.torch_layers", name) for name in ("FlattenExtractor", "CombinedExtractor")
]
# Options that are read below, that show in the weights, or that leave the deterministic action alone.
_KNOWN_OPTION = re.compile(
    r"activation_fn|clip_mean|squash_output|(share_)?features_extractor(_class|_kwargs)?|(sde_)?net_arch"
    r"|use_sde|use_expln|full_std|log_std_init|ortho_init|normalize_images|optimizer_(class|kwargs)"
    r"|n_critics|n_quantiles|batch_norm(_momentum|_eps)?|renorm_warmup_steps|device|with_bias"
    r"|lstm_(hidden_size|kwargs)|n_lstm_layers|shared_lstm|enable_critic_lstm"
)


def is_sb3_policy(policy_class: Any) -> bool:
    return isinstance(policy_class, Name) and policy_class.module in _FAMILIES


def append_sb3_actor(network: Network, archive: Archive, bounds: Bounds) -> None:
    """Append what `predict(deterministic=True)` computes from a flat, normalised observation."""
    policy_class = archive.attribute("policy_class")
    family = _FAMILIES[policy_class.module]
    options = as_mapping(archive.attribute("policy_kwargs") or {})
    _check_options(policy_class, options)
    layers = _Layers(network, archive, family, options)

    layers.append_memory("lstm_actor")
    for sequence in family.hidden:
        layers.append_sequence(sequence, ends_in_head=family.head is None)
    if family.head is not None:
        layers.append_head(family.head)
    layers.refuse_leftovers()

    rescaled = squashed = True
    if family is _ON_POLICY:
        # Before 2.2, squash_output without gSDE was allowed: it rescaled the mean, and applied no tanh.
        rescaled = bool(options.get("squash_output"))
        squashed = rescaled and archive.attribute("use_sde")
    elif family is _RANDOM_SEARCH:
        # Early releases ended an MLP in tanh whatever the option said.
        rescaled = bool(options.get("squash_output", policy_class.name != "ARSLinearPolicy"))
        squashed = rescaled or layers.ended_in_tanh
    if squashed:
        network.squash()
    network.bound_actions(bounds, rescale=rescaled)


def _check_options(policy_class: Name, options: dict[str, Any]) -> None:
    extractor = options.get("features_extractor_class", _FLATTENERS[0])
    if extractor not in _FLATTENERS:
        raise InputError(
            f"The policy has the feature extractor {name_of(extractor)}, whose code is never run",
            USE_THE_MODULE,
        )
    if "Cnn" in policy_class.name:
        raise InputError(f"{policy_class} has a convolutional feature extractor", "Train on a state vector")
    for option in options:
        if not _KNOWN_OPTION.fullmatch(option):
            raise InputError(f"The policy has the option '{option}', whose effect is unknown", USE_THE_MODULE)
    for option, value in as_mapping(options.get("lstm_kwargs") or {}).items():
        if value and option not in ("bias", "dropout", "device"):
            raise InputError(f"The policy's LSTM has the option '{option}', which does not export", USE_THE_MODULE)


class _Layers:
    """Moves a state dict's layers into the network, and keeps count of what is left."""

    def __init__(self, network: Network, archive: Archive, family: _Family, options: dict[str, Any]) -> None:
        self._network = network
        self._options = options
        self._has_biases = family is not _RANDOM_SEARCH  # ARS may go without
        self._saved = read_state_dict(archive.read("policy.pth"), f"policy.pth in {archive.path}")
        training_only = re.compile(rf"({family.training_only})(\.|$)")
        self._left = dict.fromkeys(name for name in self._saved.tensors if not training_only.match(name))
        self._modules_left = dict.fromkeys(
            name for name in self._saved.modules if name and not training_only.match(name)
        )
        self.ended_in_tanh = False
        """Whether the last sequence had a module after its last layer, where `create_mlp` puts only a tanh."""
        default = Name("torch.nn.modules.activation", family.activation)
        self._activation = read_torch_activation(options.get("activation_fn", default))

    def append_memory(self, lstm: str) -> None:
        """Append each layer of RecurrentPPO's LSTM, if the policy has one."""
        index = 0
        while f"{lstm}.weight_ih_l{index}" in self._left:
            weights = self._take(lstm, f"weight_ih_l{index}", f"weight_hh_l{index}")
            biases = (self._take_bias(lstm, f"bias_{part}_l{index}", weights[0]) for part in ("ih", "hh"))
            self._network.recurrent(lstm, *weights, *biases)
            index += 1

    def append_sequence(self, sequence: str, *, ends_in_head: bool) -> None:
        """Append an nn.Sequential of Linear and activation pairs, with CrossQ's renormalisation between."""
        self._modules_left.pop(sequence, None)
        if self._is_linear(sequence):  # as an early ARS saved a linear policy
            self._append_linear(sequence)
        index = 0
        while True:
            layer = f"{sequence}.{index}"
            if f"{layer}.ra_mean" in self._left:
                self._append_renormalization(layer)
                index += 1
                continue
            if not self._is_linear(layer):
                self._refuse_weights_left(f"{sequence}.")
                return
            self._append_linear(layer)
            self.ended_in_tanh = f"{sequence}.{index + 1}" in self._modules_left
            self._modules_left.pop(f"{sequence}.{index + 1}", None)
            if not ends_in_head or self._is_linear(f"{sequence}.{index + 2}"):
                self._append_activation(f"{sequence}.{index + 1}")
            index += 2

    def append_head(self, head: str) -> None:
        if f"{head}.0.weight" not in self._left:
            self._append_linear(head)
            return
        # gSDE wraps the mean in a Sequential with a Hardtanh, whose limit no weight reveals.
        self._append_linear(f"{head}.0")
        self._modules_left.pop(head, None)
        self._modules_left.pop(f"{head}.1", None)
        limit = float(as_array(self._options.get("clip_mean", 2.0)))
        self._network.clip(-limit, limit)
        self._network.mention(f"gSDE's limit of {limit:g} on the mean")

    def refuse_leftovers(self) -> None:
        self._refuse_weights_left("")
        containers = re.compile(r"actor|mlp_extractor|(actor\.|pi_)?features_extractor(\.flatten|\.extractors.*)?")
        for module in self._modules_left:
            if not containers.fullmatch(module):
                raise self._unaccounted("layer", module)

    def _refuse_weights_left(self, prefix: str) -> None:
        for name in self._left:
            if name.startswith(prefix):
                raise self._unaccounted("weight", name)

    def _is_linear(self, layer: str) -> bool:
        return f"{layer}.{'bias' if self._has_biases else 'weight'}" in self._left

    def _take_bias(self, layer: str, field: str, weight: NDArray[Any]) -> NDArray[Any]:
        return self._take(layer, field)[0] if f"{layer}.{field}" in self._left else np.zeros(len(weight))

    def _append_linear(self, layer: str) -> None:
        (weight,) = self._take(layer, "weight")
        bias = self._take(layer, "bias")[0] if self._has_biases else self._take_bias(layer, "bias", weight)
        if weight.ndim != 2:
            raise self._unaccounted("weight", f"{layer}.weight")
        self._network.dense(layer, weight, bias)

    def _append_activation(self, layer: str) -> None:
        if self._activation.name != "PReLU":
            self._activation.append_to(self._network)
            return
        (slope,) = self._take(layer, "weight")
        if slope.size == 1:
            Activation("LeakyReLU", (slope.item(),)).append_to(self._network)
        else:
            self._network.apply("PRelu", slope.reshape(self._network.widths[-1]))

    def _append_renormalization(self, layer: str) -> None:
        mean, variance, scale, bias, _ = self._take(layer, "ra_mean", "ra_var", "scale", "bias", "steps")
        epsilon = float(as_array(self._options.get("batch_norm_eps", 1e-3)))
        self._network.renormalize(mean, variance + epsilon, scale, bias)

    def _take(self, layer: str, *fields: str) -> list[NDArray[Any]]:
        self._modules_left.pop(layer, None)
        names = [f"{layer}.{field}" for field in fields]
        for name in names:
            if name not in self._left:
                raise InputError(f"The policy lacks the weight {name}", USE_THE_MODULE)
            del self._left[name]
        return [require_finite(name, self._saved.array(name)) for name in names]

    @staticmethod
    def _unaccounted(kind: str, name: str) -> InputError:
        return InputError(f"The policy has the {kind} {name}, which its class does not explain", USE_THE_MODULE)
