"""Sample Factory, as Aerial Gym uses it. Checked against release 2.1."""

import math

from flightrt.errors import InputError
from flightrt.export.checkpoints.trainers.builder import ActorBuilder
from flightrt.export.checkpoints.trainers.scalers import SAMPLE_FACTORY
from flightrt.export.checkpoints.trainers.weights import USE_THE_MODULE, activated, dense_widths, join

MARK = r"model\.action_parameterization\.distribution_linear\.weight"
_SPARE = r"critic_\w+|returns_normalizer|learned_stddev"


def append_actor(actor: ActorBuilder, root: str) -> None:
    weights, model = actor.weights, join(root, "model")
    own = "actor_" if weights.children(join(model, "actor_encoder")) else ""
    keys = weights.children(join(model, f"{own}encoder.encoders"))
    if len(keys) != 1:
        raise InputError(f"{actor.path} has an encoder of its own, or one for each of several inputs", USE_THE_MODULE)
    encoder, core, decoder, head = (
        weights.layers(join(model, name))
        for name in (
            f"{own}encoder.encoders.{keys[0]}.mlp_head",
            f"{own}core.core",
            f"{own}decoder.mlp",
            "action_parameterization.distribution_linear",
        )
    )
    stated = {"encoder_mlp_layers": dense_widths(encoder), "decoder_mlp_layers": dense_widths(decoder)}
    actor.configure("nonlinearity", lambda config: all(config.get(key, list, []) == stated[key] for key in stated))
    config, layers = actor.config, activated(encoder) + core + activated(decoder) + head

    actor.begin(layers)
    if keys == ["obs"]:  # The two settings touch no other key.
        scale, mean = _scale_and_mean(actor)
        if (mean, scale) != (0, 1):
            actor.network.apply("Sub", mean)
            actor.network.apply("Mul", 1 / scale)
    actor.normalize(join(model, "obs_normalizer.running_mean_std.running_mean_std", keys[0]), SAMPLE_FACTORY)
    if not config.has("normalize_input_keys"):
        actor.expect_normalizer("normalize_input")

    adaptive = join(model, "action_parameterization.learned_stddev") not in weights
    actor.append(layers, [config.get("nonlinearity", str, "")] * actor.configured, with_spread=adaptive)
    bound = 0.0 if adaptive or actor.options.squash else config.get("continuous_tanh_scale", float, 0.0)
    if bound > 0:
        actor.scale(1 / bound)
        actor.squash("tanh")
        actor.scale(bound)
    else:
        actor.squash("none" if adaptive or actor.configured else None, "; continuous_tanh_scale says")
    actor.account_for(model, _SPARE)


def _scale_and_mean(actor: ActorBuilder) -> tuple[float, float]:
    """The run's `obs_scale` and `obs_subtract_mean`, which leave no trace in its checkpoint."""
    given, mean = actor.options.obs_scale, actor.config.get("obs_subtract_mean", float, 0.0)
    actor.took_obs_scale = True
    if given is None:
        if not actor.configured:
            raise InputError(
                f"{actor.path} does not record obs_scale or obs_subtract_mean, and no configuration gives them",
                "Give --obs-scale SCALE or SCALE,MEAN, which is 1 with stock settings, or the run's config.json "
                "with --config",
            )
        return actor.config.get("obs_scale", float, 1.0), mean
    try:
        scale, mean = map(float, given.split(",") if "," in given else (given, str(mean)))
    except ValueError:
        scale = math.nan
    if not (0 < abs(scale) < math.inf and math.isfinite(mean)):
        raise InputError(f"--obs-scale cannot be '{given}'", "Give SCALE or SCALE,MEAN, such as 255,128")
    return scale, mean
