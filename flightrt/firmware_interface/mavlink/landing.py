"""Staying with a landing that we began, to see how it ends."""

import math
from collections.abc import Callable
from contextlib import suppress

from flightrt.firmware_interface.mavlink.hand_over import uprightness
from flightrt.firmware_interface.mavlink.profile import AutopilotProfile
from flightrt.firmware_interface.mavlink.session import Session, Stopped

_LONG_S = 60.0
_OVERTURNED = math.cos(math.radians(75))
_FALLING_M_S, _LOW_M = 2.5, 1.5  # both autopilots have slowed to under 1 m/s long before that height
_FALL_S = 0.5


def watch_landing(session: Session, profile: AutopilotProfile, say: Callable[[str], None]) -> tuple[bool, str | None]:
    """Whether it was seen to disarm, and what went wrong. A stop, or a pilot who takes over, is nothing wrong."""
    vehicle, has_crashed = session.vehicle, False

    def look() -> None:
        nonlocal has_crashed
        is_falling = -vehicle.receiver.state.translation.velocity_w.z > _FALLING_M_S
        is_low = vehicle.height_m is not None and vehicle.height_m < _LOW_M
        has_crashed |= uprightness(session) < _OVERTURNED or (is_falling and (is_low or not vehicle.armed))

    def is_over() -> bool:
        look()
        return not vehicle.armed or vehicle.mode != profile.land or vehicle.is_gone(session.clock.now())

    with suppress(Stopped):
        session.wait(lambda: vehicle.armed, 1.1)  # it may have armed since its last heartbeat
        if not is_over():
            say("Landing")
            if not session.wait(is_over, _LONG_S):
                say("It is still armed. If it is on the ground, disarm it: flightrt never does")
                session.wait(is_over, math.inf)
        if session.wait(lambda: not vehicle.armed, 3.1):  # only the heartbeat tells, and one may be lost
            session.pause(_FALL_S, look)  # it may have disarmed in the air
    if has_crashed:
        return not vehicle.armed, "the vehicle crashed"
    is_lost = vehicle.armed and vehicle.is_gone(session.clock.now())
    return not vehicle.armed, "the link was lost before the vehicle had landed" if is_lost else None
