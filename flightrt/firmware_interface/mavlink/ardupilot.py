"""ArduCopter."""

from flightrt.firmware_interface.mavlink import messages
from flightrt.firmware_interface.mavlink.messages import mavlink
from flightrt.firmware_interface.mavlink.profile import AutopilotProfile, MotorMap, Requirement
from flightrt.firmware_interface.mavlink.session import Order

STABILIZE, ACRO, ALTHOLD, AUTO, GUIDED, LOITER, RTL, LAND, POSHOLD, BRAKE = 0, 1, 2, 3, 4, 5, 6, 9, 16, 17
THRUST_IS_THRUST = 1 << 3  # in GUID_OPTIONS
_KEEP_LANDING_AND_PILOT = 1 << 3 | 1 << 4  # in FS_OPTIONS


def _set_mode(mode: int) -> Order:
    return Order(mavlink.MAV_CMD_DO_SET_MODE, (1, mode))


def _bits(names: tuple[str, ...], bits: int, risk: str) -> Requirement:
    return Requirement(names, lambda value: int(value) & bits == bits, lambda value: int(value) | bits, risk)


def _exactly(names: tuple[str, ...], wanted: int, risk: str) -> Requirement:
    return Requirement(names, lambda value: value == wanted, lambda _: wanted, risk)


_SLOW_TURNS = "it turns more slowly than the actor expects, which loses the vehicle in wind"

ARDUPILOT = AutopilotProfile(
    name="ArduCopter",
    mode_names={STABILIZE: "Stabilize", ACRO: "Acro", ALTHOLD: "AltHold", AUTO: "Auto"}
    | {
        GUIDED: "Guided",
        LOITER: "Loiter",
        RTL: "RTL",
        LAND: "Land",
        POSHOLD: "PosHold",
        BRAKE: "Brake",
        21: "SmartRTL",
    },
    ours=GUIDED,
    hold=BRAKE,  # Loiter would descend, with the throttle stick low
    land=LAND,
    takeoff=GUIDED,
    after_takeoff=GUIDED,
    holding=frozenset({LOITER, POSHOLD, BRAKE}),
    undisturbed=frozenset({STABILIZE, ACRO, ALTHOLD, LOITER, POSHOLD, LAND, BRAKE}),
    set_mode=_set_mode,
    before_arming=lambda *_: _set_mode(GUIDED),
    after_arming=lambda height_m: Order(mavlink.MAV_CMD_NAV_TAKEOFF, (0, 0, 0, 0, 0, 0, height_m)),
    stream_first_s=0.0,
    mode_report=messages.HEARTBEAT,
    min_mode_hz=10,
    integers_as_bits=False,
    requirements=(
        _bits(("GUID_OPTIONS",), THRUST_IS_THRUST, "it reads thrust as a climb rate"),
        _exactly(("ATC_ANGLE_BOOST",), 0, "it rescales thrust with tilt, and cuts it near 90 degrees"),
        _exactly(("ATC_ACCEL_R_MAX", "ATC_ACC_R_MAX"), 0, _SLOW_TURNS),
        _exactly(("ATC_ACCEL_P_MAX", "ATC_ACC_P_MAX"), 0, _SLOW_TURNS),
        _exactly(("ATC_ACCEL_Y_MAX", "ATC_ACC_Y_MAX"), 0, _SLOW_TURNS),
        _exactly(("ATC_RATE_FF_ENAB",), 1, _SLOW_TURNS),
        Requirement(
            ("GUID_TIMEOUT",),
            lambda value: 0.2 <= value <= 0.3,
            lambda _: 0.2,
            "if flightrt dies, it flies the last body rates for that long (0.2 to 0.3 s is right)",
        ),
        _exactly(("FS_GCS_ENABLE",), 7, "when flightrt dies or exits, it does not brake and hold"),
        Requirement(
            ("FS_GCS_TIMEOUT",),
            lambda value: 1 <= value <= 2,
            lambda _: 2,
            "if flightrt dies, it drifts for that long",
        ),
        _bits(("FS_OPTIONS",), _KEEP_LANDING_AND_PILOT, "when flightrt exits, it interrupts the pilot or a landing"),
    ),
    facts=(
        ("MOT_THST_EXPO",),
        ("MOT_SPIN_MIN",),
        ("MOT_SPIN_MAX",),
        ("MOT_THST_HOVER",),
        ("SYSID_MYGCS", "MAV_GCS_SYSID"),
    ),
    motor_map=lambda values: MotorMap(values["MOT_THST_EXPO"], values["MOT_SPIN_MIN"], values["MOT_SPIN_MAX"]),
    hover_parameter="MOT_THST_HOVER",
    timeout_parameter="GUID_TIMEOUT",
    station_parameter="SYSID_MYGCS",
    # It integrates our yaw rate and holds that heading itself. A stiffer loop round it rings, which costs thrust.
    max_heading_per_s=1.0,
)
