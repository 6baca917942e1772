"""PX4."""

from math import nan

from flightrt.firmware_interface.mavlink import messages
from flightrt.firmware_interface.mavlink.messages import mavlink
from flightrt.firmware_interface.mavlink.profile import AutopilotProfile, MotorMap, Requirement
from flightrt.firmware_interface.mavlink.session import Order


def mode(main: int, sub: int = 0) -> int:
    return main << 16 | sub << 24


POSITION, OFFBOARD = mode(3), mode(6)
TAKEOFF, HOLD, RETURN, LAND = mode(4, 2), mode(4, 3), mode(4, 5), mode(4, 6)

PX4 = AutopilotProfile(
    name="PX4",
    mode_names={
        mode(1): "Manual",
        mode(2): "Altitude",
        POSITION: "Position",
        mode(5): "Acro",
        OFFBOARD: "Offboard",
        mode(7): "Stabilized",
        TAKEOFF: "Takeoff",
        HOLD: "Hold",
        mode(4, 4): "Mission",
        RETURN: "Return",
        LAND: "Land",
    },
    ours=OFFBOARD,
    hold=HOLD,
    land=LAND,
    takeoff=TAKEOFF,
    after_takeoff=HOLD,
    holding=frozenset({HOLD, POSITION}),
    undisturbed=None,
    set_mode=lambda wanted: Order(mavlink.MAV_CMD_DO_SET_MODE, (1, wanted >> 16 & 0xFF, wanted >> 24)),
    before_arming=lambda height_m, ground_m: Order(
        mavlink.MAV_CMD_NAV_TAKEOFF, (0, 0, 0, nan, nan, nan, ground_m + height_m)
    ),
    after_arming=lambda _: None,
    stream_first_s=0.5,
    mode_report=messages.CURRENT_MODE,  # its heartbeat shows a change up to a second late
    min_mode_hz=0.5,  # it comes at once on a change, and otherwise at 2 Hz
    integers_as_bits=True,
    requirements=(
        Requirement(("MAV_FWDEXTSP",), lambda value: value == 1, lambda _: 1, "it ignores setpoints"),
        Requirement(
            ("COM_OF_LOSS_T",),
            lambda value: 0.2 <= value <= 0.3,
            lambda _: 0.2,
            "if flightrt dies, it flies the last body rates for that long (0.2 to 0.3 s is right)",
        ),
        Requirement(
            ("COM_OBL_RC_ACT",),
            lambda value: value in (3, 4, 5),
            lambda _: 5,
            "if flightrt dies, it does not hold, return or land by itself",
        ),
    ),
    facts=(("THR_MDL_FAC",), ("MPC_THR_HOVER",)),
    motor_map=lambda values: MotorMap(values["THR_MDL_FAC"]),
    hover_parameter="MPC_THR_HOVER",
    timeout_parameter="COM_OF_LOSS_T",
    station_parameter=None,
)
