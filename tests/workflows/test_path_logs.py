"""The log of a flight along a trajectory, in `replay`, `report` and `render`."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import flightrt
from flightrt.runtime.log_reader import read_log
from flightrt.runtime.logs.rerun import remade_observations
from flightrt.viewer.path_ahead import MAX_SEGMENTS, PathAhead
from flightrt.viewer.shots import ACTOR_RGB, AHEAD_RGB
from tests.pages import Parsed
from tests.viewer.test_viewer import needs_gl, pixels_of


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    """A Crazyflie goes 24 m, which is 400 times its radius."""
    path = tmp_path_factory.mktemp("path") / "flight.mcap"
    places_w = [[0, 0, 1.5], [12, 2, 2.5], [24, 0, 1.5]]
    route = flightrt.Trajectory(None, places_w, [0, 0.5, 1], name="<b>.csv")
    assert flightrt.fly(trajectory=route, duration=10, spawn=0, wind="composite", lockstep=True, log=path).ok
    return path


def test_replay_gives_the_observations_actions_and_commands_that_were_flown(cli, log, sac):
    status, output, _ = cli("replay", log, "--json")
    found = json.loads(output)
    assert (status, found["compared"], found["differing"]) == (0, 5000, 0)
    assert max(command["max"] for command in found["commands"]) < 1e-5
    flown = read_log(log)
    remade = np.concatenate([batch[0] for batch in remade_observations(flown, sac.contract)])
    np.testing.assert_allclose(remade, flown.ticks["observation"], atol=1e-4)


def test_the_report_shows_the_path_asked_for_and_the_distance_from_it(cli, log):
    found = json.loads(cli("report", log, "-o", "a.html", "--json")[1])
    ticks = read_log(log, ["position_w", "goal_w"]).ticks
    error_m = np.linalg.norm(ticks["position_w"] - ticks["goal_w"], axis=1)
    figures = [found[f"whole_{name}"] for name in ("mean_error_m", "max_error_m", "max_error_at_s")]
    assert figures == pytest.approx([error_m.mean(), error_m.max(), error_m.argmax() / 500], rel=1e-4)
    page = Parsed(Path("a.html").read_text()).text
    assert all(words in page for words in ("along <b>.csv", "asked for", "the set-point's", "m on average"))


@needs_gl
def test_a_film_draws_the_path_ahead_and_goes_with_a_vehicle_that_would_be_a_dot(cli, log):
    assert cli("render", log, "-o", "a.gif", "--speed", 60, "--to", 4)[0] == 0
    with Image.open("a.gif") as gif:
        for frame in range(2):
            gif.seek(frame)
            picture = gif.convert("RGB")
            assert pixels_of(ACTOR_RGB, picture.crop((245, 165, 275, 195))) > 30
            assert pixels_of(AHEAD_RGB, picture.crop((290, 60, 520, 360))) > 100


def test_the_path_ahead_begins_at_the_goal_once_that_has_been_to_the_start():
    ahead = PathAhead(np.array([[0, 0, 1], [0, 0, 1], [100, 0, 1], [0, 0, 1.0]]), 0.1)
    starts_m = [ahead.beyond(np.array([x, 0, 1]))[0, 0] for x in (30, 0, 50, 100, 50)]
    assert starts_m == pytest.approx([0, 0, 50, 100, 50], abs=0.11)
    points_w = ahead.beyond(np.array([50, 0, 1]))
    assert len(points_w) <= MAX_SEGMENTS + 1 and (np.diff(points_w[:, 0]) <= 0).all()
