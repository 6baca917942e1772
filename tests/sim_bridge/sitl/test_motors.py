import numpy as np
import pytest

from flightrt.errors import InputError
from flightrt.firmware_interface.mavlink.releases import RELEASES, Autopilot, find_release
from flightrt.sim_bridge.scenario import Scenario
from flightrt.sim_bridge.sitl.motors import motors_of
from flightrt.sim_bridge.sitl.parameters import parameter_file, parameters_for, shell_line
from flightrt.sim_bridge.sitl.sensors import REALISTIC
from flightrt.sim_bridge.sitl.vehicle import SitlVehicle
from flightrt.vehicle.airframe import find_airframe
from flightrt.vehicle.frames import swap_body
from tests.frames import FRAMES


@pytest.mark.parametrize("name", FRAMES)
def test_each_output_turns_the_plant_as_px4_is_told(name):
    airframe, told = FRAMES[name], parameters_for(find_release(Autopilot.PX4), FRAMES[name])
    vehicle = SitlVehicle(airframe, Scenario(), 4_000_000, motors_of(Autopilot.PX4, airframe).rotors)
    assert told["CA_ROTOR_COUNT"] == airframe.rotor_count
    for motor in range(airframe.rotor_count):
        vehicle.reset()
        vehicle.plant.body.data.qpos[2] = 5
        vehicle.step(np.eye(8)[motor])
        torque_frd = np.multiply(list(swap_body(vehicle.plant.body.acceleration.angular_b)), airframe.inertia)
        forward, right, moment = (told[f"CA_ROTOR{motor}_{part}"] for part in ("PX", "PY", "KM"))
        np.testing.assert_allclose(torque_frd / abs(torque_frd[2]) * 0.016, [-right, forward, moment], atol=1e-6)
        assert told[f"PWM_MAIN_FUNC{motor + 1}"] == 101 + motor


@pytest.mark.parametrize(
    ("name", "frame", "bearings_deg"),
    [
        ("plus", (1, 0), [90, -90, 0, 180]),
        ("lopsided", (1, 3), [54, -138, -62, 146]),
        ("hexa", (2, 1), [90, -90, -30, 150, 30, -150]),
        ("octo", (3, 1), [22.5, -157.5, 67.5, 157.5, -22.5, -112.5, -67.5, 112.5]),
    ],
)
def test_arducopter_gets_its_nearest_frame_and_its_own_order_of_motors(name, frame, bearings_deg):
    airframe, told = FRAMES[name], parameters_for(find_release(Autopilot.ARDUPILOT), FRAMES[name])
    found = [airframe.allocation.rotors[index].bearing_deg for index in motors_of(Autopilot.ARDUPILOT, airframe).rotors]
    assert (told["FRAME_CLASS"], told["FRAME_TYPE"]) == frame
    np.testing.assert_allclose(np.mod(found, 360), np.mod(bearings_deg, 360), atol=1)


def test_a_frame_that_arducopter_lacks_is_refused():
    with pytest.raises(InputError, match="Give --autopilot px4"):
        parameters_for(find_release(Autopilot.ARDUPILOT), FRAMES["coaxial"])


def test_the_x500_s_rate_gains_are_those_of_the_manual():
    px4, ardupilot = (
        parameters_for(find_release(autopilot), find_airframe("x500"), tuned=True) for autopilot in Autopilot
    )
    gains = px4["MC_ROLLRATE_P"], px4["MC_YAWRATE_P"], ardupilot["ATC_RAT_PIT_P"], ardupilot["ATC_RAT_YAW_P"]
    assert gains == pytest.approx((0.155, 0.585, 0.219, 1.17), rel=0.003)


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_gains_and_filters_are_left_stock_unless_tuning_is_asked_for(release):
    told = parameters_for(release, find_airframe("x500"))
    assert not [name for name in told if any(part in name for part in ("RATE_P", "RATE_D", "_RAT_", "FILT", "NSE"))]


@pytest.mark.parametrize(
    ("autopilot", "name", "has", "lacks"),
    [
        ("ardupilot", "4.7", {"ATC_ANGLE_MAX": 45, "GPS1_DELAY_MS": 120}, "ANGLE_MAX"),
        ("ardupilot", "4.5", {"ANGLE_MAX": 4500, "GPS_TYPE": 100, "GPS_DELAY_MS": 120}, "GPS1_TYPE"),
        ("px4", "1.17", {"EKF2_GPS_DELAY": 120}, "SENS_GPS0_DELAY"),
        ("px4", "1.18", {"SENS_GPS0_DELAY": 120}, "EKF2_GPS_DELAY"),
    ],
)
def test_each_release_gets_its_own_names_and_units(autopilot, name, has, lacks):
    told = parameters_for(find_release(Autopilot(autopilot), name), find_airframe("x500"), REALISTIC)
    assert has.items() <= told.items() and lacks not in told


def test_a_px4_that_ignores_the_environment_is_given_a_script():
    release = find_release(Autopilot.PX4, "1.15")
    assert parameter_file(release, {"A": 1}) == "param set A 1\n" and "px4-rc.params" in shell_line(release, "FILE")
