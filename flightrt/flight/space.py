"""The space that a vehicle has: the open air or a room, and in either the ground."""

import math
from dataclasses import dataclass, replace
from typing import cast

from flightrt.control import guard
from flightrt.control.guard import Envelope
from flightrt.control.supervisor import Rules
from flightrt.flight.setpoints.config import RADIUS_M
from flightrt.tracing.records import map_leaves
from flightrt.vehicle.airframe import Airframe


@dataclass(frozen=True)
class Space:
    least_height_m: float
    """At which a vehicle is taken over."""
    least_takeoff_m: float
    takeoff_m: float
    clearance_m: float
    """Between the ground and the bottom of the outer envelope."""
    hand_back: Envelope
    actor: Envelope
    outer: Envelope
    radius_m: float
    """That a stream has, unless it is given another."""
    stick_speed_m_s: float

    def rules(self, given: Rules, airframe: Airframe) -> Rules:
        """Its own limits wherever the user has set none. The three envelopes stay one inside the next."""

        def limits(given: Envelope, usual: Envelope, own: Envelope) -> Envelope:
            return map_leaves(lambda value, default, ours: ours if value == default else value, given, usual, own)

        if self is OPEN_AIR:
            return given.on(airframe)
        actor = limits(given.actor, guard.ACTOR, self.actor)
        hand_back = map_leaves(min, limits(given.hand_back, guard.HAND_BACK, self.hand_back), actor)
        outer = map_leaves(max, limits(given.outer, guard.OUTER, self.outer), actor)
        return replace(given, hand_back=hand_back, actor=actor, outer=outer)

    def extra_sink_m(self, rules: Rules) -> float:
        """How much further than usual the actor's envelope lets the vehicle sink. Each least height rises by it."""
        return max(cast(float, rules.actor.height_m - self.actor.height_m), 0.0)

    def above_ground(self, rules: Rules, lowest_m: float) -> Rules:
        """For a flight whose set-point comes down to `lowest_m`."""
        height_m = min(cast(float, rules.outer.height_m), lowest_m - self.clearance_m)
        return replace(rules, outer=replace(rules.outer, height_m=height_m))


OPEN_AIR = Space(1.5, 2.0, 3.0, 0.5, guard.HAND_BACK, guard.ACTOR, guard.OUTER, RADIUS_M, 2.0)
ROOM = Space(
    least_height_m=0.7,
    least_takeoff_m=0.9,
    takeoff_m=1.2,
    clearance_m=0.2,
    hand_back=Envelope(math.radians(40), 3.0, 0.15, 0.2),
    actor=Envelope(math.radians(65), 12.0, 0.35, 0.6),
    outer=Envelope(math.radians(90), 30.0, 0.8, 1.5),
    radius_m=1.5,
    stick_speed_m_s=1.0,
)
