"""What the path itself asks of the vehicle, by differential flatness, and the view from a frame that rides on it.

That frame has the path's thrust for its up, and its lengths grow with that thrust. In it, following any path is
hovering. So an actor that can hover can track, and the guard judges a fast turn as it judges a hover.
"""

from dataclasses import dataclass, field, replace

from flightrt.control.drag import Drag, expected_disturbance
from flightrt.control.estimator import Estimate, Present, lead_s
from flightrt.control.setpoint import Setpoint
from flightrt.tracing.scalar import Scalar, clip, maximum
from flightrt.vehicle.geometry import GRAVITY, UP, Quat, Vec3, leaning
from flightrt.vehicle.model import Vehicle
from flightrt.vehicle.state import Command

MIN_LIFT_M_S2 = 0.3 * GRAVITY
_MAX_RATE_RAD_S = 10.0
_DELAY_PER_HALF_RISE = 0.94  # to second order, a rate loop that is damped by 0.7 is a pure delay
_LEAST_SPARE = 1.1


@dataclass
class FeedForward:
    """The default is that of a hover."""

    levelling: Quat = field(default_factory=Quat)
    """The shortest turn that brings the path's thrust upright."""
    load: Scalar = 1.0
    """That thrust, in g."""
    rates_b: Vec3 = field(default_factory=Vec3)
    """With which the vehicle leans along the path. They leave out the rate of heading."""
    turning_b: Vec3 = field(default_factory=Vec3)
    """The angular acceleration of that."""
    surge_m_s2: Scalar = 0.0
    early_rates_b: Vec3 = field(default_factory=Vec3)
    early_turning_b: Vec3 = field(default_factory=Vec3)
    """These three are what to ask for now, since the rotors and the rate loop answer late."""


def feed_forward(
    fed: FeedForward,
    vehicle: Vehicle,
    estimate: Estimate,
    setpoint: Setpoint,
    drag: Drag,
    half_rise_s: Scalar,
    step_s: Scalar,
) -> None:
    """It also tells the observer what disturbance to expect."""
    wind_w = estimate.wind_w
    expected_w, expected_jerk_w, expected_snap_w = expected_disturbance(drag, vehicle, setpoint)
    estimate.expected_w, estimate.disturbance_w = expected_w, wind_w + expected_w
    force_w = _lifting(setpoint.acceleration_w - expected_w + UP * GRAVITY)
    size_m_s2 = force_w.norm()
    fed.levelling = leaning(force_w).inverse()
    fed.load = clip(size_m_s2, MIN_LIFT_M_S2, maximum(vehicle.level_thrust_m_s2 / _LEAST_SPARE, GRAVITY)) / GRAVITY

    force_w, attitude = _lifting(force_w - wind_w), estimate.now.attitude
    jerk_w, snap_w = setpoint.jerk_w - expected_jerk_w, setpoint.snap_w - expected_snap_w
    fed.rates_b = rates_b = _leaning_rates_b(attitude, force_w, jerk_w)
    fed.surge_m_s2 = force_w.dot(jerk_w + snap_w * (vehicle.rotor_lag_s / 2)) / force_w.norm() * vehicle.rotor_lag_s

    early_s = _DELAY_PER_HALF_RISE * maximum(half_rise_s - vehicle.delay_s, half_rise_s / 2)
    turn_b = (rates_b.horizontal() + UP * estimate.now.rates_b.z) * (early_s / 2)
    later_w = _lifting(force_w + (jerk_w + snap_w * (early_s / 2)) * early_s)
    later = (attitude * Quat(1.0, *turn_b)).normalized()
    fed.early_rates_b = _leaning_rates_b(later, later_w, jerk_w + snap_w * early_s)
    fed.early_turning_b = ((fed.early_rates_b - rates_b) / early_s).horizontal()
    fed.turning_b = (
        fed.turning_b + (fed.early_turning_b - fed.turning_b) * (step_s / (step_s + early_s / 2))
    ).horizontal()


def _lifting(force_w: Vec3) -> Vec3:
    return Vec3(force_w.x, force_w.y, maximum(force_w.z, MIN_LIFT_M_S2))


def _leaning_rates_b(attitude: Quat, force_w: Vec3, jerk_w: Vec3) -> Vec3:
    """A thrust axis that goes round the vertical takes some yaw rate too, for the heading to stay as it is."""
    size_m_s2 = force_w.norm()
    rates_w = (force_w.cross(jerk_w) / (size_m_s2 * size_m_s2)).limited(_MAX_RATE_RAD_S)
    return attitude.unrotate(rates_w).horizontal() - UP * (rates_w.z * size_m_s2 / (size_m_s2 + force_w.z))


def into_frame(fed: FeedForward, vector_w: Vec3) -> Vec3:
    return fed.levelling.rotate(vector_w) / fed.load


def out_of_frame(fed: FeedForward, vector_w: Vec3) -> Vec3:
    return fed.levelling.unrotate(vector_w) * fed.load


def vehicle_in_frame(fed: FeedForward, vehicle: Vehicle) -> Vehicle:
    """It has less thrust to spare."""
    return replace(vehicle, max_thrust_m_s2=vehicle.max_thrust_m_s2 / fed.load)


def estimate_in_frame(fed: FeedForward, vehicle: Vehicle, estimate: Estimate, setpoint: Setpoint) -> Estimate:
    """Its positions and velocities are from the set-point's."""

    def present(real: Present) -> Present:
        offset_w, drift_w = real.position_w - setpoint.position_w, real.velocity_w - setpoint.velocity_w
        attitude, rates_b = fed.levelling * real.attitude, real.rates_b - fed.rates_b
        return Present(into_frame(fed, offset_w), into_frame(fed, drift_w), attitude, rates_b)

    # What an actor sees is a little old, and the path has moved on since.
    seen, turn_b = estimate.seen, fed.rates_b * (lead_s(vehicle, estimate.rotation.age_s) / 2)
    velocity_w = seen.velocity_w + setpoint.acceleration_w * lead_s(vehicle, estimate.translation.age_s)
    seen = replace(seen, velocity_w=velocity_w, attitude=seen.attitude * Quat(1 - turn_b.dot(turn_b) / 2, *turn_b))
    return replace(
        estimate,
        now=present(estimate.now),
        seen=present(seen),
        thrust_m_s2=estimate.thrust_m_s2 / fed.load,
        rotors_g=[
            rotor_g - (fed.load - 1) - rotor.per_turning.dot(fed.turning_b)
            for rotor_g, rotor in zip(estimate.rotors_g, vehicle.rotors, strict=True)
        ],
        disturbance_w=into_frame(fed, estimate.wind_w),
        expected_w=Vec3(),
    )


def rotor_shares(fed: FeedForward, vehicle: Vehicle) -> list[Scalar]:
    """What the path adds to each rotor's share of full thrust."""
    more_g, hover = fed.load - 1 + fed.surge_m_s2 / GRAVITY, GRAVITY / vehicle.max_thrust_m_s2
    return [(more_g + rotor.per_turning.dot(fed.early_turning_b)) * hover * rotor.load for rotor in vehicle.rotors]


def command_in_frame(fed: FeedForward, vehicle: Vehicle, command: Command) -> Command:
    return Command(
        (command.thrust_m_s2 - fed.surge_m_s2) / fed.load,
        command.rates_b - fed.early_rates_b,
        [share - added for share, added in zip(command.rotors, rotor_shares(fed, vehicle), strict=True)],
    )
