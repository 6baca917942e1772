"""rsl_rl, as Isaac Lab, Genesis and legged_gym use it. Checked against releases 2.2 to 6.1."""

import math
from dataclasses import dataclass

from flightrt.errors import InputError
from flightrt.export.checkpoints.trainers.builder import ActorBuilder
from flightrt.export.checkpoints.trainers.configuration import Configuration
from flightrt.export.checkpoints.trainers.scalers import RSL_RL
from flightrt.export.checkpoints.trainers.weights import USE_THE_MODULE, Kind, Layer, dense_widths, join, split_ending

_SPREADS = ("std", "log_std", "distribution.std_param", "distribution.log_std_param")
_SPARE = r"(critic|teacher)\w*|memory_[ct]|(log_)?std(_param)?|_var"
_RMS_NORM_EPSILON = 1e-6


@dataclass(frozen=True)
class _Layout:
    """Where the parts are in a state dict, and the section and key of the configuration that describe them."""

    state_dict: str
    mlp: str
    memory: str
    normalizer: str
    section: str
    widths: str


_LAYOUTS = (
    _Layout("model_state_dict", "actor", "memory_a", "actor_obs_normalizer", "policy", "actor_hidden_dims"),
    _Layout("model_state_dict", "student", "memory_s", "student_obs_normalizer", "policy", "student_hidden_dims"),
    # From release 4
    _Layout("actor_state_dict", "mlp", "rnn", "obs_normalizer", "actor", "hidden_dims"),
    _Layout("student_state_dict", "mlp", "rnn", "obs_normalizer", "student", "hidden_dims"),
)
MARK = "|".join(rf"{layout.state_dict}\.{layout.mlp}\.(0|input_layer)\.weight" for layout in _LAYOUTS)


def append_actor(actor: ActorBuilder, root: str) -> None:
    weights = actor.weights
    layout = next(layout for layout in _LAYOUTS if weights.children(join(root, layout.state_dict, layout.mlp)))
    model = join(root, layout.state_dict)
    mlp = join(model, layout.mlp)
    residual = join(mlp, "input_layer.weight") in weights
    body, trailing = ([], 0) if residual else split_ending(weights.layers(mlp))
    layers = weights.layers(join(model, layout.memory)) + body

    def network_of(config: Configuration) -> Configuration:
        """A `network_cfg` takes the place of the model's own sizes and activation."""
        model = config.section(layout.section)
        return model.section("network_cfg") if model.has("network_cfg") else model

    def describes(config: Configuration) -> bool:
        if residual:
            return network_of(config).get("class_name", str, "").endswith("ResidualMLP")
        hidden = dense_widths(body)[:-1]
        stated = network_of(config).get(layout.widths, object, hidden)
        return (
            isinstance(stated, list | tuple)
            and len(stated) == len(hidden)
            and all(a in (b, -1) for a, b in zip(stated, hidden, strict=True))
        )

    actor.configure(f"{layout.section}.activation", describes, f"{layout.section}.network_cfg")
    config = actor.config.section(layout.section)
    actor.begin(layers + weights.layers(join(mlp, "input_layer")))
    actor.normalize(join(model, layout.normalizer), RSL_RL)
    actor.normalize(join(root, "obs_norm_state_dict"), RSL_RL)  # Before release 3, the runner kept it.
    switches = (f"{layout.section}.{prefix}obs_normalization" for prefix in ("", f"{layout.mlp}_"))
    actor.expect_normalizer("empirical_normalization", *switches)

    has_spread = any(join(model, name) in weights for name in _SPREADS)
    has_distribution = weights.lists(join(model, "distribution"))
    squashed = join(model, "distribution.range_scale") in weights
    # With no spread of its own, a stochastic actor ends in an Unflatten that parts the mean from the spread.
    halved = bool(body) and body[-1].outputs == 2 * (actor.options.actions or 0)
    two_halves = not has_spread and (
        squashed or has_distribution or halved or config.get("state_dependent_std", bool, False)
    )
    if not (has_spread or two_halves or actor.options.actions) and (trailing or not weights.lists(mlp)):
        raise InputError(
            f"{actor.path} does not show whether half of the actor's outputs are spreads",
            "Give the number of actions with --actions",
        )
    if residual:
        actor.append(layers)
        _append_residual_blocks(actor, mlp)
        layers = weights.layers(join(mlp, "output_layer"))
    # "crelu" meant ReLU in release 1, and means CELU now.
    name = network_of(actor.config).get("activation", str, "").lower()
    names = [] if name == "" or (name, layout.section) == ("crelu", "policy") else [name.replace("crelu", "celu")]

    distribution = config.get("distribution_cfg.class_name", str, "")
    if distribution.endswith("BetaDistribution"):
        actor.append(layers[:-1], names)
        _append_beta_mean(actor, layers[-1], config.get("distribution_cfg.action_range", object, (-1.0, 1.0)))
    else:
        actor.append(layers, names, with_spread=two_halves)
        if squashed:
            actor.squash("tanh")
            actor.scale(*(weights.vector(model, f"distribution.range_{part}") for part in ("scale", "offset")))
        elif two_halves and has_distribution and not distribution.endswith("HeteroscedasticGaussianDistribution"):
            actor.squash(None, "; a Gaussian has nothing there, and a Beta distribution needs --config")
        else:
            actor.squash("none" if trailing <= two_halves else None, ", where it has a layer that rsl_rl does not")
    actor.clip(actor.config.get("clip_actions", float, math.inf), "actions")  # Isaac Lab's wrapper does that.
    actor.account_for(model, _SPARE)


def _append_residual_blocks(actor: ActorBuilder, mlp: str) -> None:
    """A ResidualMLP, up to its output layer. Its activation is not a setting."""
    network = actor.network
    actor.batch_norm(join(mlp, "input_norm"))
    actor.dense(join(mlp, "input_layer"))
    for index in actor.weights.children(join(mlp, "blocks")):
        block, skipped, width = join(mlp, "blocks", index), network.tip, network.widths[-1]
        for half in "12":
            actor.dense(join(block, f"linear{half}"))
            actor.batch_norm(join(block, f"norm{half}"))
            network.apply("Relu")
        if network.widths[-1] != width:
            raise ValueError(f"{block} changes the width")
        network.apply("Add", skipped)
        network.mention("residual blocks")
    network.rms_norm(join(mlp, "output_norm"), actor.weights.read(mlp, "output_norm.weight"), _RMS_NORM_EPSILON)


def _append_beta_mean(actor: ActorBuilder, last: Layer, action_range: object) -> None:
    """alpha / (alpha + beta), where each is one more than the softplus of its half of the last layer."""
    network = actor.network
    if last.kind is not Kind.DENSE or last.outputs % 2 or not isinstance(action_range, list | tuple):
        raise InputError(f"{actor.path} does not end as a Beta distribution does", USE_THE_MODULE)
    features, widths, shapes = network.tip, network.widths, []
    for rows in (slice(last.outputs // 2), slice(last.outputs // 2, None)):
        network.tip, network.widths = features, list(widths)
        actor.dense(last.name, rows)
        network.apply("Softplus")
        network.apply("Add", 1.0)
        shapes.append(network.tip)
    network.apply("Add", shapes[0])
    network.apply("Reciprocal")
    network.apply("Mul", shapes[0])
    network.mention("the mean of a Beta distribution")
    low, high = map(float, action_range)
    actor.scale(high - low, low)
