"""Tracking on the default figure-eight, and recovery from a stuck actor on it."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from flightrt.control.route_config import FigureEight, RouteConfig
from flightrt.control.supervisor import Rules
from flightrt.evaluation.episodes import evaluate, fly_lockstep
from flightrt.flight.config import FlightConfig
from flightrt.policies.policy import load_policy
from flightrt.runtime.actor import Actor
from flightrt.sim_bridge.scenario import Scenario, Wind
from flightrt.vehicle.airframe import find_airframe
from tests.fakes import turning_bad

pytestmark = pytest.mark.untimed

SEEDS = range(10_000, 10_100)
FIGURE = RouteConfig(figure=FigureEight())


@pytest.mark.parametrize("airframe", ["crazyflie", "x500"])
@pytest.mark.parametrize("candidate", ["sac.onnx", "pid"])
def test_tracking(candidate, airframe, record):
    actor = None if candidate == "pid" else Actor.load(load_policy(candidate), "native")
    config = FlightConfig(actor, find_airframe(airframe), rules=Rules(fallback=False), route=FIGURE)
    windy = replace(config, scenario=Scenario(Wind.COMPOSITE))
    results = {
        "still air": evaluate(config, SEEDS[:5]),
        "wind": evaluate(windy, SEEDS),
        "hovering in wind": evaluate(replace(windy, route=None), SEEDS),
    }
    figures = {name: f"{result.rmse_m:.4f} ({result.completion:.0%})" for name, result in results.items()}
    record("Figure-eight of 2 m in 8 s: RMSE in m (completion)", {"policy": candidate, "airframe": airframe} | figures)
    assert results["still air"].rmse_m < 0.01 and results["wind"].completion >= 0.99


@pytest.mark.parametrize("route", [None, FIGURE], ids=["hover", "figure"])
def test_recovery_on_the_move(route, record):
    """The actor sticks at one action, at any point of a lap. The figure passes within 1 m of the bounds."""
    actor, outcomes = Actor.load(load_policy("sac.onnx"), "native"), []
    actions = [*itertools.product((-1, 0, 1), (-1, 0, 0.2), (0, 1))] * 2
    for index, (seed, action) in enumerate(zip(SEEDS, actions, strict=False)):
        stuck, scenario = turning_bad(actor, action, 1000 + 110 * index), Scenario(Wind.COMPOSITE, seed, 0)
        outcomes.append(
            fly_lockstep(FlightConfig(stuck, find_airframe("crazyflie"), scenario, duration_s=16, route=route))
        )
    kept, errors_m = sum(o.completed for o in outcomes), [o.score.whole_max_error_m for o in outcomes]
    record(
        "A stuck actor in wind, on the Crazyflie",
        {"route": "figure" if route else "hover", "kept in bounds": f"{kept} of {len(outcomes)}"}
        | {"median excursion (m)": float(np.median(errors_m)), "worst (m)": max(errors_m)},
    )
    assert kept > len(outcomes) / 2
