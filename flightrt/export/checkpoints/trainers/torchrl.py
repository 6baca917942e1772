"""TorchRL's actors, as a state dict or a TensorDict of parameters; and the MAPPO of OmniDrones and SimpleFlight."""

import re

from flightrt.errors import InputError
from flightrt.export.checkpoints.trainers import plain
from flightrt.export.checkpoints.trainers.builder import ActorBuilder
from flightrt.export.checkpoints.trainers.weights import USE_THE_MODULE, Kind, Layer, activated, join, split_ending

MAPPO_MARK = r"actor_params\.module\.act_dist\.(fc_mean|operator)\.weight"
# A TensorDictSequential numbers its parts under `module`, and each TensorDictModule keeps its own under that again.
MARK = r"module\.\d+\.(module|gru|lstm)\..*weight.*"


def append_mappo_actor(actor: ActorBuilder, root: str) -> None:
    weights, model = actor.weights, join(root, "actor_params.module")
    if weights.children(join(model, "encoder")) != ["0", "1"] or weights.names(join(model, "rnn")):
        raise InputError(f"{actor.path} has memory, or an encoder other than the stock MLP", USE_THE_MODULE)
    layers = activated(weights.layers(join(model, "encoder"))) + weights.layers(join(model, "act_dist"))
    actor.begin(layers)
    actor.append(layers)
    squashes = join(model, "act_dist.operator.weight") in weights
    if join(model, "act_dist.log_std") not in weights:
        raise InputError(f"{actor.path} has a distribution other than the two of the stock MAPPO", USE_THE_MODULE)
    actor.squash("tanh" if squashes else "none")
    actor.account_for(model, "log_std")


def append_actor(actor: ActorBuilder, root: str) -> None:
    weights, model = actor.weights, join(root, "module")
    transforms = [name for name in weights.names() if re.search(r"transforms\.\d+\.(loc|_extra_state)", name)]
    if transforms and not actor.options.normalizer:
        raise InputError(
            f"{actor.path} holds {transforms[0]}, a transform whose formula and key it does not record",
            "Give the observation's mean and variance with --vecnormalize",
        )
    found, trailing = split_ending(weights.layers(model))
    layers: list[Layer] = []
    for layer in found:  # A TensorDict keeps no trace of an activation that ends one of several MLPs.
        if layer.kind is Kind.DENSE:
            layers[-1:] = activated(layers[-1:])
        layers.append(layer)
    actor.begin(layers)
    plain.append_own_normalizer(actor, root)

    def holding(child: str) -> list[str]:
        return [module for module in weights.modules(model) if child in weights.children(module)]

    bounded = holding("action_low")  # TanhModule
    with_spread = bool(holding("scale_mapping")) and not holding("state_independent_scale")  # NormalParamExtractor
    known = with_spread or bounded or holding("state_independent_scale") or layers[-1].outputs % 2
    if not (known or actor.options.actions):
        raise InputError(
            f"{actor.path} does not show whether half of the actor's {layers[-1].outputs} outputs are spreads",
            "Give the number of actions with --actions",
        )
    actor.append(layers, with_spread=with_spread)
    actor.squash("tanh" if bounded and trailing == 1 else None, "; a TanhNormal has tanh there, and a Normal has none")
    for module in bounded:
        low, high = (weights.vector(module, f"action_{end}") for end in ("low", "high"))
        actor.scale((high - low) / 2, (high + low) / 2)
    actor.account_for(model, "state_independent_scale")
