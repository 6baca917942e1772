"""The deterministic actor of an SBX policy, which its zip holds as one pickled object."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flightrt.compiler import limits
from flightrt.errors import InputError
from flightrt.export.checkpoints.activations import Activation, read_jax_activation
from flightrt.export.checkpoints.archive import Archive
from flightrt.export.checkpoints.pickles import Name, as_array, as_mapping, name_of
from flightrt.export.checkpoints.spaces import Bounds
from flightrt.export.network import Network, require_finite

_POLICY_MODULE = re.compile(r"sbx\.(sac|tqc|td3|ppo|crossq)\.policies")
_ACTOR_CLASS = re.compile(r"sbx\.\w+\.policies\.(?P<simba>Simba)?(SquashedGaussian)?Actor")
_STOCK_ACTOR = "Train with one of SBX's own actors, on a state vector"
# SBX leaves both at their classes' defaults, so no checkpoint records them.
_LAYER_NORM_EPSILON = 1e-6
_RENORM_EPSILON = 1e-3


def is_sbx_policy(policy_class: Any) -> bool:
    return isinstance(policy_class, Name) and _POLICY_MODULE.fullmatch(policy_class.module) is not None


def append_sbx_actor(network: Network, archive: Archive, bounds: Bounds) -> None:
    """Append what `predict(deterministic=True)` computes from a flat, normalised observation."""
    family = archive.attribute("policy_class").module.split(".")[1]
    policy = archive.attribute("policy").state
    actor, trained = policy["actor"].state, policy["actor_state"].state
    stock = _ACTOR_CLASS.fullmatch(name_of(policy["actor"]))
    if stock is None:
        raise InputError(f"The actor is a {name_of(policy['actor'])}, whose code is never run", _STOCK_ACTOR)
    if actor.get("features_extractor") is not None:
        raise InputError(f"The actor has the feature extractor {name_of(actor['features_extractor'])}", _STOCK_ACTOR)

    # Until 0.13 the off-policy actors had ReLU built in, and early ones had two layers of n_units.
    activation = Activation("relu")
    if "activation_fn" in actor:
        activation = read_jax_activation(actor["activation_fn"])
    depth = len(actor["net_arch"]) if "net_arch" in actor else 2
    weights = _flatten(trained["params"]) | _flatten(trained.get("batch_stats", {}))
    scope = _Scope(network, {name.removeprefix("params/"): value for name, value in weights.items()})

    if stock["simba"]:
        _append_simba(network, scope, activation, depth, renormalized=family == "crossq")
    elif family == "crossq":
        _append_crossq(network, scope, activation, depth, renormalized=actor["use_batch_norm"])
    else:
        for _ in range(depth):
            scope.dense()
            activation.append_to(network)
    scope.dense()

    if family == "ppo":
        scope.discard("log_std")
        # Up to 0.18 PPO's actions were clipped to [-1, 1] and rescaled. Now they are clipped to the bounds.
        if policy["_squash_output"]:
            network.clip(-1.0, 1.0)
            network.mention("clipping to [-1, 1]")
    else:
        if family != "td3":
            scope.discard(scope.next_name("Dense"))  # The log of the standard deviation.
        network.squash()
    scope.refuse_leftovers()
    network.bound_actions(bounds, rescale=policy["_squash_output"])


def _append_crossq(network: Network, scope: _Scope, activation: Activation, depth: int, *, renormalized: bool) -> None:
    if renormalized:
        scope.renormalize()
    else:
        scope.discard(scope.next_name("BatchRenorm"))  # SBX makes one layer even so, and drops its output.
    for _ in range(depth):
        scope.dense()
        activation.append_to(network)
        if renormalized:
            scope.renormalize()


def _append_simba(network: Network, scope: _Scope, activation: Activation, depth: int, *, renormalized: bool) -> None:
    normalize: Callable[[_Scope], None] = _Scope.renormalize if renormalized else _Scope.layer_norm
    if renormalized:
        scope.renormalize()
    scope.dense()
    for _ in range(depth):
        block, residual = scope.child("SimbaResidualBlock"), network.tip
        normalize(block)
        block.dense()
        activation.append_to(network)
        block.dense()
        network.apply("Add", residual)
    network.mention("SimBa residual blocks")
    normalize(scope)


class _Scope:
    """A flax module's weights. Flax names each layer by its class and the order in which it is called."""

    def __init__(self, network: Network, weights: dict[str, Any], prefix: str = "") -> None:
        self._network = network
        self._left = weights
        self._prefix = prefix
        self._calls: Counter[str] = Counter()

    def next_name(self, kind: str) -> str:
        self._calls[kind] += 1
        return f"{self._prefix}{kind}_{self._calls[kind] - 1}"

    def child(self, kind: str) -> _Scope:
        return _Scope(self._network, self._left, f"{self.next_name(kind)}/")

    def dense(self) -> None:
        layer = self.next_name("Dense")
        kernel, bias = self._take(layer, "kernel", "bias")
        self._network.dense(layer, kernel.T, bias)

    def layer_norm(self) -> None:
        scale, bias = self._take(self.next_name("LayerNorm"), "scale", "bias")
        self._network.apply("LayerNormalization", scale, bias, epsilon=_LAYER_NORM_EPSILON)
        self._network.mention("layer normalisation")

    def renormalize(self) -> None:
        layer = self.next_name("BatchRenorm")
        mean, variance, scale, bias = self._take(layer, "mean", "var", "scale", "bias")
        for training_only in ("r_max", "d_max", "steps"):
            self.discard(f"{layer}/{training_only}")
        self._network.renormalize(mean, variance + np.float64(_RENORM_EPSILON), scale, bias)

    def discard(self, name: str) -> None:
        """Account for weights that the deterministic action does not depend on."""
        for weight in [weight for weight in self._left if f"{weight}/".startswith(f"{name}/")]:
            del self._left[weight]

    def refuse_leftovers(self) -> None:
        for name in self._left:
            raise InputError(f"The actor has the weight {name}, which its class does not explain", _STOCK_ACTOR)

    def _take(self, layer: str, *fields: str) -> list[NDArray[Any]]:
        names = [f"{layer}/{field}" for field in fields]
        for name in names:
            if name not in self._left:
                raise InputError(f"The actor lacks the weight {name}", _STOCK_ACTOR)
        return [require_finite(name, as_array(self._left.pop(name))) for name in names]


def _flatten(tree: Any, levels: int = 4) -> dict[str, Any]:
    """A tree's leaves by their paths. `levels` is as deep as SBX nests, and ends a pickle's cycles."""
    leaves: dict[str, Any] = {}
    for name, branch in as_mapping(tree).items():
        if levels > 1 and (isinstance(branch, dict) or name_of(branch).endswith("FrozenDict")):
            leaves |= {f"{name}/{path}": leaf for path, leaf in _flatten(branch, levels - 1).items()}
        else:
            leaves[name] = branch
        limits.check_limit(len(leaves), limits.NODES, "weight arrays")
    return leaves
