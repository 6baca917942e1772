"""`run --excite` on the six real vehicles, with realistic flaws and wind, from files that are right and twice wrong."""

import numpy as np
import pytest

from flightrt.control.excitation_plan import DURATION_S
from flightrt.control.supervisor import blames_actor
from flightrt.flight.config import FlightConfig
from flightrt.policies.policy import load_policy
from flightrt.runtime.actor import Actor
from flightrt.runtime.loop import Ending
from flightrt.sim_bridge.mismatch import REAL_VEHICLES
from flightrt.sim_bridge.scenario import Scenario, Wind
from flightrt.vehicle.airframe import find_airframe
from tests.wrong_files import FACTORS, fly_on, misjudged

pytestmark = pytest.mark.untimed

SEEDS = range(20_000, 20_020)


@pytest.mark.parametrize("pilot", ["pid", "sac.onnx"])
@pytest.mark.parametrize("vehicle", REAL_VEHICLES)
def test_no_vehicle_is_lost(vehicle, pilot, record):
    truth, actor = find_airframe(vehicle), None if pilot == "pid" else Actor.load(load_policy(pilot), "native")
    outcomes = [
        fly_on(truth, FlightConfig(actor, misjudged(truth, *factors), scenario, duration_s=DURATION_S, excite=True))
        for factors in ((1, 1), *FACTORS)
        for scenario in (Scenario(Wind.COMPOSITE, seed, 0.0, realistic=True) for seed in SEEDS)
    ]
    lost = sum(outcome.ending is not Ending.FINISHED for outcome in outcomes)
    enough = sum(outcome.excitation.is_enough for outcome in outcomes)
    record(
        f"Excitation, {len(outcomes)} flights each",
        {"vehicle": vehicle, "pilot": pilot, "lost": lost, "flown enough": enough}
        | {"taken over": sum(any(map(blames_actor, outcome.statistics.takeovers)) for outcome in outcomes)}
        | {"median at full strength (s)": f"{np.median([outcome.excitation.flown_s for outcome in outcomes]):.1f}"}
        | {"worst error (m)": f"{max(outcome.score.whole_max_error_m for outcome in outcomes):.2f}"},
    )
    assert lost == 0 and (actor or enough >= 0.9 * len(outcomes))
