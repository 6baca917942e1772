"""How each autopilot is started against this plant, and the parameters with which it flies an airframe there."""

from flightrt.firmware_interface.mavlink.connection import frame_type
from flightrt.sim_bridge.sitl import ardupilot, earth
from flightrt.sim_bridge.sitl.motors import Autopilot, Motors, motors_of
from flightrt.vehicle.airframe import Airframe

Parameters = dict[str, float]

# The derivative term acts as this much more inertia, as both autopilots' stock gains do on a 2 kg vehicle.
_ADDED_INERTIA = 0.5
_PX4_FIRST_MOTOR = 101  # among its output functions


def parameters_for(autopilot: Autopilot, airframe: Airframe, board: bool = False) -> Parameters:
    motors = motors_of(autopilot, airframe)
    if autopilot is Autopilot.ARDUPILOT:
        return _ardupilot(airframe, motors) | _ARDUPILOT_SITL
    return _px4(airframe, motors, "HIL_ACT" if board else "PWM_MAIN") | ({} if board else _PX4_SITL)


def parameter_file(autopilot: Autopilot, parameters: Parameters, board: bool = False) -> str:
    """For ArduPilot's --defaults; for the shell that starts PX4's SITL; or for a PX4 board's console."""
    line = "{} {}" if autopilot is Autopilot.ARDUPILOT else "param set {} {}" if board else "export PX4_PARAM_{}={}"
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
        **_rate_gains(airframe, motors, ("MC_ROLLRATE", "MC_PITCHRATE", "MC_YAWRATE")),
        "SENS_GPS0_DELAY": 1,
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
        **_rate_gains(airframe, motors, ("ATC_RAT_RLL", "ATC_RAT_PIT", "ATC_RAT_YAW")),
        # The stock filters are for a frame that vibrates, and would slow that rate loop.
        "INS_GYRO_FILTER": 40,
        "ATC_RAT_YAW_FLTE": 20,
        # The strongest gust takes 31 degrees of lean, and the stock limit is 30.
        "ANGLE_MAX": 4500,
    }


_ARDUPILOT_SITL: Parameters = {
    # There is no radio to lose.
    "FS_THR_ENABLE": 0,
    # Each of these shortens the wait to arm. The estimator takes no GPS until the compass has taught it the gyro's
    # bias, and two IMUs must agree for ten seconds more.
    "EK3_YAW_M_NSE": 0.05,
    "EK3_IMU_MASK": 1,
    "SIM_IMU_COUNT": 1,
    # The JSON backend presets a calibration for the second IMU, and one that is absent must have none.
    **{f"INS_ACC2{part}_{axis}": 0 for part in ("OFFS", "SCAL") for axis in "XYZ"},
    # This GPS needs no detecting or configuring, and has no lag. A delay of 0 would mean the driver's default.
    "GPS1_TYPE": 100,
    "GPS1_DELAY_MS": 1,
    "SIM_BARO_RND": 0.03,
    "SIM_DRIFT_SPEED": 0,
    "SIM_RATE_HZ": 1e9 / ardupilot.STEP_NS,
}


LINKS = {Autopilot.PX4: "udpin:127.0.0.1:14540", Autopilot.ARDUPILOT: "tcp:127.0.0.1:5760"}


def shell_line(autopilot: Autopilot, parameters: str, program: str | None = None) -> str:
    """`parameters` and `program` are paths, already quoted for the shell."""
    if autopilot is Autopilot.PX4:
        program = program or "$PX4_BUILD/bin/px4"
        # Airframe 10016 is a quadcopter whose simulator speaks MAVLink. The start-up scripts lie beside bin/.
        return f'. {parameters} && PX4_SYS_AUTOSTART=10016 {program} -d "$(dirname {program})/../etc"'
    home = f"{earth.LATITUDE_DEG:g},{earth.LONGITUDE_DEG:g},0,0"
    # Without --serial0, ArduPilot would not boot until something connected to that port.
    return f"{program or 'arducopter'} --model JSON --home {home} --serial0 tcp:0 --defaults {parameters}"
