"""An actor's outputs as a command, and back, as its contract says."""

from flightrt.policies.contract import Action, Thrust
from flightrt.tracing.scalar import Scalar, clip, maximum, minimum, sqrt
from flightrt.vehicle.airframe import RotorMix, Vehicle
from flightrt.vehicle.geometry import GRAVITY, TINY, Vec3
from flightrt.vehicle.mixer import rotors_command, track_rates
from flightrt.vehicle.state import Command

AXES = ("roll", "pitch", "yaw")


def to_command(spec: Action, vehicle: Vehicle, action: list[Scalar], rates_b: Vec3, yaw_rate: Scalar) -> Command:
    """`rates_b` are the measured rates, and `yaw_rate` serves an actor that gives none."""
    low, high = spec.range
    levels: dict[str, Scalar] = {
        name: (clip(a, low, high) - low) / (high - low) for name, a in zip(spec.outputs, action, strict=True)
    }
    if spec.per_rotor:
        outputs = dict(zip(spec.rotor_indices, levels.values(), strict=True))
        shares = [
            _ThrustScale(spec, vehicle, rotor).share(outputs[index]) for index, rotor in enumerate(vehicle.rotors)
        ]
        return rotors_command(vehicle, shares, rates_b)
    wanted = [(2 * levels[axis] - 1) * top for axis, top in zip(AXES, spec.rates_rad_s, strict=False)]
    thrust_m_s2 = _ThrustScale(spec, vehicle).share(levels["thrust"]) * vehicle.max_thrust_m_s2
    wanted_b = Vec3(*[*wanted, yaw_rate][:3])
    return Command(thrust_m_s2, wanted_b, track_rates(vehicle, thrust_m_s2, wanted_b, rates_b))


def to_action(spec: Action, vehicle: Vehicle, command: Command) -> list[Scalar]:
    """The action within the actor's range that comes nearest to `command`."""
    if spec.per_rotor:
        levels: dict[str, Scalar] = {
            name: _ThrustScale(spec, vehicle, vehicle.rotors[index]).level(command.rotors[index])
            for name, index in zip(spec.outputs, spec.rotor_indices, strict=True)
        }
    else:
        levels = {"thrust": _ThrustScale(spec, vehicle).level(command.thrust_m_s2 / vehicle.max_thrust_m_s2)}
    for axis, rate, top in zip(AXES, command.rates_b, spec.rates_rad_s, strict=False):
        levels[axis] = (rate / top + 1) / 2
    low, high = spec.range
    return [low + (high - low) * clip(levels[name], 0.0, 1.0) for name in spec.outputs]


class _ThrustScale:
    """Between an output's level in its range (0 to 1) and a share of full thrust: of one `rotor`, or of them all."""

    def __init__(self, spec: Action, vehicle: Vehicle, rotor: RotorMix | None = None) -> None:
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
        self._is_speed = thrust.unit.endswith("speed")
        self._bottom, top = (origin + unit * end for end in thrust.range)
        most = 1.0 if rotor else sqrt(vehicle.level_share) if self._is_speed else vehicle.level_share
        self._span = maximum((minimum(top, most) if thrust.fit_to_vehicle else top) - self._bottom, TINY)

    def share(self, level: Scalar) -> Scalar:
        value = clip(self._bottom + self._span * level, 0.0, 1.0)
        return value * value if self._is_speed else value

    def level(self, share: Scalar) -> Scalar:
        return ((sqrt(share) if self._is_speed else share) - self._bottom) / self._span
