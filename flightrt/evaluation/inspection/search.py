"""The search for a mend: every suspect is flown briefly, the best for longer, and the very best as `inspect` would."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from flightrt.evaluation.episodes import Results
from flightrt.evaluation.inspection.activations import with_other_activations
from flightrt.evaluation.inspection.changes import Change, changes_between
from flightrt.evaluation.inspection.checks import UPSETS, Failure, check_flights
from flightrt.evaluation.inspection.rig import Start
from flightrt.evaluation.inspection.screen import Screen
from flightrt.evaluation.inspection.suspects import Mistake, Suspect, suspects
from flightrt.flight.config import FlightConfig
from flightrt.policies.contract import Contract
from flightrt.runtime.actor import Actor
from flightrt.runtime.backends.backend import make_backend
from flightrt.vehicle.geometry import Vec3

_FIRST_START, _FIRST_S, _FIRST_WITHIN_M = Start(Vec3(0.1, -0.08, 0.06)), 2.5, 0.6
_SECOND_STARTS, _SECOND_S = (Start(Vec3(-0.1, -0.1, -0.1)), *UPSETS.values()), 5.0
_LOST_M = 1.0
"""What a lost flight costs."""
_SHORTLIST, _OF_ONE_MISTAKE = 24, 12
_MOST_CONFIRMED, _MOST_OFFERED = 5, 3
_AS_GOOD = 1.25


@dataclass(frozen=True)
class Mend:
    """With it, the actor has passed all the flights that `inspect` makes."""

    mistake: Mistake
    changes: list[Change]
    activation: str | None
    """For `export --activation`."""
    contract: Contract
    hover: Results
    warnings: list[Failure]


@dataclass(frozen=True)
class Search:
    tried: int
    mends: list[Mend]
    """The best first. Any others flew nearly as well, and change other lines or name another activation."""


def search_mends(config: FlightConfig, likely_outputs: Sequence[str] = ()) -> Search:
    assert config.actor
    given = config.contract
    actors: dict[str | None, Actor] = {None: config.actor, **dict(_with_other_activations(config.actor))}
    listed = suspects(given, config.airframe, likely_outputs)
    listed += [Suspect(Mistake.ACTIVATION, given, name) for name in actors if name]
    screen = Screen(config, [given, *(suspect.contract for suspect in listed)])

    def cost(suspect: Suspect, starts: Sequence[Start], duration_s: float, within_m: float = np.inf) -> float:
        screen.load(suspect.contract, actors[suspect.activation].backend)
        tracks = (screen.rig.fly(start, duration_s, within_m) for start in starts)
        return float(np.mean([track.cost_m if track else _LOST_M for track in tracks]))

    ranked = _ranked(listed, lambda suspect: cost(suspect, [_FIRST_START], _FIRST_S, _FIRST_WITHIN_M))
    ranked = _ranked(_shortlist(ranked), lambda suspect: cost(suspect, _SECOND_STARTS, _SECOND_S))

    mends: list[Mend] = []
    limit_m, confirmed = np.inf, 0
    for cost_m, suspect in ranked:
        changes = list(changes_between(given, suspect.contract))
        if cost_m > limit_m or confirmed == _MOST_CONFIRMED or len(mends) == _MOST_OFFERED:
            break
        lines = [change.was for change in changes]
        if lines and any(lines == [change.was for change in mend.changes] for mend in mends):
            continue
        actor = replace(actors[suspect.activation], contract=suspect.contract)
        verdict, confirmed = check_flights(replace(config, actor=actor)), confirmed + 1
        if not verdict.failures:
            contract = suspect.contract.model_copy(update={"examples": ()})
            mends.append(Mend(suspect.mistake, changes, suspect.activation, contract, verdict.hover, verdict.warnings))
            limit_m = min(limit_m, cost_m * _AS_GOOD)
    return Search(len(listed), mends)


def _with_other_activations(actor: Actor) -> Iterator[tuple[str, Actor]]:
    for name, model in with_other_activations(actor.model):
        yield name, Actor(model, actor.contract, make_backend(model, actor.backend.name))


def _ranked(listed: Sequence[Suspect], cost: Callable[[Suspect], float]) -> list[tuple[float, Suspect]]:
    """Without those that lost every flight."""
    flown = [(cost_m * suspect.doubt, suspect) for suspect in listed if (cost_m := cost(suspect)) < _LOST_M]
    return sorted(flown, key=lambda pair: pair[0])


def _shortlist(ranked: list[tuple[float, Suspect]]) -> list[Suspect]:
    """Many scales may fly alike, and must not crowd out the other mistakes."""
    counts, kept = Counter[Mistake](), []
    for _, suspect in ranked:
        counts[suspect.mistake] += 1
        if counts[suspect.mistake] <= _OF_ONE_MISTAKE:
            kept.append(suspect)
    return kept[:_SHORTLIST]
