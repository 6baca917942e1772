"""A compass that is 30 degrees off, as after a poor calibration, in the composite wind and on stock gains."""

import math
from contextlib import closing

import pytest

from flightrt.sim_bridge.sitl import earth
from flightrt.vehicle.airframe import find_airframe
from flightrt.vehicle.geometry import Quat
from tests.autopilots.lockstep import Lockstep
from tests.autopilots.test_stock import show


@pytest.mark.parametrize("policy", ["sac.onnx", "pid"])
def test_it_holds_its_place(launch, autopilot, monkeypatch, sac, policy):
    """PX4 is sent a field that is turned. ArduCopter makes its own, and is given a wrong declination."""
    off_rad = math.radians(30)
    turn = Quat(math.cos(off_rad / 2), 0.0, 0.0, math.sin(off_rad / 2))
    monkeypatch.setattr(earth, "FIELD_GAUSS_W", turn.rotate(earth.FIELD_GAUSS_W))
    wrong = {} if autopilot == "px4" else {"COMPASS_AUTODEC": 0, "COMPASS_DEC": math.radians(3.9) + off_rad}
    sitl = launch(realistic=True, plant=False, parameters=wrong)
    with closing(Lockstep(sitl, find_airframe("x500"), seed=100)) as lockstep:
        outcome, *_ = lockstep.fly(None if policy == "pid" else sac, 30)
    show(sitl, policy, estimate_m=[outcome.score.rmse_m])
    assert outcome.completed, outcome.failure
    assert outcome.score.rmse_m < (0.1 if policy == "pid" else 0.06)
