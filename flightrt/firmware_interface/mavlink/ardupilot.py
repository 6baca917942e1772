"""ArduCopter."""

from flightrt.firmware_interface.mavlink import messages
from flightrt.firmware_interface.mavlink.messages import mavlink
from flightrt.firmware_interface.mavlink.motor_layouts import MOTOR_LAYOUTS
from flightrt.firmware_interface.mavlink.profile import (
    KEEPS_LAST_RATES,
    AutopilotProfile,
    MotorMap,
    Requirement,
    Values,
    exactly,
    shortest,
)
from flightrt.firmware_interface.mavlink.releases import Release
from flightrt.firmware_interface.mavlink.session import Order
from flightrt.vehicle.allocation import Rotor

STABILIZE, ACRO, ALTHOLD, AUTO, GUIDED, LOITER, RTL, LAND, POSHOLD, BRAKE = 0, 1, 2, 3, 4, 5, 6, 9, 16, 17
THRUST_IS_THRUST = 1 << 3  # in GUID_OPTIONS
_KEEP_LANDING_AND_PILOT = 1 << 3 | 1 << 4  # in FS_OPTIONS
_RELEASE_GRIPPER = 1 << 5  # the same
_FREE_DEG_S2 = 8000  # past the documented range; the limit on jerk grows with it, and 0 would mean 1800
_SLOW_TURNS = "it turns more slowly than the actor expects, which loses the vehicle in wind"
_SMOOTHED = "it smooths flightrt's commands as it does a pilot's, and so obeys them late"
_FRAME_PARAMETERS = (
    *("FRAME_CLASS", "FRAME_TYPE", "MOT_PWM_TYPE", "MOT_PWM_MIN", "MOT_PWM_MAX", "MOT_BAT_VOLT_MAX"),
    *(f"SERVO{channel}_FUNCTION" for channel in range(1, 17)),
)
MODE_NAMES = {
    STABILIZE: "Stabilize",
    ACRO: "Acro",
    ALTHOLD: "AltHold",
    AUTO: "Auto",
    GUIDED: "Guided",
    LOITER: "Loiter",
    RTL: "RTL",
    LAND: "Land",
    POSHOLD: "PosHold",
    BRAKE: "Brake",
    21: "SmartRTL",
}


def _set_mode(mode: int) -> Order:
    return Order(mavlink.MAV_CMD_DO_SET_MODE, (1, mode))


def _bits(name: str, bits: int, risk: str) -> Requirement:
    return Requirement(name, lambda value: int(value) & bits == bits, lambda value: int(value) | bits, risk)


def _turning(release: Release, axis: str) -> Requirement:
    name = release.parameter(f"ATC_ACCEL_{axis}_MAX")
    if not release.always_limits_turning:
        return exactly(name, 0, _SLOW_TURNS)
    return Requirement(name, lambda value: value >= _FREE_DEG_S2, lambda value: max(value, _FREE_DEG_S2), _SLOW_TURNS)


def _motor_rotors(values: Values) -> tuple[Rotor, ...]:
    return MOTOR_LAYOUTS.get((int(values.get("FRAME_CLASS", 0)), int(values.get("FRAME_TYPE", 0))), ())


def _object_to_gripper(values: Values) -> tuple[str, str] | None:
    if not int(values.get("FS_OPTIONS", 0)) & _RELEASE_GRIPPER:
        return None
    return "a failsafe opens the gripper, and flightrt's exit sets one off", "Clear bit 5 of FS_OPTIONS"


def profile(release: Release, is_local: bool = False) -> AutopilotProfile:
    """It makes a global position from any source, so `is_local` changes nothing."""
    stations = (release.parameter("SYSID_MYGCS"), *["MAV_GCS_SYSID_HI"] * release.has_station_range)
    return AutopilotProfile(
        name="ArduCopter",
        release=release,
        mode_names=MODE_NAMES,
        ours=GUIDED,
        hold=BRAKE,  # Loiter would descend, with the throttle stick low
        land=LAND,
        takeoff=GUIDED,
        after_takeoff=GUIDED,
        holding=frozenset({LOITER, POSHOLD, BRAKE}),
        # In Stabilize and Acro it disarms if the throttle is at zero, airborne or not, whatever FS_OPTIONS says.
        undisturbed=frozenset({ALTHOLD, LOITER, POSHOLD, LAND, BRAKE}),
        set_mode=_set_mode,
        before_arming=lambda *_: _set_mode(GUIDED),
        after_arming=lambda height_m: Order(mavlink.MAV_CMD_NAV_TAKEOFF, (0, 0, 0, 0, 0, 0, height_m)),
        stream_first_s=0.0,
        mode_report=messages.HEARTBEAT,
        min_mode_hz=10,
        asks_for_mode=False,
        integers_as_bits=False,
        requirements=(
            _bits("GUID_OPTIONS", THRUST_IS_THRUST, "it reads thrust as a climb rate"),
            exactly("ATC_ANGLE_BOOST", 0, "it rescales thrust with tilt, and cuts it near 90 degrees"),
            *(_turning(release, axis) for axis in "RPY"),
            exactly("ATC_RATE_FF_ENAB", 1, _SLOW_TURNS),
            exactly("ACRO_RP_RATE_TC", 0, _SMOOTHED, is_optional=True),
            exactly("PILOT_Y_RATE_TC", 0, _SMOOTHED),
            exactly("PILOT_THR_FILT", 0, _SMOOTHED),
            shortest("GUID_TIMEOUT", 0.1, 0.3, KEEPS_LAST_RATES),
            exactly("FS_GCS_ENABLE", 7, "if this computer loses power, it does not brake and hold"),
            shortest("FS_GCS_TIMEOUT", 1, 2, "if this computer loses power, it drifts for that long"),
            _bits("FS_OPTIONS", _KEEP_LANDING_AND_PILOT, "when flightrt exits, it interrupts the pilot or a landing"),
        ),
        facts=("MOT_THST_EXPO", "MOT_SPIN_MIN", "MOT_SPIN_MAX", "MOT_THST_HOVER", *stations),
        motor_map=lambda values: MotorMap(values["MOT_THST_EXPO"], values["MOT_SPIN_MIN"], values["MOT_SPIN_MAX"]),
        frame_parameters=lambda _: _FRAME_PARAMETERS,
        motor_rotors=_motor_rotors,
        hover_parameter="MOT_THST_HOVER",
        timeout_parameter="GUID_TIMEOUT",
        slow_position_remedy="check that no ground station asks for it more slowly on this link",
        smoothing_s=0.007,
        station_parameters=stations,
        station_timeout_parameter="FS_GCS_TIMEOUT",
        objection=_object_to_gripper,
        # It integrates our yaw rate and holds that heading itself. A stiffer loop round it rings, which costs thrust.
        # On stock gains, 0.7 a second is already unstable.
        heading_gain=0.15,
        max_heading_per_s=1.0,
        give=0.55,
        holds_from_lean=True,
    )
