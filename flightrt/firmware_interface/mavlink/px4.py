"""PX4."""

from math import nan

from flightrt.firmware_interface.mavlink import messages
from flightrt.firmware_interface.mavlink.messages import mavlink
from flightrt.firmware_interface.mavlink.motor_layouts import allocated_rotors
from flightrt.firmware_interface.mavlink.profile import (
    KEEPS_LAST_RATES,
    AutopilotProfile,
    MotorMap,
    Requirement,
    exactly,
    shortest,
)
from flightrt.firmware_interface.mavlink.releases import Release
from flightrt.firmware_interface.mavlink.session import Order


def mode(main: int, sub: int = 0) -> int:
    return main << 16 | sub << 24


POSITION, OFFBOARD = mode(3), mode(6)
TAKEOFF, HOLD, RETURN, LAND = mode(4, 2), mode(4, 3), mode(4, 5), mode(4, 6)

MODE_NAMES = {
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
}
_THEN_POSITION, _THEN_RETURN, _THEN_LAND, _THEN_HOLD = 0, 3, 4, 5  # COM_OBL_RC_ACT


def _frame_parameters(rotors: int) -> tuple[str, ...]:
    places = (f"CA_ROTOR{index}_{key}" for index in range(rotors) for key in ("PX", "PY", "KM"))
    outputs = (f"PWM_MAIN_FUNC{channel}" for channel in range(1, 9))
    return "CA_ROTOR_COUNT", *places, *outputs, "PWM_MAIN_MIN1", "PWM_MAIN_MAX1"


def profile(release: Release, is_local: bool = False) -> AutopilotProfile:
    actions: tuple[int, ...]
    if is_local:
        actions, what = (_THEN_LAND, _THEN_POSITION), "land or go to Position, as it must with no global position"
    else:
        actions, what = (_THEN_HOLD, _THEN_RETURN, _THEN_LAND), "hold, return or land by itself"
    return AutopilotProfile(
        name="PX4",
        release=release,
        mode_names=MODE_NAMES,
        ours=OFFBOARD,
        hold=POSITION if is_local else HOLD,
        land=LAND,
        takeoff=TAKEOFF,
        after_takeoff=HOLD,
        holding=frozenset({POSITION} if is_local else {HOLD, POSITION}),
        undisturbed=frozenset(MODE_NAMES),
        set_mode=lambda wanted: Order(mavlink.MAV_CMD_DO_SET_MODE, (1, wanted >> 16 & 0xFF, wanted >> 24)),
        before_arming=lambda height_m, ground_m: Order(
            mavlink.MAV_CMD_NAV_TAKEOFF, (0, 0, 0, nan, nan, nan, ground_m + height_m)
        ),
        after_arming=lambda _: None,
        stream_first_s=0.5,
        # CURRENT_MODE comes at once on a change, and otherwise at 2 Hz. The heartbeat's own rate is fixed at 1 Hz.
        mode_report=messages.CURRENT_MODE if release.sends_current_mode else messages.HEARTBEAT,
        min_mode_hz=0.5 if release.sends_current_mode else 10,
        asks_for_mode=not release.sends_current_mode,
        integers_as_bits=True,
        requirements=(
            exactly("MAV_FWDEXTSP", 1, "it ignores setpoints"),
            # It looks only every 0.1 s, so less would gain little, and a brief drop would end the flight.
            shortest("COM_OF_LOSS_T", 0.1, 0.3, KEEPS_LAST_RATES),
            Requirement(
                "COM_OBL_RC_ACT",
                lambda value: value in actions,
                lambda value: value if value in actions else actions[0],
                f"if this computer loses power, it does not {what}",
            ),
        ),
        facts=("THR_MDL_FAC", "MPC_THR_HOVER"),
        motor_map=lambda values: MotorMap(values["THR_MDL_FAC"]),
        frame_parameters=_frame_parameters,
        motor_rotors=allocated_rotors,
        hover_parameter="MPC_THR_HOVER",
        timeout_parameter="COM_OF_LOSS_T",
        slow_position_remedy="its estimator sets that rate, so lower EKF2_PREDICT_US to 10000 or less",
        heading_gain=0.35,
        smoothing_s=0.006,
        # The velocity reaches the law 9 ms behind the attitude, so the observer takes a part of each swing for wind.
        # Leaning against that takes damping away, and a wider gap between these two gains gives it back.
        pid_gains=(("velocity_per_s", 5.2), ("attitude_per_s", 8.2)),
        is_local=is_local,
    )
