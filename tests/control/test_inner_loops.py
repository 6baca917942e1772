import math

import pytest

from flightrt.control.inner_loops import InnerLoops, measure
from flightrt.control.rate_loop import accelerate
from flightrt.vehicle.geometry import Vec3

STEP_S, HALF_RISE_S = 0.004, 0.06


def test_a_command_that_saturates_the_motors_is_not_taken_for_a_slow_loop():
    loops, rates_b, acceleration_b, measured_s = InnerLoops(dt_s=STEP_S), Vec3(), Vec3(), []
    for step in range(400):
        time_s = step * STEP_S
        asked_b = Vec3(-4.0, 6.0) if time_s < 0.04 else Vec3(math.sin(9 * time_s) * (time_s > 0.6), 0.0)
        acceleration_b = accelerate(acceleration_b, asked_b - rates_b, HALF_RISE_S, STEP_S)
        if time_s < 0.05:  # pitch takes nearly all of the torque
            acceleration_b = acceleration_b.clipped(Vec3(6.0, 60.0, 0.0))
        rates_b += acceleration_b * STEP_S
        measure(loops, asked_b, rates_b)
        measured_s.append(loops.axes[0].half_rise_s)
    assert max(measured_s) < 0.08 and measured_s[-1] == pytest.approx(HALF_RISE_S, rel=0.15)


@pytest.mark.parametrize("is_asked", [True, False])
def test_regular_swings_in_yaw_are_ringing_unless_the_path_takes_them(is_asked):
    loops = InnerLoops(dt_s=0.02, is_ours=True)
    for step in range(600):
        rates_b = Vec3(z=0.7 * math.sin(0.06 * step))
        loops.path_b = rates_b * is_asked
        measure(loops, loops.path_b, rates_b)
    assert loops.axes[2].is_ringing != is_asked
