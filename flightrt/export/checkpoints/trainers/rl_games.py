"""rl_games, as Isaac Lab, IsaacGymEnvs and Aerial Gym use it. Checked against release 1.6."""

import math
from itertools import product

from flightrt.errors import InputError
from flightrt.export.checkpoints.trainers.builder import ActorBuilder
from flightrt.export.checkpoints.trainers.configuration import Configuration
from flightrt.export.checkpoints.trainers.scalers import RL_GAMES
from flightrt.export.checkpoints.trainers.weights import (
    USE_THE_MODULE,
    Kind,
    Layer,
    activated,
    dense_widths,
    fit_together,
    join,
)

MARK = r"model\.a2c_network\.(mu|logits(\.0)?)\.weight|actor\.trunk\.0\.weight"
_SPARE = r"sigma|value|value_mean_std|critic\w*|c_rnn|c_layer_norm"
_WIRING = ("before_mlp", "concat_input", "concat_output")


def append_actor(actor: ActorBuilder, root: str) -> None:
    weights = actor.weights
    is_sac = join(root, "actor.trunk.0.weight") in weights
    model = join(root, "actor" if is_sac else "model")
    network = join(model, "a2c_network")
    if weights.children(join(network, "logits")):
        raise InputError(f"{actor.path} has discrete actions", "Train with a continuous action space")
    if weights.children(join(network, "actor_mlp.linears")):
        raise InputError(f"{actor.path} holds a D2RL network, which does not export", USE_THE_MODULE)
    mlp = weights.layers(join(model, "trunk")) if is_sac else activated(weights.layers(join(network, "actor_mlp")))
    hidden = dense_widths(mlp[:-1] if is_sac else mlp)
    actor.configure("params.network.mlp", lambda config: config.get("params.network.mlp.units", list, []) == hidden)
    params = actor.config.section("params")

    layers = mlp if is_sac else _wire(actor, network, mlp)
    # Isaac Lab's wrapper has its limits in the trainer's configuration, and IsaacGymEnvs has them in the task's.
    task = Configuration(params.path, actor.config.whole).section("task.env")
    actor.begin(layers, params.get("env.clip_observations", float, task.get("clipObservations", float, math.inf)))
    actor.normalize(join(model, "running_mean_std"), RL_GAMES)
    if not actor.normalized:
        actor.normalize(join(root, "running_mean_std"), RL_GAMES)  # Early releases and SAC keep it beside the model.
    actor.expect_normalizer("params.config.normalize_input")
    is_named = params.section("network.mlp.activation").tree is not None  # The text None names the identity.
    actor.append(layers, [params.get("network.mlp.activation", str, "none")] * is_named, with_spread=is_sac)

    limit = params.get("env.clip_actions", float, math.inf)
    if is_sac:
        actor.squash("tanh")
    elif not actor.configured:
        actor.squash(None, "; with stock settings, rl_games clips")
    elif params.get("model.name", str, "") == "continuous_a2c_tanh":
        actor.squash(None, "; this model trains with tanh, and its player clips")
    else:
        actor.squash(params.get("network.space.continuous.mu_activation", str, "none"))
        if params.get("config.clip_actions", bool, True) and actor.options.squash != "none":
            actor.clip(math.inf if actor.options.squash else 1.0, "actions")
            # The player maps that onto the action space, which in Isaac Lab is as wide as the wrapper's limit.
            actor.scale(1.0 if limit == math.inf else limit)
            limit = math.inf
    actor.clip(min(limit, task.get("clipActions", float, math.inf)), "actions")
    actor.account_for(model, _SPARE)


def _wire(actor: ActorBuilder, network: str, mlp: list[Layer]) -> list[Layer]:
    """The layers in order. Memory can be wired in six ways, which the shapes nearly always tell apart."""
    weights = actor.weights
    head = weights.layers(join(network, "mu"))
    memory = [
        layer
        for name in ("rnn", "a_rnn", "layer_norm", "a_layer_norm")
        for layer in weights.layers(join(network, name))
    ]
    if not memory:
        return mlp + head

    def wired(before_mlp: bool, concat_input: bool, concat_output: bool) -> tuple[Layer, ...]:
        ahead, behind = ([Layer(Kind.OBSERVATION)] * joins for joins in (concat_input, concat_output))
        return (*memory, *behind, *mlp, *head) if before_mlp else (*mlp, *ahead, *memory, *behind, *head)

    if actor.configured:
        return list(wired(*(actor.config.get(f"params.network.rnn.{key}", bool, False) for key in _WIRING)))
    possible = {layers for flags in product((False, True), repeat=3) if fit_together(layers := wired(*flags))}
    if len(possible) != 1:
        raise InputError(
            f"The shapes in {actor.path} do not show how its memory is wired",
            "Give the trainer's configuration with --config",
        )
    return list(possible.pop())
