"""CleanRL's scripts for continuous actions, and the copies of them that projects edit."""

import math

from flightrt.errors import InputError
from flightrt.export.checkpoints.trainers import plain
from flightrt.export.checkpoints.trainers.builder import ActorBuilder
from flightrt.export.checkpoints.trainers.weights import join

PPO_MARK = r"actor_mean\.0\.weight"
OFF_POLICY_MARK = r"action_bias"
_STOCK_SUFFIX = ".cleanrl_model"
_STOCK_LIMIT = 10.0


def append_ppo_actor(actor: ActorBuilder, root: str) -> None:
    mean = join(root, "actor_mean")
    layers, _ = plain.choose_layers(actor, root)
    actor.begin(layers)
    plain.append_own_normalizer(actor, root)
    if not (actor.normalized or actor.options.normalizer):
        if actor.path.suffix == _STOCK_SUFFIX:
            raise InputError(
                f"CleanRL's PPO trains behind NormalizeObservation, whose statistics are not in {actor.path}",
                "Give them with --vecnormalize; if your script has no such wrapper, rename the file to end in .pt",
            )
        actor.notes.append(
            "No normaliser was applied. If the script kept CleanRL's NormalizeObservation, "
            "export again with its statistics as --vecnormalize."
        )
    elif actor.options.normalizer and actor.given_limit == math.inf and actor.path.suffix == _STOCK_SUFFIX:
        actor.clip(_STOCK_LIMIT, "normalised observations")  # in a second wrapper, which no statistics record
    actor.append(layers)
    is_stock = actor.weights.lists(mean) and layers == actor.weights.layers(mean)
    actor.squash("none" if is_stock else None, ", and the actor is not laid out as in CleanRL's own script")
    plain.account_for(actor, root)


def append_off_policy_actor(actor: ActorBuilder, root: str) -> None:
    """DDPG, TD3 and SAC, whose actors keep the action space's middle and half its width."""
    layers, _ = plain.choose_layers(actor, root)
    actor.begin(layers)
    plain.append_own_normalizer(actor, root)
    actor.append(layers)
    actor.squash("tanh" if layers[-1].name.endswith(("fc_mu", "fc_mean")) else None)
    actor.scale(actor.weights.vector(root, "action_scale"), actor.weights.vector(root, "action_bias"))
    plain.account_for(actor, root)
