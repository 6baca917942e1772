"""The actor-critic of phoenix-drone-simulation."""

from flightrt.export.checkpoints.trainers.builder import ActorBuilder
from flightrt.export.checkpoints.trainers.scalers import PHOENIX
from flightrt.export.checkpoints.trainers.weights import dense_widths, join, split_ending

MARK = r"obs_oms\.std"


def append_actor(actor: ActorBuilder, root: str) -> None:
    layers, _ = split_ending(actor.weights.layers(join(root, "pi.net")))  # It always ends in an Identity.
    hidden = dense_widths(layers)[:-1]
    actor.configure("pi.activation", lambda config: config.get("pi.hidden_sizes", list, []) == hidden)
    actor.begin(layers)
    actor.normalize(join(root, "obs_oms"), PHOENIX)
    actor.append(layers, [actor.config.get("pi.activation", str, "")] * actor.configured)
    actor.squash("none")
    actor.account_for(join(root, "pi"), "log_std")
