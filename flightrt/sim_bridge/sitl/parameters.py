"""How each autopilot is started against this plant, and the parameters with which it flies an airframe there."""

from flightrt.control.timing import MILLISECOND
from flightrt.firmware_interface.mavlink.connection import frame_type
from flightrt.firmware_interface.mavlink.releases import Autopilot, Release
from flightrt.sim_bridge.sitl import ardupilot, earth
from flightrt.sim_bridge.sitl.motors import Motors, motors_of
from flightrt.sim_bridge.sitl.sensors import IDEAL, SensorErrors
from flightrt.vehicle.airframe import Airframe

Parameters = dict[str, float]

# The derivative term acts as this much more inertia, as both autopilots' stock gains do on a 2 kg vehicle.
_ADDED_INERTIA = 0.5
_PX4_FIRST_MOTOR = 101  # among its output functions


def parameters_for(
    release: Release,
    airframe: Airframe,
    errors: SensorErrors = IDEAL,
    *,
    board: bool = False,
    tuned: bool = False,
    indoors: bool = False,
) -> Parameters:
    """Gains and filters are left stock, unless they are to be `tuned` to the airframe file's rate loop."""
    motors = motors_of(release.autopilot, airframe)
    gps_delay_ms = max(errors.gps_delay_ns // MILLISECOND, 1)  # to ArduCopter, 0 means the driver's default
    if release.autopilot is Autopilot.ARDUPILOT:
        # The strongest gust takes 31 degrees of lean, and the stock limit is 30.
        values: Parameters = {"ANGLE_MAX": 45 if release.always_limits_turning else 4500, "GPS1_DELAY_MS": gps_delay_ms}
        parameters = _ardupilot(airframe, motors) | values | _ARDUPILOT_SITL
        tuning = _rate_gains(airframe, motors, ("ATC_RAT_RLL", "ATC_RAT_PIT", "ATC_RAT_YAW")) | _ARDUPILOT_FILTERS
    else:
        parameters = _px4(airframe, motors, "HIL_ACT" if board else "PWM_MAIN") | ({} if board else _PX4_SITL)
        parameters.update(_PX4_MOCAP if indoors else {"SENS_GPS0_DELAY": gps_delay_ms})
        tuning = _rate_gains(airframe, motors, ("MC_ROLLRATE", "MC_PITCHRATE", "MC_YAWRATE"))
    return {release.parameter(name): value for name, value in (parameters | tuning if tuned else parameters).items()}


def parameter_file(release: Release, parameters: Parameters, board: bool = False) -> str:
    """For ArduPilot's --defaults; for the shell that starts PX4's SITL; or for PX4's own shell."""
    px4_line = "export PX4_PARAM_{}={}" if release.reads_environment and not board else "param set {} {}"
    line = "{} {}" if release.autopilot is Autopilot.ARDUPILOT else px4_line
    return "".join(
        line.format(name, f"{value:.6f}".rstrip("0").rstrip(".")) + "\n" for name, value in parameters.items()
    )


def _rate_gains(airframe: Airframe, motors: Motors, prefixes: tuple[str, str, str]) -> Parameters:
    """Gains that give the airframe file's rate loop."""
    torques = (airframe.allocation.matrix[1:, motors.rotors] @ motors.mix).diagonal() * airframe.rotors.max_thrust_n
    (tilt_gain, yaw_gain), gains = airframe.rate_gains_per_s, Parameters()
    loops = (tilt_gain, _ADDED_INERTIA), (tilt_gain, _ADDED_INERTIA), (yaw_gain, 0.0)
    for prefix, torque, inertia, (gain, extra) in zip(prefixes, torques.tolist(), airframe.inertia, loops, strict=True):
        output_per_acceleration = inertia / torque
        proportional = gain * (1 + extra) * output_per_acceleration
        gains |= {
            f"{prefix}_P": proportional,
            f"{prefix}_I": proportional,
            f"{prefix}_D": extra * output_per_acceleration,
        }
    return gains


def _px4(airframe: Airframe, motors: Motors, outputs: str) -> Parameters:
    count = airframe.rotor_count
    geometry: Parameters = {"MAV_TYPE": frame_type(count), "CA_ROTOR_COUNT": count}
    for index, (_, roll_m, pitch_m, yaw_m) in enumerate(airframe.allocation.matrix.T[motors.rotors].tolist()):
        # Its y is to the right, and its moment ratio is positive for a rotor that turns anticlockwise.
        geometry |= {
            f"CA_ROTOR{index}_{key}": 0.0 - arm_m for key, arm_m in (("PX", pitch_m), ("PY", roll_m), ("KM", yaw_m))
        }
        geometry[f"{outputs}_FUNC{index + 1}"] = _PX4_FIRST_MOTOR + index
    return {
        **geometry,
        "THR_MDL_FAC": airframe.rotors.curve,
        "MPC_THR_HOVER": 1 / airframe.thrust_to_weight,
    }


_PX4_SITL: Parameters = {
    # The plant has one IMU, so one estimator does.
    "EKF2_MULTI_IMU": 1,
    # The simulated battery would otherwise be half empty after a minute.
    "SIM_BAT_MIN_PCT": 100,
    # There is neither a radio nor a ground station to lose.
    "COM_RC_IN_MODE": 4,
    "NAV_DLL_ACT": 0,
}
# Position, height and heading all come from motion capture.
_PX4_MOCAP: Parameters = {"EKF2_EV_CTRL": 11, "EKF2_HGT_REF": 3, "EKF2_GPS_CTRL": 0, "SYS_HAS_GPS": 0}


def _ardupilot(airframe: Airframe, motors: Motors) -> Parameters:
    return {
        **dict(zip(("FRAME_CLASS", "FRAME_TYPE"), motors.frame or (), strict=True)),
        # The plant's thrust curve spans the whole pulse range, and its motors have no dead band.
        "MOT_PWM_MIN": ardupilot.PWM_MIN_US,
        "MOT_PWM_MAX": ardupilot.PWM_MAX_US,
        "MOT_SPIN_ARM": 0,
        "MOT_SPIN_MIN": 0,
        "MOT_SPIN_MAX": 1,
        "MOT_THST_EXPO": airframe.rotors.curve,
        "MOT_THST_HOVER": 1 / airframe.thrust_to_weight,
    }


_ARDUPILOT_FILTERS: Parameters = {
    # The stock filters are for a frame that vibrates, and would slow a tuned rate loop.
    "INS_GYRO_FILTER": 40,
    "ATC_RAT_YAW_FLTE": 20,
    # The estimator takes no GPS until the compass has taught it the gyro's bias, so this shortens the wait to arm.
    "EK3_YAW_M_NSE": 0.05,
}
_ARDUPILOT_SITL: Parameters = {
    # There is no radio to lose.
    "FS_THR_ENABLE": 0,
    # The plant has one IMU.
    "EK3_IMU_MASK": 1,
    "SIM_IMU_COUNT": 1,
    # The JSON backend presets a calibration for the second IMU, and one that is absent must have none.
    **{f"INS_ACC2{part}_{axis}": 0 for part in ("OFFS", "SCAL") for axis in "XYZ"},
    # This GPS needs no detecting or configuring. It and the barometer add no error to that of our own sensors.
    "GPS1_TYPE": 100,
    "SIM_BARO_RND": 0,
    "SIM_DRIFT_SPEED": 0,
    "SIM_RATE_HZ": 1e9 / ardupilot.STEP_NS,
}


LINKS = {Autopilot.PX4: "udpin:127.0.0.1:14540", Autopilot.ARDUPILOT: "tcp:127.0.0.1:5760"}


def shell_line(release: Release, parameters: str, program: str | None = None) -> str:
    """`parameters` and `program` are paths, already quoted for the shell."""
    if release.autopilot is Autopilot.PX4:
        program = program or "$PX4_BUILD/bin/px4"
        # Airframe 10016 is a quadcopter whose simulator speaks MAVLink. The start-up scripts lie beside bin/.
        given = (
            f". {parameters} &&" if release.reads_environment else f'cp {parameters} px4-rc.params && PATH="$PWD:$PATH"'
        )
        return f'{given} PX4_SYS_AUTOSTART=10016 {program} -d "$(dirname {program})/../etc"'
    home = f"{earth.LATITUDE_DEG:g},{earth.LONGITUDE_DEG:g},0,0"
    # Without --serial0, ArduPilot would not boot until something connected to that port.
    return f"{program or 'arducopter'} --model JSON --home {home} --serial0 tcp:0 --defaults {parameters}"
