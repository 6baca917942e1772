"""skrl, with the models that its runner makes from YAML or with the user's own. Checked against 1.4 and 2.1."""

import re
from dataclasses import replace

from flightrt.errors import InputError
from flightrt.export.checkpoints.trainers import plain
from flightrt.export.checkpoints.trainers.builder import ActorBuilder
from flightrt.export.checkpoints.trainers.configuration import Configuration
from flightrt.export.checkpoints.trainers.scalers import SKRL
from flightrt.export.checkpoints.trainers.weights import USE_THE_MODULE, Layer, Weights, activated, dense_widths, join

MARK = r"policy\.(log_std_parameter|\w+_container\.\d+\.weight)|(observation|state)_preprocessor\.running_variance"
MODEL_MARK = r"log_std_parameter|\w+_container\.0\.weight"
_PREPROCESSORS = ("observation_preprocessor", "state_preprocessor")
_OUTPUT = re.compile(r"(?:(?P<gain>[\d.]+)\*)?(?:(?P<function>\w+)\(ACTIONS\)|ACTIONS)(?:\*(?P<after>[\d.]+))?")
_OBSERVED = ("STATES", "OBSERVATIONS")


def append_actor(actor: ActorBuilder, root: str) -> None:
    _append_model(actor, join(root, "policy"), {name: (actor.weights, join(root, name)) for name in _PREPROCESSORS})


def append_separate_actor(actor: ActorBuilder, root: str) -> None:
    """A model's own state dict. `store_separately` leaves its preprocessor beside it, under the same tag."""
    paths = {name: actor.path.with_name(actor.path.name.replace("policy", name)) for name in _PREPROCESSORS}
    beside = {name: path for name, path in paths.items() if path != actor.path and path.is_file()}
    _append_model(actor, root, {name: (Weights(path), "") for name, path in beside.items()})
    if actor.normalized:
        actor.notes.append("Took the preprocessor from the file beside it that has the same tag.")
    elif not (actor.configured or actor.options.normalizer):
        actor.notes.append("No preprocessor was applied. If the agent had one, export the whole agent's checkpoint.")


def _append_model(actor: ActorBuilder, model: str, preprocessors: dict[str, tuple[Weights, str]]) -> None:
    weights = actor.weights
    containers = [name for name in weights.children(model) if name.endswith("_container")]
    if plain.named_modules(actor, model):
        containers = []
    if containers:
        *parts, last = filter(None, (weights.layers(join(model, name)) for name in (*containers, "policy_layer")))
        layers = [layer for part in parts for layer in (part if weights.lists(model) else activated(part))] + last
        actor.configure("models.policy.network", lambda config: _describes(config, containers, layers))
    else:
        layers, _ = plain.choose_layers(actor, model)
        hidden = dense_widths(layers)[:-1]
        actor.configure("models.policy.hiddens", lambda config: config.get("models.policy.hiddens", list, []) == hidden)
    policy = actor.config.section("models.policy")
    if len(containers) > 1 and not actor.configured:
        raise InputError(
            f"{actor.path} does not record how its networks {', '.join(containers)} are joined",
            "Give the trainer's configuration with --config",
        )

    actor.begin(layers)
    _append_preprocessor(actor, preprocessors)
    if containers:
        activations = _activations(policy)
        gain, function = _output(policy)
    else:  # Before release 1.3
        activations = [name.lower() for name in policy.get("hidden_activation", list, [])]
        gain, function = policy.get("output_scale", float, 1.0), policy.get("output_activation", str, "none")
    actor.append(layers, activations)

    # A Gaussian's clip_actions clips its samples, and not the mean that is flown.
    deterministic = join(model, "log_std_parameter") not in weights
    if not actor.configured:
        actor.squash(None, "; the model's `output` or its `compute` says")
    elif policy.get("clip_actions" if deterministic else "clip_mean_actions", bool, False):
        actor.squash(None, "; it is clipped to an action space that neither file holds")
    else:
        actor.squash(function)
    actor.scale(gain)
    plain.account_for(actor, model)


def _networks(policy: Configuration) -> list[Configuration]:
    return [replace(policy, tree=tree) for tree in policy.get("network", list, [])]


def _describes(config: Configuration, containers: list[str], layers: list[Layer]) -> bool:
    networks = _networks(config.section("models.policy"))
    stated = [layer for network in networks for layer in network.get("layers", list, [])]
    widths = dense_widths(layers)
    return (
        [f"{network.get('name', str, '')}_container" for network in networks] == containers
        and len(widths) - len(stated) in (0, 1)
        and all(not isinstance(a, int) or a == b for a, b in zip(stated, widths, strict=False))
    )


def _activations(policy: Configuration) -> list[str]:
    """Those of all the networks, which must feed each other in a line."""
    names: list[str] = []
    sources: tuple[str, ...] = _OBSERVED
    for network in _networks(policy):
        if network.get("input", str, "") not in sources:
            raise InputError(
                f"In {policy.path}, a network's input is neither the whole observation nor the network before it",
                USE_THE_MODULE,
            )
        stated = network.get("activations", object, [])
        stated = stated if isinstance(stated, list) else [stated]
        stated = stated * len(network.get("layers", list, [])) if len(stated) == 1 else stated
        names += [name for name in stated if isinstance(name, str) and name.lower() not in ("", "none")]
        sources = (network.get("name", str, ""),)
    return names


def _output(policy: Configuration) -> tuple[float, str]:
    """The gain and the function in an expression such as `2 * tanh(ACTIONS)`."""
    expression = policy.get("output", str, "ACTIONS")
    if not (parsed := _OUTPUT.fullmatch(expression.replace(" ", ""))):
        raise InputError(f"In {policy.path}, the output `{expression}` is not a function of ACTIONS", USE_THE_MODULE)
    return float(parsed["gain"] or 1) * float(parsed["after"] or 1), parsed["function"] or "none"


def _append_preprocessor(actor: ActorBuilder, places: dict[str, tuple[Weights, str]]) -> None:
    """Release 2 calls the actor's `observation_preprocessor`, and gives the old name to the critic's."""
    agent = actor.config.section("agent")
    saved = {name: (weights, module) for name, (weights, module) in places.items() if weights.children(module)}
    new, old = _PREPROCESSORS
    key = new if isinstance(agent.tree, dict) and new in agent.tree else old  # Its runner still takes the old key.
    name = new if new in saved else key
    if name in saved:
        weights, module = saved[name]
        if join(module, SKRL.spread) not in weights:
            raise InputError(f"{actor.path} has a preprocessor other than RunningStandardScaler", USE_THE_MODULE)
        count = join(module, SKRL.count)
        if name == old and not actor.configured and count in weights and weights.vector(module, SKRL.count)[0] == 1:
            actor.notes.append(f"{old} was left out: it never ran, as in skrl 2 where the critic has no state.")
            return
        if not actor.configured:
            actor.require_constants(join(module, SKRL.mean), SKRL)
        epsilon = agent.get(f"{key}_kwargs.epsilon", float, SKRL.epsilon)
        limit = agent.get(f"{key}_kwargs.clip_threshold", float, SKRL.limit)
        actor.normalize(module, replace(SKRL, epsilon=epsilon, limit=limit), weights)
    actor.expect_normalizer(f"agent.{key}")
