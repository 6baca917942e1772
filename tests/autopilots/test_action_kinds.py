"""Actions that our cascade closes, on stock gains and realistic sensors, in wind."""

from contextlib import closing

import pytest

from flightrt.control.supervisor import blames_actor
from flightrt.sim_bridge.scenario import Wind
from flightrt.vehicle.airframe import find_airframe
from tests.autopilots.lockstep import Lockstep
from tests.autopilots.test_stock import show
from tests.linear_actors import linear_actor

# The attitude's linear law is told nothing of the wind, which the cascade takes off for the others.
FLIGHTS = {"attitude": ("none", 0.3), "velocity": ("composite", 0.2), "acceleration": ("composite", 0.3)}
FLIGHTS["collective"] = "composite", 0.2


@pytest.mark.parametrize("action", FLIGHTS)
def test_the_actor_holds_a_hover_through_the_autopilot_s_rate_loop(launch, tmp_path, action):
    (wind, limit_m), sitl = FLIGHTS[action], launch(airframe="x500", realistic=True, plant=False)
    with closing(Lockstep(sitl, find_airframe("x500"), seed=100, wind=Wind(wind))) as lockstep:
        outcome, *_ = lockstep.fly(linear_actor(tmp_path, action), 15)
    takeovers = sum(count for cause, count in outcome.statistics.takeovers.items() if blames_actor(cause))
    show(sitl, action, rmse_m=outcome.score.rmse_m, takeovers=takeovers)
    assert outcome.completed and outcome.score.rmse_m < limit_m and not takeovers
