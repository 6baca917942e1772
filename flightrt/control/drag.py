"""The part of the disturbance that comes with following a path: drag, and an error in thrust or mass.

It is learnt in flight, by least squares on the disturbance against the set-point's own motion. So a hover learns
nothing and forgets nothing, and the model adds no feedback of its own.
"""

from dataclasses import dataclass, field

from flightrt.control.estimator import Estimate
from flightrt.control.setpoint import Setpoint
from flightrt.tracing.scalar import Scalar, clip, maximum, minimum
from flightrt.vehicle.geometry import TINY, Vec3
from flightrt.vehicle.model import Vehicle

_PASSING_S = 0.15  # only quicker changes count, which leaves out a steady wind
_GUST_M_S2 = 0.4  # a miss well over this is taken for a gust
_DRAG_PRIOR, _THRUST_PRIOR = 0.02, 0.3
_FORGETTING = 0.5  # for each unit of evidence that comes in
_DRAG_PER_S, _MOST_THRUST_ERROR = (-0.5, 2.0), 0.3


@dataclass
class _Motion:
    velocity_w: Vec3 = field(default_factory=Vec3)
    acceleration_w: Vec3 = field(default_factory=Vec3)


@dataclass
class Drag:
    per_s: Scalar = 0.0
    """Beyond the airframe's own figures."""
    thrust_error: Scalar = 0.0
    """The share of an acceleration that the modelled thrust does not explain."""
    lagged: _Motion = field(default_factory=_Motion)
    """The set-point's, as late as the observer finds a disturbance."""
    mean: _Motion = field(default_factory=_Motion)
    mean_disturbance_w: Vec3 = field(default_factory=Vec3)
    sums: list[Scalar] = field(default_factory=lambda: [0.0] * 5)
    """Of the normal equations."""


def expected_disturbance(drag: Drag, vehicle: Vehicle, setpoint: Setpoint) -> tuple[Vec3, Vec3, Vec3]:
    """That of a vehicle which keeps to the set-point in still air, and its first two derivatives."""
    velocity_w, acceleration_w, jerk_w = setpoint.velocity_w, setpoint.acceleration_w, setpoint.jerk_w
    speed_m_s, per_m = velocity_w.norm(), vehicle.drag_n_s2_m2 / vehicle.mass_kg
    per_s = maximum(vehicle.drag_per_s + drag.per_s + per_m * speed_m_s, 0.0)
    growth_per_s2 = per_m * velocity_w.dot(acceleration_w) / maximum(speed_m_s, TINY)
    return (
        acceleration_w * drag.thrust_error - velocity_w * per_s,
        jerk_w * drag.thrust_error - acceleration_w * per_s - velocity_w * growth_per_s2,
        setpoint.snap_w * drag.thrust_error - jerk_w * per_s - acceleration_w * (2 * growth_per_s2),
    )


def learn_drag(drag: Drag, estimate: Estimate, setpoint: Setpoint, step_s: Scalar) -> None:
    """From level motion alone, since the observer is slow along the vertical."""
    lagged, mean = drag.lagged, drag.mean
    share = minimum(step_s * estimate.filters.velocity.width_rad_s / 2, 1.0)
    lagged.velocity_w = (lagged.velocity_w + (setpoint.velocity_w - lagged.velocity_w) * share).horizontal()
    lagged.acceleration_w += (setpoint.acceleration_w - lagged.acceleration_w) * share
    lagged.acceleration_w = lagged.acceleration_w.horizontal()
    found_w = estimate.wind_w + lagged.acceleration_w * drag.thrust_error - lagged.velocity_w * drag.per_s

    share = step_s / _PASSING_S
    slowing_w, pushing_w = mean.velocity_w - lagged.velocity_w, lagged.acceleration_w - mean.acceleration_w
    slowing_w, pushing_w = slowing_w.horizontal(), pushing_w.horizontal()
    change_w = (found_w - drag.mean_disturbance_w).horizontal()
    mean.velocity_w = (mean.velocity_w - slowing_w * share).horizontal()
    mean.acceleration_w = (mean.acceleration_w + pushing_w * share).horizontal()
    drag.mean_disturbance_w = (drag.mean_disturbance_w + change_w * share).horizontal()

    miss_w = change_w - slowing_w * drag.per_s - pushing_w * drag.thrust_error
    trust = 1 / (1 + miss_w.dot(miss_w) / _GUST_M_S2**2)
    weight_s = trust * trust * step_s
    pairs = (slowing_w, slowing_w), (slowing_w, pushing_w), (pushing_w, pushing_w)
    news = [one.dot(other) * weight_s for one, other in (*pairs, (slowing_w, change_w), (pushing_w, change_w))]
    kept = 1 - minimum(_FORGETTING * news[0], step_s / 10)
    drag.sums = [old * kept + new for old, new in zip(drag.sums, news, strict=True)]
    slowing, both, pushing, by_slowing, by_pushing = drag.sums
    slowing, pushing = slowing + _DRAG_PRIOR, pushing + _THRUST_PRIOR
    scale = 1 / maximum(slowing * pushing - both * both, _DRAG_PRIOR * _THRUST_PRIOR)
    drag.per_s = clip((by_slowing * pushing - by_pushing * both) * scale, *_DRAG_PER_S)
    drag.thrust_error = clip(
        (by_pushing * slowing - by_slowing * both) * scale, -_MOST_THRUST_ERROR, _MOST_THRUST_ERROR
    )
