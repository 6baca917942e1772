"""Putting an actor together from its weights, its trainer's configuration and the user's options."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import count, pairwise, takewhile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from flightrt.errors import InputError
from flightrt.export.checkpoints.activations import Activation, parse_activation
from flightrt.export.checkpoints.normalizer import note_constant_channels, read_normalizer
from flightrt.export.checkpoints.spaces import WHOLE, Layout, Part
from flightrt.export.checkpoints.trainers.configuration import (
    Configuration,
    neighbouring_configurations,
    read_configuration,
    recorded_configurations,
)
from flightrt.export.checkpoints.trainers.scalers import Scaler
from flightrt.export.checkpoints.trainers.weights import (
    USE_THE_MODULE,
    Kind,
    Layer,
    Weights,
    join,
    observation_size,
    serves_training,
)
from flightrt.export.network import Network

SQUASHES = ("none", "tanh", "clip")
_BATCH_NORM_EPSILON = 1e-5
_STATISTICS = re.compile(r"(?i)(obs|observations?|state|input)[._]?(rms|norm|mean|scaler|stats)|normali[sz]er")
_BESIDE_ACTIVATIONS = (Kind.LAYER_NORM, Kind.BATCH_NORM, Kind.OBSERVATION)


@dataclass(frozen=True)
class Options:
    """What the user says of things that weights do not record. Each has the name of its option."""

    activation: str | None = None
    config: Path | None = None
    squash: str | None = None
    network: str | None = None
    normalizer: Path | None = None
    normalizer_constants: str | None = None
    actions: int | None = None
    obs_scale: str | None = None

    def __post_init__(self) -> None:
        if self.squash not in (None, *SQUASHES):
            raise InputError(f"--squash cannot be '{self.squash}'", f"Give one of {', '.join(SQUASHES)}")

    @property
    def modules(self) -> list[str]:
        return [name.strip() for name in self.network.split(",")] if self.network else []


class ActorBuilder:
    """A trainer's module calls `configure`, `begin`, then what appends to the graph, and at last `account_for`."""

    network: Network

    def __init__(self, path: Path, options: Options) -> None:
        self.path = path
        self.weights = Weights(path)
        self.options = options
        self.notes: list[str] = []
        self.config = Configuration(path, None)
        self.normalized = self.took_obs_scale = False
        self.given_limit = math.inf
        """Where the statistics of --vecnormalize clip."""
        self._misfits: dict[Path, None] = {}

    @property
    def configured(self) -> bool:
        return self.config.tree is not None

    def configure(self, key: str, describes: Callable[[Configuration], bool], other_key: str = "") -> None:
        """Take as `config` the part of the run's configuration around either key, if it `describes` these weights."""

        def fitting(files: Iterable[Configuration]) -> Iterable[Configuration]:
            for found in filter(None, (file.around(key) or file.around(other_key or key) for file in files)):
                if describes(found):
                    yield found
                else:
                    self._misfits[found.path] = None

        if self.options.config:
            found = list(fitting([read_configuration(self.options.config)]))
            if not found:
                raise InputError(
                    f"{self.options.config} does not describe the network in {self.path}: "
                    f"it has no {key}, or gives layers of other sizes",
                    "Give --config the configuration that this run was trained with",
                )
        elif recorded := next(iter(fitting(recorded_configurations(self.path))), None):
            found = [recorded]
        else:
            found = list(fitting(neighbouring_configurations(self.path)))
        if len(found) > 1:
            raise InputError(
                f"Both {found[0].path} and {found[1].path} could be the configuration of {self.path.name}",
                "Name the right one with --config",
            )
        if found:
            self.config = found[0]
            self.notes.append(f"Took the run's settings from {self.config.path}.")
        else:
            self.notes += [f"{path} was not used: it describes other layers." for path in self._misfits]

    def begin(self, layers: Sequence[Layer], observation_limit: float = math.inf) -> None:
        """Start the graph that will hold `layers`, with what the environment's wrappers do to an observation."""
        if not (size := observation_size(layers)):
            raise InputError(f"{self.path} has no dense layer where its actor should be", USE_THE_MODULE)
        self.network = Network(size)
        self.clip(observation_limit, "observations")
        given = self.options.normalizer
        if given and (normalizer := read_normalizer(given, Layout((Part(WHOLE, (size,)),)))):
            normalizer.append_to(self.network)
            self.notes += normalizer.notes
            self.given_limit = normalizer.limit.min()

    def normalize(self, module: str, scaler: Scaler, weights: Weights | None = None) -> None:
        """Append the normaliser whose tensors `module` holds, if it holds them. `weights` are of another file."""
        weights = weights or self.weights
        if join(module, scaler.mean) not in weights:
            return
        if self.options.normalizer:
            raise InputError(f"{self.path} holds its own normaliser", "Leave out --vecnormalize")
        if self.options.normalizer_constants is not None:
            scaler = scaler.with_constants(self.options.normalizer_constants)
        mean, spread = (weights.vector(module, name) for name in (scaler.mean, scaler.spread))
        if not len(mean) == len(spread) == self.network.widths[0]:
            raise InputError(
                f"The normaliser {module} has {len(mean)} channels, and the actor takes {self.network.widths[0]}",
                USE_THE_MODULE,
            )
        self.network.standardise(mean, scaler.gain(spread))
        if scaler.limit != math.inf:
            self.network.clip(-scaler.limit, scaler.limit)
        self.network.mention("its normaliser" + f" (clipped at {scaler.limit:g})" * (scaler.limit != math.inf))
        variance = scaler.variance(spread)
        if scaler.count and join(module, scaler.count) in weights:
            # It began as one sample of mean 0 and variance 1, whose trace is all the variance of a constant channel.
            variance = variance - (1 + mean**2) / weights.vector(module, scaler.count)
        self.notes += note_constant_channels(mean, variance)
        self.normalized = True

    def require_constants(self, tensor: str, stock: Scaler | None = None) -> None:
        """Refuse to guess a normaliser's constants, where a run could have changed them from any `stock` ones."""
        if self.options.normalizer_constants is not None or self.options.normalizer:
            return
        remedy = ", for (x - mean) / (std + EPSILON) or (x - mean) / sqrt(var + EPSILON), whichever it holds"
        if stock:
            remedy = f"; with stock settings that is {stock.epsilon:g}" + f",{stock.limit:g}" * (stock.limit < math.inf)
        raise InputError(
            f"{self.path} holds the normaliser {tensor}, and does not record its epsilon or clipping",
            f"Give --normalizer-constants EPSILON or EPSILON,CLIP{remedy}",
        )

    def expect_normalizer(self, *keys: str) -> None:
        """Refuse to go on without a normaliser if the configuration turns on any of `keys`."""
        for key in keys if not (self.normalized or self.options.normalizer) else ():
            if self.config.section(key).tree:
                raise InputError(
                    f"{self.config.path} sets {key}, and {self.path} holds no statistics for it",
                    "Give the whole checkpoint of this run, or the statistics with --vecnormalize",
                )

    def account_for_statistics(self) -> None:
        """Refuse an actor without a normaliser if a script saved what may be one elsewhere in the file."""
        if self.options.normalizer_constants is not None and not self.normalized:
            raise InputError(f"{self.path} holds no mean and spread for --normalizer-constants", "Leave it out")
        if self.normalized or self.options.normalizer:
            return
        weights = self.weights
        means = (
            name
            for name in weights.unread("")
            if "mean" in (parts := name.rpartition("."))[2]
            and join(parts[0], "weight") not in weights  # a BatchNorm
            and not parts[0].endswith("state_preprocessor")  # which skrl 2 keeps for the critic
            and math.prod(weights.shape(name)) == self.network.widths[0]
        )
        for name in (*means, *filter(_STATISTICS.search, weights.others())):
            if not serves_training(name):
                raise InputError(
                    f"{self.path} holds {name}, which may normalise the observation, and does not record how",
                    "Give its `mean`, `var`, `epsilon` and `clip` as a .npz with --vecnormalize; "
                    "if the actor does not use it, save the actor's state dict alone",
                )

    def append(self, layers: Sequence[Layer], configured: Sequence[str] = (), *, with_spread: bool = False) -> None:
        """Append `layers`. `configured` is the activation that the configuration names, or one for each place.

        `with_spread` says that the second half of the last layer's outputs is the spread of the first.
        """
        activations = iter(self._activations(layers, configured))
        observation = self.network.tip
        for place, layer in enumerate(layers, 1):
            match layer.kind:
                case Kind.WEIGHTLESS:
                    next(activations).append_to(self.network)
                case Kind.DENSE if place == len(layers):
                    self.dense(layer.name, slice(self._count_actions(layer.outputs, with_spread)))
                case Kind.DENSE:
                    self.dense(layer.name)
                case Kind.LAYER_NORM:
                    weight, bias = (self.weights.read(layer.name, name) for name in ("weight", "bias"))
                    self.network.layer_norm(layer.name, weight, bias)
                case Kind.BATCH_NORM:
                    self.batch_norm(layer.name)
                case Kind.MEMORY:
                    self._memory(layer.name)
                case Kind.OBSERVATION:
                    self.network.concatenate(observation, self.network.widths[0])

    def dense(self, module: str, rows: slice = slice(None)) -> None:
        weight = self.weights.read(module, "weight")
        self.network.dense(module, weight[rows], self._bias(module, "bias", len(weight))[rows])

    def batch_norm(self, module: str) -> None:
        mean, variance, weight, bias = (
            self.weights.vector(module, name) for name in ("running_mean", "running_var", "weight", "bias")
        )
        if not len(mean) == len(variance) == len(weight) == len(bias) == self.network.widths[-1]:
            raise ValueError(f"{module} does not fit the layer before it")
        self.network.standardise(mean, weight / np.sqrt(variance + _BATCH_NORM_EPSILON), bias)
        self.network.mention("batch normalisation")

    def squash(self, stock: str | None, doubt: str = "") -> None:
        """End as --squash says, or else with the activation `stock`. With neither, refuse, and say the `doubt`."""
        ending = self.options.squash or stock
        if ending is None:
            raise InputError(
                f"{self.path} does not record what follows the actor's last layer{doubt}",
                "Give --squash none, tanh, or clip (to -1 and 1), as the trainer's code has it",
            )
        if stock is not None and ending != stock.lower() and stock.lower() != "none":
            self.notes.append(f"--squash {ending} is used in place of the trainer's {stock}.")
        if ending == "clip":
            self.clip(1.0, "actions")
        elif (activation := parse_activation(ending)).key == "tanh":
            self.network.squash()
        elif activation.key != "identity":
            activation.append_to(self.network)

    def clip(self, limit: float, what: str) -> None:
        if not limit > 0:
            raise InputError(f"{self.config.path} clips {what} at {limit:g}", "Give --config this run's configuration")
        if limit != math.inf:
            self.network.clip(-limit, limit)
            self.network.mention(f"{what} clipped at {limit:g}")

    def scale(self, gain: NDArray[np.float64] | float, offset: NDArray[np.float64] | float = 0.0) -> None:
        if {np.size(gain), np.size(offset)} - {1, self.network.widths[-1]}:
            raise ValueError("the actions' scale does not fit the actor's outputs")
        for operator, numbers, neutral in (("Mul", gain, 1), ("Add", offset, 0)):
            if np.any(numbers != neutral):
                self.network.apply(operator, numbers)
                self.network.mention("scaling of the actions")

    def account_for(self, module: str, spare: str) -> None:
        """Refuse any tensor under `module` that is not in the graph, unless `spare` matches a part of its name."""
        harmless = re.compile(f"{spare}|count|current_count|num_batches_tracked")
        for name in self.weights.unread(module):
            if not any(map(harmless.fullmatch, name.removeprefix(module).split("."))):
                raise InputError(
                    f"{self.path} holds {name}, which may be a part of the actor, and flightrt cannot place it",
                    USE_THE_MODULE,
                )

    def _activations(self, layers: Sequence[Layer], configured: Sequence[str]) -> list[Activation]:
        places = sum(layer.kind is Kind.WEIGHTLESS for layer in layers)
        if not places:
            return []
        names = self.options.activation.split(",") if self.options.activation else configured
        if not names:
            passed_over = "".join(f"; {path} describes other layers" for path in list(self._misfits)[:1])
            raise InputError(
                f"{self.path} does not record its activation, and no configuration gives it{passed_over}",
                "Give --activation, such as elu, relu or tanh, or the trainer's configuration with --config",
            )
        chosen = list(map(parse_activation, names))
        if self.options.activation and configured and set(map(str.lower, names)) != set(map(str.lower, configured)):
            self.notes.append(f"--activation is used in place of the configuration's {', '.join(configured)}.")
        if len(chosen) == places:
            return chosen
        # An activation has a dense layer to itself. More than that is a dropout, a flattening or something else.
        empty = [layer.kind is Kind.WEIGHTLESS for layer in layers if layer.kind not in _BESIDE_ACTIVATIONS]
        crowded = any(map(all, pairwise([True, *empty])))
        if len(chosen) > 1 or crowded:
            outline = ", ".join("?" if layer.kind is Kind.WEIGHTLESS else layer.name for layer in layers)
            raise InputError(
                f"The actor has {places} places for a layer without weights: {outline}",
                "Give --activation a name for each ?, with commas between, and `identity` for dropout or nothing",
            )
        return chosen * places

    def _count_actions(self, outputs: int, with_spread: bool) -> int:
        if with_spread and outputs % 2:
            raise InputError(f"The actor's {outputs} outputs are not pairs of a mean and a spread", USE_THE_MODULE)
        actions = self.options.actions
        if actions is not None and not 0 < actions <= outputs:
            raise InputError(f"--actions is {actions}, and the actor has {outputs} outputs", f"Give 1 to {outputs}")
        return actions or (outputs // 2 if with_spread else outputs)

    def _memory(self, module: str) -> None:
        """The layers of an nn.GRU or nn.LSTM, or the one of a cell."""
        stacked = takewhile(
            lambda suffix: join(module, f"weight_hh{suffix}") in self.weights, map("_l{}".format, count())
        )
        for suffix in list(stacked) or [""]:
            weights = [self.weights.read(module, f"weight_{side}{suffix}") for side in ("ih", "hh")]
            biases = [self._bias(module, f"bias_{side}{suffix}", len(weights[0])) for side in ("ih", "hh")]
            self.network.recurrent(module, *weights, *biases)

    def _bias(self, module: str, name: str, size: int) -> NDArray[np.float64]:
        return self.weights.read(module, name) if join(module, name) in self.weights else np.zeros(size)
