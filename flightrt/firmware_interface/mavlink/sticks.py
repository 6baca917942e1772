"""The pilot's sticks as a velocity to steer by, read with the autopilot's own calibration of the radio."""

import math
from dataclasses import dataclass

from flightrt.control.stream_request import StreamFault, pack_request
from flightrt.firmware_interface.mavlink.parameters import Parameters
from flightrt.firmware_interface.mavlink.preflight import Check
from flightrt.firmware_interface.mavlink.profile import AutopilotProfile
from flightrt.firmware_interface.mavlink.releases import Autopilot
from flightrt.firmware_interface.mavlink.session import Session
from flightrt.firmware_interface.mavlink.telemetry import NEVER, Telemetry

DEAD_BAND = 0.1
"""Of a stick's travel to either side."""
MAX_CLIMB_M_S, MAX_TURN_RAD_S = 1.0, 1.0
_NAMES = ("PITCH", "ROLL", "THROTTLE", "YAW")
_LEAST_TRAVEL_US, _SLACK_US, _CHANNELS = 200, 20, range(1, 19)
_OVERRIDES_OFFBOARD = 1 << 1  # in PX4's COM_RC_OVERRIDE
_NO_RADIO, _OFF_CENTRE = (pack_request(fault=fault) for fault in (StreamFault.NO_RADIO, StreamFault.OFF_CENTRE))


@dataclass(frozen=True)
class Stick:
    channel: int
    low_us: float
    centre_us: float
    high_us: float
    sign: float
    """Of a long pulse: 1 where it means forward, left, up or anticlockwise."""

    def deflection(self, width_us: int | None) -> float | None:
        """From -1 to 1. A receiver marks a failsafe by a pulse outside the calibrated range, which gives None."""
        if width_us is None or not self.low_us - _SLACK_US <= width_us <= self.high_us + _SLACK_US:
            return None
        offset_us = width_us - self.centre_us
        share = min(offset_us / ((self.high_us if offset_us > 0 else self.low_us) - self.centre_us), 1.0)
        return self.sign * math.copysign(max(share - DEAD_BAND, 0.0) / (1 - DEAD_BAND), offset_us)


def calibrate(session: Session, profile: AutopilotProfile) -> tuple[list[Stick], Check]:
    """The sticks for forward, left, up and heading, if the check passes."""
    store, is_px4 = Parameters(session, profile.integers_as_bits), profile.release.autopilot is Autopilot.PX4

    def read(names: list[str]) -> list[float]:
        found = store.read(names)
        return [found[name].value if name in found else math.nan for name in names]

    def failed(found: str, remedy: str = "Calibrate the radio from a ground station") -> tuple[list[Stick], Check]:
        return [], Check("Sticks", False, found, remedy)

    channels = read([("RC_MAP_" if is_px4 else "RCMAP_") + name for name in _NAMES])
    if not (all(channel in _CHANNELS for channel in channels) and len(set(channels)) == len(_NAMES)):
        return failed("they are not mapped to four channels")
    sticks = []
    # ArduCopter pitches forward on a short pulse, and PX4 on a long one.
    for name, channel, sign in zip(_NAMES, map(int, channels), (1 if is_px4 else -1, -1, 1, -1), strict=True):
        keys = "MIN", "TRIM", "MAX", "REV" if is_px4 else "REVERSED"
        low_us, trim_us, high_us, reverse = read([f"RC{channel}_{key}" for key in keys])
        centre_us = (low_us + high_us) / 2 if name == "THROTTLE" else trim_us
        if not (low_us + _LEAST_TRAVEL_US <= centre_us <= high_us - _LEAST_TRAVEL_US and math.isfinite(reverse)):
            return failed(f"{name.lower()}, on channel {channel}, is not calibrated")
        is_reversed = reverse < 0 if is_px4 else reverse > 0
        sticks.append(Stick(channel, low_us, centre_us, high_us, -sign if is_reversed else sign))
    if is_px4:
        bits, least_speed = read(["COM_RC_OVERRIDE", "MAN_OVERRIDE_SPD"])  # the second replaces the first in 1.18
        if least_speed >= 0 or (math.isfinite(bits) and int(bits) & _OVERRIDES_OFFBOARD):
            remedy = "Set MAN_OVERRIDE_SPD to -1" if least_speed >= 0 else "Clear bit 1 of COM_RC_OVERRIDE"
            return failed("moving one would take PX4 out of Offboard", remedy)
    if any(session.vehicle.pulse_us(stick.channel, session.clock.now()) is None for stick in sticks):
        return failed("no radio is heard", "Switch the transmitter on")
    return sticks, Check("Sticks", True, f"calibrated, on channels {', '.join(str(s.channel) for s in sticks)}")


class Sticks:
    """They steer nothing until all have been seen centred, at the start and after each loss of the radio."""

    def __init__(self, vehicle: Telemetry, sticks: list[Stick], speed_m_s: float, turn_rad_s: float) -> None:
        self._vehicle, self._sticks = vehicle, sticks
        self._speed_m_s, self._turn_rad_s = speed_m_s, min(turn_rad_s, MAX_TURN_RAD_S)
        self._read_ns, self._is_lost, self._was_centred = NEVER, False, False

    def take(self, now_ns: int) -> bytes | None:
        """A request for each new report of the radio, and one when it is lost."""
        vehicle, sticks = self._vehicle, self._sticks
        if vehicle.radio_ns == self._read_ns and (self._is_lost or vehicle.pulse_us(sticks[0].channel, now_ns)):
            return None
        self._read_ns = vehicle.radio_ns
        found = [stick.deflection(vehicle.pulse_us(stick.channel, now_ns)) for stick in sticks]
        shares = [share for share in found if share is not None]
        self._is_lost = len(shares) < len(found)
        self._was_centred = not self._is_lost and (self._was_centred or not any(shares))
        if not self._was_centred:
            return _NO_RADIO if self._is_lost else _OFF_CENTRE
        forward, left, up, turn = shares
        level_m_s, climb_m_s = (
            self._speed_m_s / max(math.hypot(forward, left), 1.0),
            min(MAX_CLIMB_M_S, self._speed_m_s / 2),
        )
        velocity = forward * level_m_s, left * level_m_s, up * climb_m_s, turn * self._turn_rad_s
        return pack_request(velocity=velocity, is_turned=True)
