import numpy as np
import pytest

from flightrt.control.estimator import Estimate, update_estimate
from flightrt.control.law import hover_command
from flightrt.vehicle.geometry import Vec3
from flightrt.vehicle.state import State, Translation


@pytest.mark.parametrize("ticks_per_sample", [1, 2, 5, 10])
def test_a_steady_push_is_found_without_ripple_however_seldom_samples_come(crazyflie, ticks_per_sample):
    vehicle, estimate, push, found = crazyflie.vehicle(), Estimate(), Vec3(3.0, -2.0, 0.5), []
    for tick in range(200):
        age_s = tick % ticks_per_sample * 0.002
        sample = State(Translation(Vec3(), Vec3(5.0) + push * (tick * 0.002 - age_s), age_s))
        update_estimate(estimate, vehicle, sample, hover_command(vehicle), 0.002)
        found.append(list(estimate.disturbance_w))
    assert found[0] == [0, 0, 0]
    np.testing.assert_allclose(found[10], np.array(list(push)) * (1 - np.exp(-1)), rtol=1e-5)
    np.testing.assert_allclose(found[150:], [list(push)] * 50, rtol=1e-5)
