"""An actor's outputs as a command, and back, as its contract says."""

from typing import cast

from flightrt.control.estimator import Estimate
from flightrt.control.feed_forward import FeedForward, rotor_shares
from flightrt.control.rate_loop import balance, drive_rotors
from flightrt.policies.action import Action, Thrust
from flightrt.tracing.scalar import Flag, Scalar, absolute, clip, maximum, minimum, sqrt, where
from flightrt.vehicle.geometry import GRAVITY, TINY, UP, Vec3
from flightrt.vehicle.mixer import rotors_command
from flightrt.vehicle.model import RotorMix, Vehicle
from flightrt.vehicle.state import Command

AXES = ("roll", "pitch", "yaw")


def to_command(
    spec: Action,
    vehicle: Vehicle,
    estimate: Estimate,
    action: list[Scalar],
    yaw_rate: Scalar,
    pace: Scalar = 1.0,
    fed: FeedForward | None = None,
    heading_rate: Scalar = 0.0,
) -> Command:
    """`yaw_rate` serves an actor that gives none, and `heading_rate` is added for one that does."""
    (low, high), fed = spec.range, fed or FeedForward()
    levels: dict[str, Scalar] = {
        name: (clip(a, low, high) - low) / (high - low) for name, a in zip(spec.outputs, action, strict=True)
    }
    if spec.per_rotor:
        outputs = dict(zip(spec.rotor_indices, levels.values(), strict=True))
        scales = zip(_rotor_scales(spec, vehicle, estimate), rotor_shares(fed, vehicle), strict=True)
        shares = [
            clip(scale.share(outputs[index]) + added * scale.factor, 0.0, 1.0)
            for index, (scale, added) in enumerate(scales)
        ]
        return rotors_command(vehicle, shares, estimate.now.rates_b)
    rates = zip(AXES, spec.rates_rad_s, fed.early_rates_b + UP * heading_rate, strict=False)
    wanted = [(2 * levels[axis] - 1) * top * pace + added for axis, top, added in rates]
    thrust_m_s2 = _ThrustScale(spec, vehicle).share(levels["thrust"]) * vehicle.max_thrust_m_s2
    thrust_m_s2 = clip(thrust_m_s2 * fed.load + fed.surge_m_s2, 0.0, vehicle.max_thrust_m_s2)
    wanted_b = Vec3(*[*wanted, yaw_rate][:3])
    return Command(thrust_m_s2, wanted_b, drive_rotors(vehicle, estimate, thrust_m_s2, wanted_b))


def to_action(spec: Action, vehicle: Vehicle, estimate: Estimate, command: Command, pace: Scalar = 1.0) -> list[Scalar]:
    """The action within the actor's range that comes nearest to `command`."""
    if spec.per_rotor:
        scales = _rotor_scales(spec, vehicle, estimate)
        levels: dict[str, Scalar] = {
            name: scales[index].level(command.rotors[index])
            for name, index in zip(spec.outputs, spec.rotor_indices, strict=True)
        }
    else:
        levels = {"thrust": _ThrustScale(spec, vehicle).level(command.thrust_m_s2 / vehicle.max_thrust_m_s2)}
    for axis, rate, top in zip(AXES, command.rates_b, spec.rates_rad_s, strict=False):
        levels[axis] = (rate / (top * pace) + 1) / 2
    low, high = spec.range
    return [low + (high - low) * clip(levels[name], 0.0, 1.0) for name in spec.outputs]


class _ThrustScale:
    """Between an output's level in its range (0 to 1) and a share of full thrust: of one `rotor`, or of them all."""

    def __init__(self, spec: Action, vehicle: Vehicle, rotor: RotorMix | None = None, factor: Scalar = 1.0) -> None:
        thrust: Thrust = spec.thrust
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
