"""The test flights that an actor must pass, and the harder ones that only earn a warning."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from flightrt.control.faults import Fault
from flightrt.control.supervisor import Rules
from flightrt.evaluation.episodes import Results, evaluate, fly_episodes
from flightrt.evaluation.inspection.rig import Rig, Start, Track
from flightrt.flight.config import FlightConfig
from flightrt.runtime.score import SUCCESS_RADIUS_M
from flightrt.vehicle.geometry import Vec3

FLIGHT_S = 10.0
OFFSET_M = 0.1
_HOVER_SEEDS = range(3)
UPSETS = {
    "from 0.5 m away": Start(offset_w=Vec3(0.3, -0.3, 0.25)),
    "after a shove of 0.9 m/s": Start(velocity_w=Vec3(0.6, 0.6, -0.3)),
    "from a heading that is 40° off": Start(offset_w=Vec3(-0.1, 0.1), heading_rad=0.7),
}


class Flaw(StrEnum):
    LOST = "is lost"
    STRAYS = "does not settle"
    SPINS = "spins"
    OSCILLATES = "oscillates"
    IGNORES = "ignores an error"
    TAKEN_OVER = "is taken over"


@dataclass(frozen=True)
class Failure:
    flaw: Flaw
    words: str


@dataclass(frozen=True)
class Verdict:
    hover: Results
    """The first flights of `evaluate` in still air, by the actor alone."""
    failures: list[Failure]
    warnings: list[Failure]
    """From harder flights, which are flown only if nothing has failed. An actor may have been trained on less."""


def check_flights(config: FlightConfig) -> Verdict:
    rig, hover = Rig.of(config), evaluate(config, _HOVER_SEEDS)
    failures = list(_check_returns(rig))
    if not failures and hover.success < 1:
        flaw = Flaw.LOST if hover.completion < 1 else Flaw.STRAYS
        failures = [Failure(flaw, f"it {flaw} on the way to a target up to 1 m away")]
    if failures:
        return Verdict(hover, failures, [])
    taken = sum(episode.taken_over for episode in fly_episodes(replace(config, rules=Rules()), _HOVER_SEEDS))
    guarded = Failure(Flaw.TAKEN_OVER, f"the guard takes the vehicle from it in {taken} of {hover.episodes} flights")
    upsets = (_judge(rig.fly(start, FLIGHT_S), words) for words, start in UPSETS.items())
    return Verdict(hover, [], [*[guarded] * (taken > 0), *filter(None, upsets)])


def _check_returns(rig: Rig) -> Iterator[Failure]:
    """Flights from either side of the target must end in one place. A steady offset then counts for nothing."""
    for name, axis in zip("xyz", np.eye(3), strict=True):
        ends_m = []
        for side_m in (OFFSET_M, -OFFSET_M):
            track = rig.fly(Start(Vec3(*side_m * axis)), FLIGHT_S)
            if failure := _judge(track, f"from {OFFSET_M:g} m away"):
                yield failure
                return
            assert track
            ends_m.append(track.settled_w.mean(axis=0) @ axis)
        if (gap_m := abs(ends_m[0] - ends_m[1])) > OFFSET_M:
            apart = f"flights that start {2 * OFFSET_M:g} m apart end {gap_m:.2f} m apart"
            yield Failure(Flaw.IGNORES, f"it ignores an error in {name}: {apart}")


def _judge(track: Track | None, start: str) -> Failure | None:
    """`start` says in words how the flight began."""
    if track is None:
        return Failure(Flaw.LOST, f"it flies away, falls or turns over {start}")
    if track.unrest != Fault.NONE:
        flaw = Flaw.SPINS if track.unrest == Fault.SPIN else Flaw.OSCILLATES
        return Failure(flaw, f"it {flaw} {start}, so the guard would take the vehicle from it")
    if (error_m := np.linalg.norm(track.settled_w, axis=1).max()) > SUCCESS_RADIUS_M:
        return Failure(Flaw.STRAYS, f"it is still {error_m:.2f} m off {FLIGHT_S:g} s after a start {start}")
    return None
