"""The law's own rate loop, and the measurement of whichever one really flies the vehicle.

A command holds both rates and rotors, and the law is not told which of them is obeyed. So it starts by expecting
the slower of the two responses, and follows the one that it sees.
"""

from dataclasses import dataclass, field

from flightrt.control.estimator import Estimate, lead_s
from flightrt.control.setpoint import MAX_STEP_S
from flightrt.tracing.scalar import Flag, Scalar, absolute, clip, maximum, minimum, where
from flightrt.vehicle.geometry import GRAVITY, TINY, Vec3
from flightrt.vehicle.mixer import mix
from flightrt.vehicle.model import MAX_SWING_G, Vehicle, quickness

_FREQUENCY, _DAMPING = 1.494, 0.7  # of a second-order step that is half done in unit time
_FIRST_FITTING_PER_S, _FIRST_FITTING_S, _FITTING_PER_S = 3.0, 1.5, 0.6
_FITTED_LAG_S = 0.12
_TELLING_RAD_S = 0.1  # a command that changes by much less than this in a half-rise tells little
_ROCKING_RAD_S = 0.15
_LATE_LEAN_RAD = 0.17  # what an angular acceleration does before the rate loop and the rotors can answer it
MOST_SLOWER_S = 0.08


@dataclass
class Response:
    """A model of roll and pitch rate, which is fitted to the gyro."""

    half_rise_s: Scalar = 0.0
    slowness: Scalar = 1.0
    """`half_rise_s` over what was expected."""
    rates_b: Vec3 = field(default_factory=Vec3)
    acceleration_b: Vec3 = field(default_factory=Vec3)
    miss_b: Vec3 = field(default_factory=Vec3)
    sensitivity_b: Vec3 = field(default_factory=Vec3)
    """These two are low-passed, since far above its bandwidth any loop looks slower than it is."""
    excess: Scalar = 0.0
    """Above 0 while the vehicle rocks quickly, and far more than the model does. The model is then too slow."""


def drive_rotors(vehicle: Vehicle, estimate: Estimate, thrust_m_s2: Scalar, wanted_b: Vec3) -> list[Scalar]:
    """Each rotor's share of full thrust. It takes off the imbalance, and overdrives slow rotors in roll and pitch."""
    loop, limit, present_b = vehicle.own_loop, vehicle.max_acceleration_rad_s2, estimate.angular_acceleration_b
    rates_b = estimate.rates_on_rotors_b + present_b * lead_s(vehicle, estimate.rotation.age_s)
    needed_b = loop.gains_per_s.times(wanted_b - rates_b).clipped(Vec3(limit, limit, limit))
    turning_b = (
        estimate.turning_b
        + Vec3(loop.overdrive, loop.overdrive, 1.0).times(needed_b - present_b)
        - estimate.imbalance_b * ((thrust_m_s2 - estimate.thrust_m_s2) / GRAVITY)
    )
    swing_g = absolute(turning_b.x) / vehicle.hover_turning_b.x + absolute(turning_b.y) / vehicle.hover_turning_b.y
    kept = MAX_SWING_G / maximum(swing_g, MAX_SWING_G)
    turning_b = turning_b.times(Vec3(kept, kept, 1.0))
    return mix(vehicle, thrust_m_s2, vehicle.inertia_kg_m2.times(turning_b))


def balance(vehicle: Vehicle, estimate: Estimate) -> list[Scalar]:
    """What each rotor's thrust must be multiplied by, to take off the imbalance."""
    return [maximum(1 - rotor.per_turning.dot(estimate.imbalance_b), 0.2) for rotor in vehicle.rotors]


def accelerate[Axes: (Scalar, Vec3)](acceleration: Axes, gap: Axes, half_rise_s: Scalar, step_s: Scalar) -> Axes:
    """One step of a modelled rate loop that is `gap` short of its command. It is implicit, and so stable."""
    frequency = _FREQUENCY / half_rise_s
    turn = frequency * step_s
    return (acceleration + gap * (frequency * turn)) / (1 + (2 * _DAMPING + turn) * turn)


def fit_response(
    response: Response,
    vehicle: Vehicle,
    per_rotor: bool,
    asked_b: Vec3,
    was_asked: Flag,
    estimate: Estimate,
    dt_s: Scalar,
) -> None:
    """Gauss-Newton on the model's time scale."""
    own_s, step_s = vehicle.own_loop.half_rise_s, minimum(dt_s, MAX_STEP_S)
    other_s = own_s if per_rotor else vehicle.rate_half_rise_s
    expected_s, quickest_s = maximum(own_s, other_s), minimum(own_s, other_s)
    half_rise_s = expected_s * response.slowness
    gap_b = (asked_b - response.rates_b).horizontal()
    acceleration_b = accelerate(response.acceleration_b, gap_b, half_rise_s, step_s)
    # No loop can outdo rotors that are at their limits, so those are not taken for slowness.
    limit, share = vehicle.max_acceleration_rad_s2, step_s / (vehicle.rotor_lag_s + step_s + TINY)
    axes = zip(acceleration_b.horizontal(), response.acceleration_b.horizontal(), strict=True)
    response.acceleration_b = Vec3(
        *(clip(new, old - (limit + old) * share, old + (limit - old) * share) for new, old in axes)
    ).horizontal()
    response.rates_b = (response.rates_b + response.acceleration_b * step_s).horizontal()

    share = step_s / (_FITTED_LAG_S + step_s)
    miss_b = response.miss_b + (response.rates_b - estimate.now.rates_b - response.miss_b) * share
    sensitivity_b = response.sensitivity_b + (response.acceleration_b * half_rise_s - response.sensitivity_b) * share
    response.miss_b, response.sensitivity_b = miss_b, sensitivity_b = miss_b.horizontal(), sensitivity_b.horizontal()
    lateness = miss_b.dot(sensitivity_b) / (sensitivity_b.dot(sensitivity_b) + _TELLING_RAD_S**2)
    measured, modelled = (rates_b.horizontal().dot(rates_b) for rates_b in (estimate.now.rates_b, response.rates_b))
    explained = 2 * modelled + 3 * miss_b.dot(miss_b) + _ROCKING_RAD_S**2
    response.excess += (measured - explained - response.excess) * share
    lateness = where(response.excess > 0, -1.0, lateness)
    fitting_per_s = maximum(_FIRST_FITTING_PER_S / (1 + estimate.running_s / _FIRST_FITTING_S), _FITTING_PER_S)
    growth = where(was_asked, fitting_per_s * step_s * clip(lateness, -1.0, 1.0), 0.0)
    response.slowness = clip(response.slowness * (1 + growth), quickest_s / expected_s, 1 + MOST_SLOWER_S / expected_s)
    response.half_rise_s = expected_s * response.slowness


def pace(vehicle: Vehicle, measured_s: Scalar, half_rise_s: Scalar) -> Scalar:
    """How much a controller that was made for `half_rise_s` must slow down, as a factor of at most 1."""
    return minimum(half_rise_s / maximum(measured_s, vehicle.least_half_rise_s), 1.0)


def most_turning_rad_s2(half_rise_s: Scalar, lag_s: Scalar) -> Scalar:
    """The angular acceleration that a rate loop can keep up with."""
    return quickness(lag_s) * _LATE_LEAN_RAD / (half_rise_s * maximum(half_rise_s, lag_s))
