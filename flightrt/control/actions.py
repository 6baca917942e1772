"""An actor's outputs as a command, and back, as its contract says."""

from typing import cast

from flightrt.control.cascade_actions import Cascade, Demand
from flightrt.control.estimator import Estimate
from flightrt.control.feed_forward import FeedForward, rotor_shares
from flightrt.control.rate_loop import balance, drive_rotors
from flightrt.policies.action import AXES, UNUSED, Action, Thrust
from flightrt.tracing.functions import tanh
from flightrt.tracing.scalar import Flag, Scalar, absolute, clip, maximum, minimum, sqrt, where
from flightrt.vehicle.geometry import GRAVITY, TINY, UP, Vec3
from flightrt.vehicle.mixer import mix, rotors_command
from flightrt.vehicle.model import RotorMix, Vehicle
from flightrt.vehicle.state import Command


def bounded(spec: Action, action: list[Scalar]) -> list[Scalar]:
    """A network's outputs as they count, and as its history shows them."""
    squashed = map(tanh, action) if spec.squash else action
    return [clip(value, *ends) for value, ends in zip(squashed, spec.bounds, strict=True)]


def to_command(
    spec: Action,
    vehicle: Vehicle,
    estimate: Estimate,
    action: list[Scalar],
    yaw_rate: Scalar,
    pace: Scalar = 1.0,
    fed: FeedForward | None = None,
    heading_rate: Scalar = 0.0,
    cascade: Cascade | None = None,
) -> Command:
    """`yaw_rate` serves an actor that gives none, and `heading_rate` is added for one that does.

    Each of `cascade_actions.KINDS` needs a `cascade`.
    """
    fed, outputs = fed or FeedForward(), zip(spec.outputs, bounded(spec, action), spec.bounds, strict=True)
    levels: dict[str, Scalar] = {
        name: (value - low) / (high - low) for name, value, (low, high) in outputs if name != UNUSED
    }
    if spec.names_rotors:
        by_rotor = dict(zip(spec.rotor_indices, levels.values(), strict=True))
        scales = zip(_rotor_scales(spec, vehicle, estimate), rotor_shares(fed, vehicle), strict=True)
        shares = [
            clip(scale.share(by_rotor[index]) + added * scale.factor, 0.0, 1.0)
            for index, (scale, added) in enumerate(scales)
        ]
        return rotors_command(vehicle, shares, estimate.now.rates_b)
    demand = _demand(spec, vehicle, levels, pace)
    thrust_m_s2, asked_b = cascade.close(demand) if cascade else (demand["thrust"], _about_axes(demand))
    if spec.per_rotor:
        return _torque_command(spec, vehicle, estimate, thrust_m_s2, asked_b, yaw_rate, fed)
    thrust_m_s2 = clip(thrust_m_s2 * fed.load + fed.surge_m_s2, 0.0, vehicle.max_thrust_m_s2)
    roll, pitch, yaw = asked_b + (fed.early_rates_b + UP * heading_rate)
    wanted_b = Vec3(roll, pitch, yaw if spec.steers_yaw else yaw_rate)
    return Command(thrust_m_s2, wanted_b, drive_rotors(vehicle, estimate, thrust_m_s2, wanted_b))


def to_action(
    spec: Action,
    vehicle: Vehicle,
    estimate: Estimate,
    command: Command,
    pace: Scalar = 1.0,
    cascade: Cascade | None = None,
) -> list[Scalar]:
    """The action that comes nearest to `command`, as `bounded` would give it. An unused output is mid-range."""
    if spec.names_rotors:
        scales = _rotor_scales(spec, vehicle, estimate)
        levels: dict[str, Scalar] = {
            name: scales[index].level(command.rotors[index])
            for name, index in zip(spec.used, spec.rotor_indices, strict=True)
        }
    else:
        thrust_m_s2, asked_b = command.thrust_m_s2, command.rates_b
        if spec.per_rotor:
            thrust_m_s2 = rotors_command(vehicle, command.rotors, asked_b).thrust_m_s2
            asked_b = vehicle.inertia_kg_m2.times(vehicle.turning_b(vehicle.in_hovers(command.rotors)))
        direct = {"thrust": thrust_m_s2, **dict(zip(AXES, asked_b, strict=True))}
        levels = _levels(spec, vehicle, cascade.demand_for(thrust_m_s2, asked_b) if cascade else direct, pace)
    outputs = zip(spec.outputs, spec.bounds, strict=True)
    return [low + (high - low) * clip(levels.get(name, 0.5), 0.0, 1.0) for name, (low, high) in outputs]


def _demand(spec: Action, vehicle: Vehicle, levels: dict[str, Scalar], pace: Scalar) -> Demand:
    demand = {axis: (2 * levels[axis] - 1) * top * pace for axis, top in spec.tops.items()}
    if spec.thrust:
        demand["thrust"] = _ThrustScale(spec, vehicle).share(levels["thrust"]) * vehicle.max_thrust_m_s2
    if "speed" in levels:
        low, high = spec.bounds[spec.outputs.index("speed")]
        demand["speed"] = (low + (high - low) * levels["speed"]) / maximum(high, -low)
    return demand


def _levels(spec: Action, vehicle: Vehicle, demand: Demand, pace: Scalar) -> dict[str, Scalar]:
    levels = {axis: (demand[axis] / (top * pace) + 1) / 2 for axis, top in spec.tops.items()}
    if spec.thrust:
        levels["thrust"] = _ThrustScale(spec, vehicle).level(demand["thrust"] / vehicle.max_thrust_m_s2)
    if "speed" in demand:
        low, high = spec.bounds[spec.outputs.index("speed")]
        levels["speed"] = (demand["speed"] * maximum(high, -low) - low) / (high - low)
    return levels


def _about_axes(demand: Demand) -> Vec3:
    return Vec3(*(demand.get(axis, 0.0) for axis in AXES))


def _torque_command(
    spec: Action,
    vehicle: Vehicle,
    estimate: Estimate,
    thrust_m_s2: Scalar,
    torque_b: Vec3,
    yaw_rate: Scalar,
    fed: FeedForward,
) -> Command:
    """A trainer may apply any torque, but here it must come from the rotors. The mixer decides what gives way."""
    turning_b, rates_b = fed.early_turning_b, estimate.now.rates_b
    if not spec.steers_yaw:
        turning_b += UP * (vehicle.own_loop.gains_per_s.z * (yaw_rate - rates_b.z) - estimate.imbalance_b.z)
    thrust_m_s2 += (fed.load - 1) * GRAVITY + fed.surge_m_s2
    return rotors_command(
        vehicle, mix(vehicle, thrust_m_s2, torque_b + vehicle.inertia_kg_m2.times(turning_b)), rates_b
    )


class _ThrustScale:
    """Between an output's level in its range (0 to 1) and a share of full thrust: of one `rotor`, or of them all."""

    def __init__(self, spec: Action, vehicle: Vehicle, rotor: RotorMix | None = None, factor: Scalar = 1.0) -> None:
        thrust = cast(Thrust, spec.thrust)
        hover = GRAVITY / vehicle.max_thrust_m_s2 * (rotor.load if rotor else 1.0)
        full_n = vehicle.rotor_thrust_n * (1 if rotor else len(vehicle.rotors))
        units: dict[str, tuple[Scalar, Scalar]] = {
            "weight": (0.0, hover),
            "newtons": (0.0, 1 / full_n),
            "newtons_above_hover": (hover, 1 / full_n),
            "full_thrust": (0.0, 1.0),
            "hover_speed": (0.0, sqrt(hover)),
            "full_speed": (0.0, 1.0),
        }
        origin, unit = units[thrust.unit]
        self._is_speed, self.factor = thrust.unit.endswith("speed"), factor
        self._bottom, top = (origin + unit * end for end in thrust.range)
        most = 1.0 if rotor else sqrt(vehicle.level_share) if self._is_speed else vehicle.level_share
        self._span = maximum((minimum(top, most) if thrust.fit_to_vehicle else top) - self._bottom, TINY)
        self._slope = None if thrust.slope is None else minimum(thrust.slope * hover, self._span / 2)
        if self._slope is not None:
            self._middle = clip(hover, self._bottom + self._slope, self._bottom + self._span - self._slope)

    def _bend(self, is_above: Flag) -> Scalar:
        """What the slope alone would leave of the way from the middle to that end."""
        below = self._middle - self._bottom
        return maximum(where(is_above, self._span - below, below) - cast(Scalar, self._slope), 0.0)

    def share(self, level: Scalar) -> Scalar:
        if self._slope is None:
            value = self._bottom + self._span * level
        else:
            stick = 2 * level - 1
            value = self._middle + stick * (self._slope + self._bend(stick > 0) * absolute(stick))
        value = maximum(value, 0.0)
        return minimum((value * value if self._is_speed else value) * self.factor, 1.0)

    def level(self, share: Scalar) -> Scalar:
        value = sqrt(maximum(share, 0.0) / self.factor) if self._is_speed else share / self.factor
        if self._slope is None:
            return (value - self._bottom) / self._span
        rise = value - self._middle
        return 0.5 + rise / (self._slope + sqrt(self._slope * self._slope + 4 * self._bend(rise > 0) * absolute(rise)))


def _rotor_scales(spec: Action, vehicle: Vehicle, estimate: Estimate) -> list[_ThrustScale]:
    factors: list[Scalar] = balance(vehicle, estimate) if spec.balanced else [1.0] * len(vehicle.rotors)
    return [_ThrustScale(spec, vehicle, rotor, factor) for rotor, factor in zip(vehicle.rotors, factors, strict=True)]
