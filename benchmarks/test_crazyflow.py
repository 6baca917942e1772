"""The emitted C on the motors of Crazyflow's two Crazyflies: 200 episodes that nothing was trained or tuned on."""

import pytest

from tests.crazyflow_flights import AIRFRAMES, SINGLE_FLAWS, episodes, fly

pytestmark = pytest.mark.untimed

MAX_RMSE_M = {"sac.onnx": {"cf21B_500": 0.03, "cf2x_L250": 0.05}, "pid": {"cf21B_500": 0.06, "cf2x_L250": 0.08}}


@pytest.mark.parametrize("policy", MAX_RMSE_M)
@pytest.mark.parametrize("drone", AIRFRAMES)
def test_realistic_flaws(drone, policy, record):
    flights = fly(policy, drone, episodes("realistic"))
    record("Crazyflow, the realistic protocol", {"vehicle": drone, "policy": policy} | flights.row())
    assert not flights.lost.any()
    assert flights.rmse_m.mean() <= MAX_RMSE_M[policy][drone]


@pytest.mark.parametrize("policy", MAX_RMSE_M)
@pytest.mark.parametrize("flaw", SINGLE_FLAWS)
def test_one_large_flaw(flaw, policy, record):
    """The worst episode is judged, since a mean would hide one rotor or one bearing that is not held."""
    flights = fly(policy, "cf21B_500", episodes(flaw))
    record("Crazyflow's cf21B_500 in still air, with one flaw", {"flaw": flaw, "policy": policy} | flights.row())
    assert not flights.lost.any()
    assert flights.rmse_m.max() <= 0.005
    assert flights.rms_rate_rad_s.max() < 0.3
