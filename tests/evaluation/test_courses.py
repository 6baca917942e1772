"""Episodes along trajectories, and the geometric baseline on them."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from flightrt.control.follower import KNOT_S
from flightrt.errors import InputError
from flightrt.evaluation.courses import Course
from flightrt.evaluation.episodes import fly_course, fly_trajectory
from flightrt.evaluation.geometric import Geometric
from flightrt.evaluation.pilots import Candidate
from flightrt.sim_bridge.scenario import Scenario, Wind
from flightrt.trajectories.curves import named_curve
from flightrt.vehicle.airframe import find_airframe
from tests.pages import Parsed

GUSTY = Scenario(Wind.COMPOSITE, realistic=True)


def test_the_score_is_the_mean_level_distance_from_the_curve_as_it_is_defined(crazyflie):
    course, config = Course.load("zigzag", crazyflie, 1.0, range(0)), Candidate("pid").plan(crazyflie, Scenario(seed=3))
    (episode,) = fly_course(config, course, [3])
    flown, (times_s, asked_w) = fly_trajectory(config, course.on(3)), named_curve("zigzag", 3)
    offsets = [flown.position_w[:, axis] - np.interp(flown.time_s, times_s, asked_w[:, axis]) for axis in (0, 1)]
    assert episode.completed and flown.completed and flown.time_s[-1] == pytest.approx(18, abs=0.03)
    assert episode.score.mean_level_error_m == pytest.approx(np.hypot(*offsets).mean(), rel=0.02)
    assert episode.score.within_wide == pytest.approx(1, abs=0.001)


def test_an_eight_is_scored_from_3_s_and_an_episode_owes_nothing_to_the_one_before(crazyflie):
    course, config = Course.load("eight", crazyflie, 1.5, range(0)), Candidate("geometric").plan(crazyflie, GUSTY)
    assert len(course.on(0).rows) * KNOT_S == pytest.approx(15 / 1.5)
    first, second = fly_course(config, course, [0, 1])
    assert [second] == list(fly_course(config, course, [1])) and first.score != second.score


def test_a_random_curve_that_one_seed_cannot_fly_is_refused_by_that_seed(crazyflie):
    with pytest.raises(InputError, match=r"On seed 4, .*zigzag.*--speed"):
        Course.load("zigzag", crazyflie, 5.0, range(4, 6))


def test_an_episode_that_is_lost_has_no_error(crazyflie):
    heavy = Scenario(mismatch=replace(Scenario().mismatch, mass_factor=4.0))
    course = Course.load("eight", crazyflie, 1.0, range(0))
    (episode,) = fly_course(Candidate("geometric").plan(crazyflie, heavy), course, [0])
    assert not episode.completed and episode.figures()["mean_level_error_m"] is None


@pytest.mark.parametrize("vehicle", ["racer", "crazyflie-brushless"])
def test_the_geometric_baseline_holds_a_climbing_turning_path_within_a_centimetre(vehicle, tmp_path):
    times_s = np.arange(0, 8.01, 0.02)
    angle = 4 * np.pi * np.sin(np.pi * times_s / 16) ** 2
    rows = np.column_stack([times_s, np.sin(angle), 1 - np.cos(angle), 2 + np.sin(angle) / 3, angle / 8])
    np.savetxt(tmp_path / "a.csv", rows, delimiter=",", header="t,x,y,z,yaw", comments="")
    course = Course.load(str(tmp_path / "a.csv"), airframe := find_airframe(vehicle), 1.0, range(0))
    (episode,) = fly_course(Candidate("geometric").plan(airframe, Scenario()), course, [0])
    assert len(course.on(0).rows) == 400 and episode.score.mean_error_m < 0.01
    assert Geometric().scaled_to(find_airframe("heavy")).attitude_per_s2 < Geometric().attitude_per_s2 / 2


def test_several_trajectories_are_each_flown_beside_the_geometric_baseline(cli):
    Path("Hop.csv").write_text("x,y,z\n0,0,1.5\n1,0,2\n")
    options = "--policy", "pid", "--trajectory", "Hop.csv", "polynomial", "--speed", 1.1, "--realistic", "--episodes", 2
    status, output, errors = cli("evaluate", *options, "--json", "--report", "a.html", "--no-sweep")
    found = json.loads(output)
    assert (status, errors, found["speed"]) == (0, "", 1.1)
    assert [(row["trajectory"], row["policy"], row["completion"]) for row in found["results"]] == [
        (name, policy, 1) for name in ("Hop.csv", "polynomial") for policy in ("pid", "geometric")
    ]
    for row in found["results"]:
        assert 0 < row["mean_level_error_m"] < row["mean_error_m"] < row["rmse_m"] < row["max_error_m"]
    assert [(test["trajectory"], test["pairs"]) for test in found["tests"]] == [("Hop.csv", 2), ("polynomial", 2)]
    page = Parsed(Path("a.html").read_text()).text
    assert all(words in page for words in ("Tracking on crazyflie", "along Hop.csv", "Level (mm)", "asked for"))


def test_a_file_that_starts_at_speed_is_said_to_cost_every_policy(cli):
    Path("a.csv").write_text("t,x,y,z\n0,0,0,1.5\n3,24,0,1.5\n")
    options = "--trajectory", "a.csv", "--policy", "pid", "--no-baseline", "--episodes", 1, "--airframe", "racer"
    status, output, errors = cli("evaluate", *options)
    assert status == 0 and "starts or ends in motion" in errors and "geometric" not in output


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--speed 2", "belongs to a trajectory"),
        ("--trajectory eight eight", "named twice"),
        ("--trajectory eight star", "no curve or file named star"),
        ("--trajectory eight-fast --speed 3", "Give --speed"),
        ("--trajectory low.csv", "too near the simulator's ground"),
    ],
)
def test_a_bad_request_is_refused_before_anything_flies(cli, options, words):
    Path("low.csv").write_text("x,y,z\n0,0,0\n1,0,0\n")
    status, output, errors = cli("evaluate", "--policy", "pid", *options.split())
    assert (status, output) == (2, "") and words in errors
