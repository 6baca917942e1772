"""`flightrt run` through the real PX4 and ArduCopter programs, in real time."""

import json
import math
import signal
import time

import psutil
import pytest

from tests.autopilots.launch import FLIGHTRT

OURS = {"px4": 6 << 16, "ardupilot": 4}
HOLD = {"px4": 4 << 16 | 3 << 24, "ardupilot": 17}


def command(sitl, *arguments):
    return (
        *FLIGHTRT,
        "run",
        "--policy",
        "sac.onnx",
        "--airframe",
        sitl.airframe,
        "--link",
        sitl.link,
        "--json",
        *arguments,
    )


def fly(sitl, *arguments):
    done = sitl.run(*command(sitl, *arguments))
    assert done.stdout, done.stderr
    result = json.loads(done.stdout)
    failed = [check for check in result["link"]["checks"] if not check["passed"]]
    figures = {key: result[key] for key in ("rmse_m", "max_tilt_deg", "fallback_ticks", "takeovers", "longest_gap_ms")}
    print(sitl.autopilot, *arguments, figures, result["failure"], failed, result["link"]["estimator_jumps"])
    return done.returncode, result


@pytest.mark.parametrize(
    ("wind", "seed", "limit_m"), [("none", 0, 0.01), *(("composite", seed, 0.06) for seed in range(3))]
)
def test_it_arms_holds_position_and_lands(launch, wind, seed, limit_m):
    sitl = launch(wind=wind, seed=seed)
    sitl.pilot()
    status, result = fly(sitl, "--arm", "--set-parameters")
    assert (status, result["completed"], result["link"]["landed"], result["latched"]) == (0, True, True, False)
    assert result["rmse_m"] <= limit_m


@pytest.mark.parametrize(
    ("frame", "policy"), [("hexa", "pid"), *((name, "sac.onnx") for name in ("hexa", "octo", "plus", "lopsided"))]
)
def test_other_frames_hold_position_in_wind(launch, frame, policy):
    sitl = launch(wind="composite", airframe=frame, tuned=True)
    sitl.pilot()
    status, result = fly(sitl, "--arm", "--set-parameters", "--policy", policy)
    assert (status, result["completed"], result["link"]["landed"], result["latched"]) == (0, True, True, False)
    assert result["rmse_m"] <= 0.06


@pytest.mark.parametrize(("wind", "limit_m"), [("none", 0.05), ("composite", 0.1)])
def test_it_goes_somewhere_and_flies_a_figure_eight(launch, wind, limit_m):
    sitl = launch(wind=wind, seed=5)
    sitl.pilot()
    status, result = fly(sitl, "--arm", "--set-parameters", "--goto", "1,2,1", "--figure-eight", "--duration", 25)
    print(result["route"])
    assert (status, result["completed"], result["link"]["landed"], result["latched"]) == (0, True, True, False)
    assert result["route"]["rmse_m"] <= limit_m


def test_a_hung_actor_costs_no_flight(launch):
    sitl = launch(wind="composite", seed=3)
    sitl.pilot()
    status, result = fly(sitl, "--arm", "--set-parameters", "--inject", "hang@2")
    assert (status, result["completed"], result["link"]["landed"], result["latched"]) == (0, True, True, True)
    assert result["max_error_m"] < 0.6


def test_a_second_flight_follows_the_first(launch):
    sitl = launch()
    sitl.pilot()
    for _ in range(2):
        status, result = fly(sitl, "--arm", "--set-parameters", "--duration", 1)
        assert (status, result["link"]["landed"]) == (0, True)
        time.sleep(3)  # long enough for the failsafe that our exit sets off


def test_stock_parameters_are_refused_and_watching_commands_nothing(launch):
    sitl = launch()
    pilot = sitl.pilot()
    status, result = fly(sitl, "--arm")
    assert status == 1 and "pre-flight failed" in result["failure"]
    pilot.take_off()
    status, result = fly(sitl, "--duration", 3)
    assert status == 0 and result["log"]["ticks"] == result["ticks"] > 0
    assert pilot.wait("HEARTBEAT").custom_mode == HOLD[sitl.autopilot]


@pytest.fixture
def wind():
    return "composite"


@pytest.fixture
def engaged(launch, autopilot, wind):
    sitl = launch(wind=wind, seed=4, prepared=True)
    pilot = sitl.pilot()
    pilot.take_off()
    flight = sitl.start(*command(sitl, "--engage", "--duration", 60))
    pilot.wait("HEARTBEAT", lambda beat: beat.custom_mode == OURS[autopilot] or flight.poll() is not None)
    assert flight.poll() is None, json.loads(flight.communicate()[0])["failure"]
    pilot.wait("HEARTBEAT")
    return sitl, pilot, flight


def assert_it_holds(sitl, pilot):
    """For long enough to pass the failsafe that our leaving sets off."""
    start = pilot.wait("LOCAL_POSITION_NED")
    for _ in range(6):
        assert pilot.wait("HEARTBEAT").custom_mode == HOLD[sitl.autopilot]
    end = pilot.wait("LOCAL_POSITION_NED")
    assert math.hypot(end.x - start.x, end.y - start.y) < 6 and abs(end.z - start.z) < 1


def test_ctrl_c_hands_the_vehicle_back(engaged):
    sitl, pilot, flight = engaged
    flight.send_signal(signal.SIGINT)
    result = json.loads(flight.communicate(timeout=30)[0])
    assert (flight.returncode, result["stopped"], result["link"]["hand_over"]["acknowledged"]) == (0, True, True)
    assert_it_holds(sitl, pilot)


def test_the_pilot_takes_over_for_good(engaged):
    _, pilot, flight = engaged
    pilot.land()
    result = json.loads(flight.communicate(timeout=30)[0])
    assert flight.returncode == 1 and "changed the mode to Land" in result["failure"]


@pytest.mark.parametrize("wind", ["none", "composite"])
def test_after_a_loss_of_power_the_autopilot_s_failsafe_takes_the_vehicle(engaged, wind):
    """In a gust, the last body rates can upset the vehicle before the time-out, so only the mode is sure."""
    sitl, pilot, flight = engaged
    for process in (*psutil.Process(flight.pid).children(), flight):
        process.kill()
    pilot.wait("HEARTBEAT", lambda beat: beat.custom_mode == HOLD[sitl.autopilot], timeout_s=10)
    if wind == "none":
        assert_it_holds(sitl, pilot)
        assert pilot.wait("LOCAL_POSITION_NED").z < -1
        assert sitl.finish()["max_tilt_deg"] < 10


@pytest.mark.parametrize("autopilot", ["px4"])
def test_with_motion_capture_alone_it_takes_off_flies_low_and_lands(launch):
    sitl = launch(realistic=True, indoors=True)
    status, result = fly(sitl, "--arm", "--set-parameters", "--wait", "--goto", "0.5,0,0", "--duration", 10)
    assert (status, result["completed"], result["link"]["landed"], result["latched"]) == (0, True, True, False)
    assert result["rmse_m"] < 0.03 and 1 < sitl.finish()["highest_m"] < 1.6
