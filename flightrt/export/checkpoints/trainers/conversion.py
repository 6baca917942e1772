"""From a checkpoint that `torch.save` wrote to the ONNX graph of its deterministic actor."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from flightrt.errors import InputError
from flightrt.export.checkpoints.conversion import Conversion
from flightrt.export.checkpoints.pickles import refusing_damage
from flightrt.export.checkpoints.trainers import (
    cleanrl,
    phoenix,
    plain,
    rl_games,
    rsl_rl,
    sample_factory,
    skrl,
    torchrl,
)
from flightrt.export.checkpoints.trainers.builder import ActorBuilder, Options
from flightrt.export.checkpoints.trainers.weights import is_under


@dataclass(frozen=True)
class _Trainer:
    name: str
    mark: str
    """How the name of some tensor ends, in its checkpoints alone. What comes before that is the agent's root."""
    append_actor: Callable[[ActorBuilder, str], None]
    own_models: bool = False
    """Whether users write its models, so that --network may name their parts. Another's file is then read as plain."""


_TRAINERS = (
    _Trainer("rsl_rl", rsl_rl.MARK, rsl_rl.append_actor),
    _Trainer("rl_games", rl_games.MARK, rl_games.append_actor),
    _Trainer("skrl", skrl.MARK, skrl.append_actor, own_models=True),
    _Trainer("skrl", skrl.MODEL_MARK, skrl.append_separate_actor, own_models=True),
    _Trainer("Sample Factory", sample_factory.MARK, sample_factory.append_actor),
    _Trainer("CleanRL", cleanrl.PPO_MARK, cleanrl.append_ppo_actor, own_models=True),
    _Trainer("CleanRL", cleanrl.OFF_POLICY_MARK, cleanrl.append_off_policy_actor, own_models=True),
    _Trainer("OmniDrones MAPPO", torchrl.MAPPO_MARK, torchrl.append_mappo_actor),
    _Trainer("TorchRL", torchrl.MARK, torchrl.append_actor),
    _Trainer("phoenix-drone-simulation", phoenix.MARK, phoenix.append_actor),
)
_PLAIN = _Trainer("Plain", "", plain.append_actor)


def convert_torch_checkpoint(
    path: Path,
    activation: str | None = None,
    *,
    config: Path | None = None,
    squash: str | None = None,
    network: str | None = None,
    normalizer: Path | None = None,
    normalizer_constants: str | None = None,
    actions: int | None = None,
    obs_scale: str | None = None,
) -> Conversion:
    """The graph that computes the trainer's deterministic action from raw observations.

    The other arguments are the options of `flightrt export`, which docs/checkpoints.md describes. None of the
    checkpoint's pickled code is run, and torch is not needed.
    """
    options = Options(activation, config, squash, network, normalizer, normalizer_constants, actions, obs_scale)
    with refusing_damage(path, "checkpoint"):
        actor = ActorBuilder(path, options)
        trainer, root = _recognise(actor)
        trainer.append_actor(actor, root)
        actor.account_for_statistics()
        if config and not actor.configured:
            raise InputError(f"{trainer.name} checkpoints have no configuration for --config", "Leave it out")
        if obs_scale is not None and not actor.took_obs_scale:
            raise InputError("--obs-scale is for Sample Factory actors whose input is named obs", "Leave it out")
        model = actor.network.finish()
        shape = "-".join(map(str, actor.network.widths))
        summary = f"{trainer.name} actor, {shape}, with {', '.join(actor.network.steps) or 'no activation'}"
        return Conversion(model, summary, tuple(actor.notes), None)


def _recognise(actor: ActorBuilder) -> tuple[_Trainer, str]:
    names, chosen = actor.weights.names(), actor.options.modules
    for module in chosen:
        if not actor.weights.children(module):
            raise InputError(
                f"{actor.path} has no module '{module}'; at its top are {', '.join(actor.weights.children(''))}",
                "Give --network the start of the names of the actor's weights",
            )
    for trainer in _TRAINERS:
        mark = re.compile(rf"(?:^|\.)(?:{trainer.mark})$")
        roots = list(dict.fromkeys(name[: found.start()] for name in names if (found := mark.search(name))))
        if chosen:
            roots = [
                root
                for root in roots
                if is_under(root, chosen[0]) or (trainer.own_models and is_under(chosen[0], root))
            ]
        else:
            roots = [root for root in roots if not any(re.fullmatch(plain.SPARE, part) for part in root.split("."))]
        if len(roots) > 1:
            raise InputError(f"{actor.path} holds several actors: {', '.join(roots)}", "Name one with --network")
        if roots:
            return trainer, roots[0]
    return _PLAIN, ""
