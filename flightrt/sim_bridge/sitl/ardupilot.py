"""ArduPilot's SITL program as the peer, through its JSON backend.

It makes its own GPS, compass and barometer from the state that it is sent, so that state is our sensors' readings.
"""

import socket
import struct
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from flightrt.control.timing import MICROSECOND, SECOND
from flightrt.sim_bridge.sitl.peer import LOOPBACK, listen
from flightrt.sim_bridge.sitl.sensors import Sensors
from flightrt.vehicle.allocation import MAX_ROTORS
from flightrt.vehicle.frames import swap_attitude, swap_body, swap_world

PORT = 9002
PWM_MIN_US, PWM_MAX_US = 1000, 2000
# ArduCopter will not arm on a gyro slower than 1.8 times its 400 Hz loop, and a whole multiple keeps that loop even.
STEP_NS = 1250 * MICROSECOND

_REQUEST = struct.Struct(f"<HHI{MAX_ROTORS}H")  # magic, frame rate, frame count, and the first outputs
_MAGIC_OF_LENGTH = {40: 18458, 72: 29569}  # 16 outputs, or 32
# ArduPilot finds each value at a fixed distance from its key, so there can be no space after a colon.
# Its own pacing is turned off: it sleeps in lumps, and would then run in bursts.
_REPLY = (
    b'\n{"timestamp":%.9f,"imu":{"gyro":[%.6f,%.6f,%.6f],"accel_body":[%.5f,%.5f,%.5f]},"position":[%.5f,%.5f,%.5f],'
    b'"velocity":[%.5f,%.5f,%.5f],"quaternion":[%.7f,%.7f,%.7f,%.7f],"no_time_sync":1}\n'
)


class ArduPilotSitl:
    """Each request carries the motors' pulse widths, and ArduPilot stands still until it has the reply."""

    step_ns = STEP_NS

    def __init__(self, port: int) -> None:
        self._socket = listen(socket.SOCK_DGRAM, port)
        self.port = self._socket.getsockname()[1]
        self.place = f"UDP {LOOPBACK}:{self.port}"
        self.boots = 0
        self._sender: tuple[str, int] | None = None
        self._frame, self._reply = 0, b""

    def motors(self) -> Sequence[float] | None:
        try:
            request, sender = self._socket.recvfrom(256)
        except OSError:
            return None
        if len(request) not in _MAGIC_OF_LENGTH:
            return None
        magic, _, frame, *widths_us = _REQUEST.unpack_from(request)
        if magic != _MAGIC_OF_LENGTH[len(request)]:
            return None
        if sender != self._sender or frame < self._frame:
            self.boots += 1
        elif frame == self._frame:  # it has not seen the reply
            self._send()
            return None
        self._sender, self._frame = sender, frame
        return [(width_us - PWM_MIN_US) / (PWM_MAX_US - PWM_MIN_US) for width_us in widths_us]

    def report(self, sensors: Sensors, time_ns: int) -> None:
        # ArduPilot cuts each interval down to whole microseconds. A nanosecond more a step keeps it from losing one.
        stamp_s = (time_ns + time_ns // STEP_NS) / SECOND
        self._reply = _REPLY % (
            stamp_s,
            *swap_body(sensors.rates_b),
            *swap_body(sensors.specific_force_b),
            *swap_world(replace(sensors.gps_position_w, z=sensors.barometer_m)),
            *swap_world(sensors.gps_velocity_w),
            *swap_attitude(sensors.attitude),
        )
        self._send()

    def close(self) -> None:
        self._socket.close()

    def _send(self) -> None:
        if self._sender:
            with suppress(OSError):
                self._socket.sendto(self._reply, self._sender)
