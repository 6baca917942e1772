import math

import numpy as np
import pytest
from scipy import signal

from flightrt.identification.estimates import Gaussian
from flightrt.identification.moments import solve
from flightrt.identification.rate_loop import RateLoopFit


@pytest.mark.parametrize("damping", [0.4, 1.0, 3.0])
def test_the_step_and_its_half_rise_are_those_of_the_transfer_function(damping):
    shape = {"log_time": math.log(0.05), "log_damping": math.log(damping), "lead_share": 0.3, "delay_share": 0.2}
    loop = RateLoopFit(
        "roll", solve({name: Gaussian(mean, 1e-6) for name, mean in (shape | {"log_gain": 0}).items()}, {})
    )
    system = [0.3 * 0.05, 1], [0.05**2, 2 * damping * 0.05, 1]
    times_s, expected = signal.step(system, T=np.linspace(0, 2, 2001))
    half_rise, step = loop.respond()
    np.testing.assert_allclose(step.response, np.interp(step.times_s - 0.01, times_s, expected), atol=1e-3)
    assert half_rise.value == pytest.approx(0.01 + times_s[np.argmax(expected > 0.5)], abs=0.002)
    assert loop.transfer(np.array([10j]))[0] == pytest.approx(signal.freqs(*system, [10])[1][0] * np.exp(-0.1j))
