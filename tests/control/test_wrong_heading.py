"""A compass that is off turns the attitude about the vertical, and leaves position and velocity as they are."""

import math

import numpy as np
import pytest

from flightrt.sim_bridge.mismatch import REAL_VEHICLES
from flightrt.sim_bridge.scenario import Scenario, Wind
from flightrt.vehicle.geometry import Quat
from tests.streams import HOME_W, Flown, lengths

pytestmark = pytest.mark.heavy


def hover_errors_m(policy, airframe, off_deg):
    flown, half_rad = (
        Flown(policy, airframe, Scenario(Wind.COMPOSITE, 0, 0.0, realistic=True)),
        math.radians(off_deg) / 2,
    )
    turn, places = Quat(math.cos(half_rad), 0.0, 0.0, math.sin(half_rad)), []
    for _ in range(6000):
        state = flown.link.read()
        flown.link.send(command := flown.controller.step(state._replace(attitude=[*turn * Quat(*state.attitude)])))
        assert command.ok
        places.append(state.position_w)
    return lengths(np.subtract(places, HOME_W))


@pytest.mark.parametrize("off_deg", [-10, 10])
@pytest.mark.parametrize("policy", ["sac.onnx", "pid"])
@pytest.mark.parametrize("airframe", REAL_VEHICLES)
def test_a_flawed_vehicle_holds_its_place_in_wind(airframe, policy, off_deg):
    assert hover_errors_m(policy, airframe, off_deg).max() < 0.5
