"""A stream of set-points, fenced in and lined up with an autopilot's own frame."""

from collections.abc import Callable
from typing import cast

from flightrt.errors import Refused
from flightrt.firmware_interface.mavlink.sticks import Sticks
from flightrt.flight.autopilot import ConnectedAutopilot
from flightrt.flight.setpoints.config import StreamConfig
from flightrt.flight.setpoints.steering import Steering
from flightrt.vehicle.geometry import Vec3

_UNDER_FLOOR_M = 0.5  # a take-off may end a little short, and so much is simply climbed


def fence_in(
    steering: Steering, config: StreamConfig, autopilot: ConnectedAutopilot, height_m: float, least_m: float
) -> tuple[float, Callable[[int], None]]:
    """For a vehicle that is `height_m` above the ground. Gives its floor's height, and a call for the first tick."""
    space, vehicle = autopilot.space, autopilot.session.vehicle
    floor_m = max(least_m, config.floor_m or 0.0)
    if floor_m > height_m + _UNDER_FLOOR_M:
        raise Refused(f"cannot engage: the vehicle is {height_m:.1f} m up, under its floor of {floor_m:g} m")
    steering.place(config.radius_m or space.radius_m, floor_m - height_m)
    if config.reads_sticks:
        speed_m_s = min(space.stick_speed_m_s, cast(float, steering.limits.speed_m_s))
        turn_rad_s = cast(float, steering.limits.heading_rad_s)
        steering.take = Sticks(vehicle, autopilot.sticks, speed_m_s, turn_rad_s).take

    def start(now_ns: int) -> None:
        steering.mailbox.take(now_ns)  # what was sent before we had the vehicle may be hours old
        if config.has_port:  # MAVLink's local frame is the autopilot's
            steering.move_origin(Vec3.of(vehicle.receiver.alignment.shift_w))

    return min(floor_m, height_m), start
