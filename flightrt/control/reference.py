"""The reference: where the vehicle is asked to be. The law is given one on each tick, and never makes its own."""

from dataclasses import dataclass, field

from flightrt.policies.terms import AHEAD_S as AHEAD_S
from flightrt.tracing.scalar import Scalar
from flightrt.vehicle.geometry import Quat, Vec3

_TRUSTED_S = AHEAD_S[-1]  # how far ahead a cubic stays near a path


@dataclass
class Reference:
    position_w: Vec3 = field(default_factory=Vec3)
    velocity_w: Vec3 = field(default_factory=Vec3)
    acceleration_w: Vec3 = field(default_factory=Vec3)
    jerk_w: Vec3 = field(default_factory=Vec3)
    snap_w: Vec3 = field(default_factory=Vec3)
    """These three are fed forward. Zero is always safe, and only tracks less tightly."""
    heading: Quat = field(default_factory=Quat)
    """A turn about the vertical."""
    heading_rate_rad_s: Scalar = 0.0
    age_s: Scalar = 0.0
    """How long ago all of this held. The law moves the position on by that much."""
    goal_w: Vec3 = field(default_factory=Vec3)
    """What error is measured from. It differs from `position_w` where a producer eases the way to a far target."""
    ahead_w: list[Vec3] = field(default_factory=lambda: [Vec3()] * len(AHEAD_S))
    """Where it expects to be after each of the contract's `ahead_s`. If all are zero, the law extrapolates."""

    @staticmethod
    def blank(points: int) -> Reference:
        return Reference(ahead_w=[Vec3()] * points)


def extrapolate(reference: Reference, ahead_s: tuple[float, ...] = AHEAD_S) -> list[Vec3]:
    """The points ahead, for a producer that knows no more of its future than its derivatives."""
    velocity_w, half_w, sixth_w = reference.velocity_w, reference.acceleration_w / 2, reference.jerk_w / 6
    points_w = []
    for time_s in ahead_s:
        t = min(time_s, _TRUSTED_S)
        point_w = reference.position_w + (velocity_w + (half_w + sixth_w * t) * t) * t
        if time_s > t:  # and then straight on
            point_w += (velocity_w + (half_w * 2 + sixth_w * (3 * t)) * t) * (time_s - t)
        points_w.append(point_w)
    return points_w
