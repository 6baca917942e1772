"""A state dict from no trainer that we know: a line of dense layers, perhaps with memory and a normaliser."""

import math
import re
from collections.abc import Iterator

from flightrt.errors import InputError
from flightrt.export.checkpoints.trainers.builder import ActorBuilder
from flightrt.export.checkpoints.trainers.scalers import RSL_RL, SKRL, Scaler
from flightrt.export.checkpoints.trainers.weights import (
    OF_RETURNS,
    USE_THE_MODULE,
    Kind,
    Layer,
    Weights,
    fit_together,
    is_under,
    join,
    observation_size,
    serves_training,
    split_ending,
)

SPARE = r"(\w+_)?(critic\d?|value|vf?|qf?\d?|target|log_?std|std_?dev|sigma|log_alpha)(_\w+)?|std|_var"
"""A part of a name that marks what only training needs."""

_MEAN = re.compile(r"(\w*?)mean(\w*)")
_OF_RETURNS = re.compile(OF_RETURNS)


def append_actor(actor: ActorBuilder, root: str) -> None:
    layers, trailing = choose_layers(actor, root)
    actor.begin(layers)
    append_own_normalizer(actor, root)
    if not (actor.normalized or actor.options.normalizer):
        actor.notes.append("No normaliser was applied. If the trainer kept one elsewhere, give it as --vecnormalize.")
    actor.append(layers)
    # Only of a bare Sequential does the file show the whole of `forward`.
    whole = actor.weights.is_sequence(root) and actor.weights.lists(root)
    actor.squash("none" if whole and not trailing else None)
    account_for(actor, root)


def named_modules(actor: ActorBuilder, root: str) -> list[str]:
    return [module for module in actor.options.modules if module != root and is_under(module, root)]


def account_for(actor: ActorBuilder, root: str) -> None:
    """Where --network names the actor's modules, what lies outside them is left out on the user's word."""
    for module in named_modules(actor, root) or [root]:
        actor.account_for(module, SPARE)


def choose_layers(actor: ActorBuilder, root: str) -> tuple[list[Layer], int]:
    """The modules that --network names, or else all but the critic's, in the file's order; and how many trail them."""
    weights = actor.weights
    blocks = [block for module in named_modules(actor, root) or [root] for block in _blocks(weights, module)]
    layers: list[Layer] = []
    for block in blocks:
        inner = weights.layers(block)
        # A container with nothing between its layers is a list, which `forward` walks with an activation of its own.
        is_list = all(layer.kind is not Kind.WEIGHTLESS for layer in inner) and block != root
        for part in [[layer] for layer in inner] if is_list else [inner]:
            layers += part if not layers else _implied(layers[-1], part[0]) + part
    layers, trailing = split_ending(layers)
    if not fit_together(layers) or layers[-1].kind is not Kind.DENSE:
        found = ", ".join(block or "its top level" for block in blocks) or "none"
        raise InputError(
            f"The layers in {actor.path} do not form one line that ends in a dense layer (found: {found})",
            f"Name the actor's modules in order with --network. If it is no such line: {USE_THE_MODULE.lower()}",
        )
    _refuse_lost_memory(actor, layers)
    if len(blocks) > 1:
        actor.notes.append(f"The modules run in the order {', '.join(blocks)}; --network gives another.")
    return layers, trailing


def append_own_normalizer(actor: ActorBuilder, root: str) -> None:
    """Append the one pair of a mean and a spread that the state dict holds for its observations, if it holds one."""
    found = list(_statistics(actor.weights, root, actor.network.widths[0]))
    if len(found) > 1:
        raise InputError(f"{actor.path} holds several normalisers of the observation's size", USE_THE_MODULE)
    for module, mean, spread in found:
        stock = [scaler for scaler in (RSL_RL, SKRL) if (scaler.mean, scaler.spread) == (mean, spread)]
        actor.require_constants(join(module, mean), *stock)
        is_variance = "var" in spread
        actor.normalize(module, stock[0] if stock else Scaler(mean, spread, is_variance, under_root=is_variance))


def _refuse_lost_memory(actor: ActorBuilder, layers: list[Layer]) -> None:
    """--network may name the layers after a GRU or an LSTM, and not that."""
    if any(layer.kind is Kind.MEMORY for layer in layers):
        return
    for name in actor.weights.names():
        module, _, tensor = name.rpartition(".")
        is_memory = tensor in ("weight_hh", "weight_hh_l0") and not serves_training(module)
        if is_memory and actor.weights.shape(name)[1:] == (observation_size(layers),):
            raise InputError(
                f"The actor would run without its memory, {module}, whose outputs fit its first layer",
                f"Put {module} first in --network. If the actor does not use it: {USE_THE_MODULE.lower()}",
            )


def _blocks(weights: Weights, module: str) -> Iterator[str]:
    """The layers and the Sequentials under `module`."""
    children = weights.children(module)
    is_sequence = weights.is_sequence(module) and (weights.lists(module) or not weights.lists(join(module, "0")))
    if is_sequence or weights.layer(module):
        if split_ending(weights.layers(module))[0]:
            yield module
        return
    for child in children:
        if not re.fullmatch(SPARE, child):
            yield from _blocks(weights, join(module, child))


def _implied(before: Layer, after: Layer) -> list[Layer]:
    """The place for an activation that `forward` may call between two modules."""
    normalises = before.kind in (Kind.LAYER_NORM, Kind.BATCH_NORM)
    follows = (before.kind is Kind.DENSE or normalises) and after.kind is not Kind.WEIGHTLESS
    return [Layer(Kind.WEIGHTLESS)] * follows


def _statistics(weights: Weights, root: str, size: int) -> Iterator[tuple[str, str, str]]:
    for name in weights.names(root):
        module, _, tensor = name.rpartition(".")
        parsed = _MEAN.fullmatch(tensor)
        if not parsed or join(module, "weight") in weights or any(map(_OF_RETURNS.fullmatch, name.split("."))):
            continue
        spreads = (f"{parsed[1]}{word}{parsed[2]}" for word in ("std", "var", "variance"))
        spread = next((spread for spread in spreads if join(module, spread) in weights), None)
        if spread and math.prod(weights.shape(name)) == size:
            yield module, tensor, spread
