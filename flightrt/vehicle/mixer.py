"""Thrust and body rates to rotor commands: the simulator's inner loop, and the PID's on a per-rotor flight."""

from functools import reduce

from flightrt.tracing.scalar import Scalar, clip, maximum, minimum, where
from flightrt.vehicle.geometry import TINY, Vec3
from flightrt.vehicle.model import Vehicle
from flightrt.vehicle.state import Command


def rotors_command(vehicle: Vehicle, shares: list[Scalar], rates_b: Vec3) -> Command:
    return Command(sum(shares) / len(shares) * vehicle.max_thrust_m_s2, rates_b, shares)


def track_rates(vehicle: Vehicle, thrust_m_s2: Scalar, wanted_b: Vec3, rates_b: Vec3) -> list[Scalar]:
    """Each rotor's share of full thrust, from a proportional loop on the body rates."""
    limit = vehicle.max_acceleration_rad_s2
    acceleration_b = vehicle.rate_gains_per_s.times(wanted_b - rates_b).clipped(Vec3(limit, limit, limit))
    inertia = vehicle.inertia_kg_m2
    torque_b = inertia.times(acceleration_b) + rates_b.cross(inertia.times(rates_b))
    return mix(vehicle, thrust_m_s2, torque_b)


def mix(vehicle: Vehicle, thrust_m_s2: Scalar, torque_b: Vec3) -> list[Scalar]:
    """Shares within 0 to 1. When the rotors cannot give everything, yaw goes first and then thrust."""
    rotors, full_n = vehicle.rotors, vehicle.rotor_thrust_n
    roll, pitch, yaw = (
        torque / (len(rotors) * arm * full_n) for torque, arm in zip(torque_b, vehicle.torque_arms_m, strict=True)
    )
    # Until the last lines, each rotor's share is over its load. The collective is then the same for all.
    leans = [rotor.roll * roll + rotor.pitch * pitch for rotor in rotors]
    down, up = -reduce(minimum, leans), reduce(maximum, leans)
    wanted_swing = (down + up) / 2
    swing = minimum(wanted_swing, vehicle.level_share / 2)
    kept = swing / maximum(wanted_swing, TINY)

    # The collective stays a swing from either end, less what the frame's lopsidedness leaves over.
    lowest = swing - kept * (wanted_swing - down)
    ceilings = (rotor.per_load + kept * (wanted_swing - lean) for rotor, lean in zip(rotors, leans, strict=True))
    collective = clip(thrust_m_s2 / vehicle.max_thrust_m_s2, lowest, reduce(minimum, ceilings) - swing)
    shares = [(rotor, (collective + kept * lean) * rotor.load) for rotor, lean in zip(rotors, leans, strict=True)]

    room = reduce(minimum, (where(rotor.yaw * yaw > 0, 1 - share, share) * rotor.per_yaw for rotor, share in shares))
    yaw = clip(yaw, -room, room)
    return [clip(share + rotor.yaw * yaw, 0.0, 1.0) for rotor, share in shares]
