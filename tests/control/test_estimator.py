import numpy as np
import pytest

from flightrt.control.estimator import Estimate, update_estimate
from flightrt.control.law import hover_command
from flightrt.vehicle.airframe import find_airframe
from flightrt.vehicle.geometry import Quat, Vec3
from flightrt.vehicle.state import Rotation, State, Translation

PUSH = Vec3(3.0, -2.0, 0.5)


def estimates(airframe, sample, ticks):
    vehicle, estimate = airframe.vehicle(), Estimate()
    for tick in range(ticks):
        update_estimate(estimate, vehicle, sample(tick), hover_command(vehicle), 0.002, turning_b=Vec3())
        yield estimate


def pushed(time_s, age_s=0.0):
    return State(Translation(PUSH * (time_s**2 / 2), PUSH * time_s, age_s))


@pytest.mark.parametrize("is_dated", [True, False], ids=["with its age", "repeated as if new"])
@pytest.mark.parametrize("ticks_per_sample", [1, 2, 5, 10])
def test_a_steady_push_is_found_without_ripple_however_seldom_samples_come(crazyflie, ticks_per_sample, is_dated):
    def sample(tick):
        age_s = tick % ticks_per_sample * 0.002
        return pushed((tick - tick % ticks_per_sample) * 0.002, age_s * is_dated)

    found = [list(estimate.disturbance_w) for estimate in estimates(crazyflie, sample, 600)]
    assert found[0] == [0, 0, 0]
    np.testing.assert_allclose(found[550:], [list(PUSH)] * 50, rtol=1e-3)


def test_a_known_delay_is_made_up(crazyflie):
    late = crazyflie.model_copy(update={"rate_loop": crazyflie.rate_loop.model_copy(update={"delay_s": 0.03})})
    *_, estimate = estimates(late, lambda tick: pushed(tick * 0.002, 0.01), 501)
    truth = pushed(1.04).translation
    np.testing.assert_allclose(list(estimate.now.velocity_w), list(truth.velocity_w), atol=1e-3)
    np.testing.assert_allclose(list(estimate.now.position_w), list(truth.position_w), atol=1e-3)


def noisy(deviation, step_at=10**9):
    random = np.random.default_rng(0)

    def sample(tick):
        still = pushed(max(tick - step_at, 0) * 0.002).translation
        position, velocity, turn, rates = (Vec3(*random.normal(0, deviation * share, 3)) for share in (0.1, 1, 0.13, 1))
        return State(
            Translation(still.position_w + position, still.velocity_w + velocity),
            Rotation(Quat(1.0, *turn).normalized(), rates),
        )

    return sample


def test_the_filter_narrows_as_noise_grows(crazyflie):
    exact, quiet, loud = (
        np.median([one.filters.velocity.width_rad_s for one in estimates(crazyflie, noisy(deviation), 700)][500:])
        for deviation in (1e-6, 0.002, 0.032)
    )
    assert exact == 250 and quiet / loud == pytest.approx(4, rel=0.25)


def test_noise_hardly_reaches_what_the_pilots_fly_on(crazyflie):
    rows = [
        [one.translation.velocity_w.x, one.rotation.attitude.x, one.now.velocity_w.x, one.now.attitude.x]
        for one in estimates(crazyflie, noisy(0.02), 900)
    ]
    variation = abs(np.diff(rows[400:], axis=0)).mean(axis=0)
    assert (variation[2:] < variation[:2] / 10).all()


def test_a_gust_is_found_sooner_than_the_noise_alone_would_allow(crazyflie):
    found = [
        (one.disturbance_w.x, one.filters.velocity.width_rad_s) for one in estimates(crazyflie, noisy(0.02, 700), 800)
    ]
    pushes, widths = np.transpose(found)
    assert (np.argmax(pushes[700:] > PUSH.x / 2)) * 0.002 < 0.8 * 2 / np.median(widths[500:700])


def test_no_filter_hides_a_jump(crazyflie):
    calm = noisy(0.02)
    jump = State(Translation(Vec3(1.0), Vec3(2.0)), Rotation(Quat(0.8, 0.6), Vec3(9.0)))
    *_, estimate = estimates(crazyflie, lambda tick: jump if tick == 500 else calm(tick), 501)
    now = estimate.now
    assert [now.position_w.x, now.velocity_w.x, now.attitude.x, now.rates_b.x] == pytest.approx(
        [1, 2, 0.6, 9], rel=0.06
    )


@pytest.mark.parametrize("size_rad_s", [3, 20, 95])
@pytest.mark.parametrize("ticks", [1, 20, 45])
def test_a_glitch_of_the_gyro_is_not_taken_for_an_imbalance(size_rad_s, ticks):
    def sample(tick):
        return State(rotation=Rotation(rates_b=Vec3(-0.8, 0.4, 0.4) * (size_rad_s * (500 <= tick < 500 + ticks))))

    assert max(one.imbalance_b.norm() for one in estimates(find_airframe("heavy"), sample, 800)) < 0.01
