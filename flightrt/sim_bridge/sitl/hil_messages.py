"""PX4's HIL messages, which are the same for its SITL program and for a board: sensors out, motors in."""

import math
from typing import Any, cast

import numpy as np
from pymavlink.dialects.v20 import common

from flightrt.control.timing import MICROSECOND, MILLISECOND, SECOND
from flightrt.sim_bridge.sitl import earth
from flightrt.sim_bridge.sitl.sensors import BAROMETER_PERIOD_NS, Sensors
from flightrt.vehicle.allocation import MAX_ROTORS
from flightrt.vehicle.frames import swap_attitude, swap_body, swap_world
from flightrt.vehicle.geometry import Vec3

STEP_NS = 4 * MILLISECOND
_MOCAP_PERIOD_NS = 20 * MILLISECOND

_COMPASS_GAUSS, _GPS_M = 0.001, 0.005  # standard deviations
_GPS_CLAIMED_CM, _SATELLITES = 30, 16

_IMU_FIELDS, _COMPASS_AND_BAROMETER_FIELDS = 0x3F, 0x1BC0
_UNKNOWN = 65_535
_SYSTEM, _COMPONENT = 1, 51


class HilMessages:
    def __init__(self, seed: int, indoors: bool) -> None:
        """`indoors`, there is motion capture and no GPS."""
        self._indoors = indoors
        self._mavlink = common.MAVLink(None, _SYSTEM, _COMPONENT)
        self._mavlink.robust_parsing = True
        self._random = np.random.default_rng(seed)
        self.signals = [0.0] * MAX_ROTORS
        self.stamp_us: int | None = None
        """The autopilot's time in the message that gave `signals`."""

    def read(self, data: bytes) -> bool:
        """Whether `data` brought new motor signals."""
        fresh = False
        for message in self._mavlink.parse_buffer(data) or ():
            if message.get_type() == "HIL_ACTUATOR_CONTROLS":
                armed = message.mode & common.MAV_MODE_FLAG_SAFETY_ARMED
                self.signals = message.controls[:MAX_ROTORS] if armed else [0.0] * MAX_ROTORS
                self.stamp_us, fresh = message.time_usec, True
        return fresh

    def write(self, sensors: Sensors, time_ns: int) -> bytes:
        """What is due at `time_ns`. HIL_SENSOR is last, since it is what moves a SITL's clock on."""
        messages = []
        if time_ns % SECOND == STEP_NS:  # a board starts MAVLink on its USB port when it hears one
            messages.append(
                self._mavlink.heartbeat_encode(common.MAV_TYPE_GENERIC, common.MAV_AUTOPILOT_INVALID, 0, 0, 0)
            )
        if self._indoors and time_ns % _MOCAP_PERIOD_NS == 0:
            messages.append(self._pose(sensors, time_ns))
        elif not self._indoors and time_ns % sensors.errors.gps_period_ns == 0:
            messages.append(self._gps(sensors, time_ns))
        messages.append(self._sensors(sensors, time_ns))
        return b"".join(map(self._pack, messages))

    def _pack(self, message: Any) -> bytes:
        frame = bytes(message.pack(self._mavlink))
        self._mavlink.seq = (self._mavlink.seq + 1) % 256
        return frame

    def _noisy(self, v: Vec3, deviation: float) -> list[float]:
        return list(self._random.normal(np.array(list(v)), deviation).tolist())

    def _sensors(self, sensors: Sensors, time_ns: int) -> Any:
        fields, field_b, height_m = _IMU_FIELDS, Vec3(), 0.0
        if time_ns % BAROMETER_PERIOD_NS == 0:
            fields |= _COMPASS_AND_BAROMETER_FIELDS
            field_b = Vec3(*self._noisy(sensors.attitude.unrotate(earth.FIELD_GAUSS_W), _COMPASS_GAUSS))
            height_m = sensors.barometer_m
        return self._mavlink.hil_sensor_encode(
            time_ns // MICROSECOND,
            *swap_body(sensors.specific_force_b),
            *swap_body(sensors.rates_b),
            *swap_body(field_b),
            abs_pressure=earth.pressure_hpa(height_m),
            diff_pressure=0.0,
            pressure_alt=height_m,
            temperature=earth.TEMPERATURE_C,
            fields_updated=fields,
        )

    def _pose(self, sensors: Sensors, time_ns: int) -> Any:
        position_w, attitude = sensors.captured_pose()
        w, x, y, z = cast(list[float], list(swap_attitude(attitude)))
        roll, yaw = (math.atan2(2 * (w * a + y * b), 1 - 2 * (a * a + y * y)) for a, b in ((x, z), (z, x)))
        pitch = math.asin(min(max(2 * (w * y - z * x), -1.0), 1.0))
        return self._mavlink.vision_position_estimate_encode(
            time_ns // MICROSECOND, *swap_world(position_w), roll, pitch, yaw, [math.nan] * 21
        )

    def _gps(self, sensors: Sensors, time_ns: int) -> Any:
        north_m, east_m, down_m = self._noisy(swap_world(sensors.gps_position_w), _GPS_M)
        velocity = cast(list[float], list(swap_world(sensors.gps_velocity_w)))
        north_cm_s, east_cm_s, down_cm_s = (_fitted(speed * 100, 16) for speed in velocity)
        latitude_deg, longitude_deg = earth.coordinates_deg(east_m, north_m)
        return self._mavlink.hil_gps_encode(
            time_usec=time_ns // MICROSECOND,
            fix_type=common.GPS_FIX_TYPE_3D_FIX,
            lat=_fitted(latitude_deg * 1e7, 32),
            lon=_fitted(longitude_deg * 1e7, 32),
            alt=_fitted(-down_m * 1000, 32),
            eph=_GPS_CLAIMED_CM,
            epv=_GPS_CLAIMED_CM,
            vel=round(math.hypot(north_cm_s, east_cm_s)),
            vn=north_cm_s,
            ve=east_cm_s,
            vd=down_cm_s,
            cog=_UNKNOWN,
            satellites_visible=_SATELLITES,
        )


def _fitted(value: float, bits: int) -> int:
    """As a signed field holds it. A runaway vehicle with no drag has no top speed."""
    highest = (1 << bits - 1) - 1
    return round(min(max(value, -highest), highest))
