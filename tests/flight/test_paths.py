"""Whole flights along a planned path."""

import json

import numpy as np
import pytest

import flightrt
from flightrt.control.path_plan import plan_path
from flightrt.control.route_config import RouteConfig
from flightrt.flight.offboard_options import Role, path_limits
from flightrt.runtime.log_reader import read_log
from flightrt.runtime.logs.analysis import analyze
from flightrt.sim_bridge.scenario import Wind
from flightrt.vehicle.geometry import Vec3
from tests.rehearsing import X500


@pytest.mark.parametrize("curve", ["eight-fast", "pentagram", "zigzag"])
def test_a_flawed_vehicle_flies_the_field_s_curves_in_wind_with_no_take_over(curve):
    summary = flightrt.fly(airframe="crazyflie-brushless", trajectory=curve, realistic=True, lockstep=True, duration=9)
    assert summary.completed and summary.pilot == "actor" and summary.rmse_m < 0.08


def test_every_goto_is_flown_through_with_its_heading_beyond_the_hover_s_bounds(cli):
    options = "--goto 0,0,1.5 --goto 4,0,3.5,0 --goto 4,3,3.5,1.5 --airframe x500 --lockstep --spawn 0 --log a.mcap"
    status, output, _ = cli("run", *options.split(), "--rate", 100, "--json")
    log, route = read_log("a.mcap"), json.loads(output)["route"]
    assert status == 0 and route["trajectory"] == log.facts.trajectory == "3 waypoints" and route["remaining_m"] < 0.01
    assert np.linalg.norm(log.ticks["position_w"] - (4, 0, 3.5), axis=1).min() < 0.05
    assert log.ticks["attitude"][-1] == pytest.approx([np.cos(0.75), 0, 0, np.sin(0.75)], abs=0.01)
    assert log.facts.goto == (4, 3, 3.5) and analyze(log).goal_met


def test_a_circle_lies_around_the_target_and_survives_the_loss_of_its_actor(tmp_path):
    options = {"circle": True, "size": 6, "period": 5, "goto": (1, 0, 2), "airframe": "racer", "inject": "crash@8"}
    summary = flightrt.fly(duration=10, lockstep=True, log=tmp_path / "a", **options)
    places = read_log(tmp_path / "a").ticks["position_w"][-1500:]
    assert summary.ok and np.linalg.norm(places - (1, 0, 2), axis=1) == pytest.approx(3, abs=0.05)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--trajectory star", "no curve or file named star"),
        ("--trajectory a.csv --goto 1,1,1", "would be ignored"),
        ("--trajectory a.csv", "too near the simulator's ground"),
        ("--circle --figure-eight", "two different routes"),
        ("--circle --duration inf", "4 hours at most"),
        ("--goto 0,0,0 --goto 40,0,0 --link udpin:127.0.0.1:1 --arm --airframe x500 --duration 9", "too short"),
        ("--speed 2", "belongs to a trajectory"),
        ("--goto 1,1,1,90", "in radians"),
        ("--trajectory eight-fast --link udpin:127.0.0.1:1 --engage --airframe x500", "through an autopilot"),
    ],
)
def test_a_route_that_cannot_be_flown_is_refused_before_anything_starts(cli, tmp_path, options, words):
    (tmp_path / "a.csv").write_text("x,y,z\n0,0,1\n1,0,0\n")
    status, _, errors = cli("run", *options.split())
    assert status == 2 and words in errors


def test_through_an_autopilot_a_stop_comes_to_rest_on_the_path(bench, sac):
    rig, places = bench(wind=Wind.NONE).prepare().take_off(), []
    waypoints = flightrt.Trajectory(None, [[0, 0, 0], [5, 0, 0], [5, 20, 0]])
    route = RouteConfig.along(plan_path(waypoints, X500, path_limits(X500), waits=True))
    translation = rig.body.state.translation
    rig.in_flight(lambda: places.append(Vec3.of(translation.position_w)), 0.002)
    rig.when(lambda: translation.position_w.y - places[0].y > 4, lambda: rig.offboard.stop())
    outcome = rig.fly(sac, Role.ENGAGE, 30, route=route)
    east_m, north_m, _ = Vec3.of(translation.position_w) - places[0]
    assert not outcome.failure and east_m == pytest.approx(5, abs=0.1) and 4.3 < north_m < 7
    assert Vec3.of(translation.velocity_w).norm() < 0.35


class Stuck:
    def read(self):
        return flightrt.State([5, 3, 2], [0, 0, 0], [1, 0, 0, 0], [0, 0, 0])

    def send(self, _):
        pass


def test_a_vehicle_that_never_leaves_a_round_trip_s_start_has_missed_its_goal(tmp_path):
    trip = [[5, 3, 2], [8, 3, 2], [5, 3, 2]]
    summary = flightrt.fly("pid", link=Stuck(), goto=trip, duration=12, rate=100, lockstep=True, log=tmp_path / "a")
    assert not summary.goal_met and summary.route.remaining_m > 4 and not analyze(read_log(tmp_path / "a")).goal_met


@pytest.mark.parametrize(
    ("options", "words"),
    [({"circle": True}, "needs a centre"), ({"trajectory": "eight", "goto": (5, 3, 2)}, "Give duration=")],
)
def test_a_link_of_one_s_own_is_not_taken_to_start_at_the_origin(options, words):
    with pytest.raises(flightrt.InputError, match=words):
        flightrt.fly("pid", link=Stuck(), lockstep=True, **options)
