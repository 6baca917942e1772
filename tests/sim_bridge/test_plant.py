"""The simulator, against figures worked out from the protocol."""

import math
from dataclasses import replace

import numpy as np
import pytest

from flightrt.compiler.calls import chain
from flightrt.control.timing import MILLISECOND
from flightrt.sim_bridge.body import RESTING_HEIGHT_M
from flightrt.sim_bridge.mismatch import DEGRADED, ModelMismatch
from flightrt.sim_bridge.plant import Plant
from flightrt.sim_bridge.scenario import Scenario, Spawn
from flightrt.sim_bridge.sensors import DRAWS
from flightrt.sim_bridge.sim_link import SimLink
from flightrt.tracing.records import leaves, load
from flightrt.vehicle.airframe import RateLoop, find_airframe
from flightrt.vehicle.geometry import Quat, Vec3
from flightrt.vehicle.state import State

STILL = Spawn(Vec3(0, 0, 1.5), Vec3(), Quat())


def started(airframe, per_rotor=True, mismatch=None, spawn=STILL):
    plant = Plant(4, 0.002, airframe.rate_loop.delay_s)
    plant.reset(airframe, mismatch or ModelMismatch(), spawn, per_rotor)
    call = plant.step(draws := np.zeros(DRAWS, np.float32))
    random = np.random.default_rng(0)

    def step(count=1):
        for _ in range(count):
            random.standard_normal(out=draws, dtype=np.float32)
            call.run()
        return load(plant.state, State())

    return plant, step


def test_mujocos_profiler_is_off(crazyflie):
    body = Plant(4, 0.002, crazyflie.rate_loop.delay_s).body
    body.step.run()
    assert body.data.timer[0].number == 1 and body.data.timer[0].duration == 0


def test_it_starts_at_hover_and_the_accelerometer_reads_one_g(crazyflie):
    state = started(crazyflie)[1](500)
    np.testing.assert_allclose(list(state.translation.position_w), [0, 0, 1.5], atol=1e-5)
    np.testing.assert_allclose(list(state.rotation.specific_force_b), [0, 0, 9.81], atol=1e-5)


@pytest.mark.parametrize(("mismatch", "lag_s", "mass_kg"), [(ModelMismatch(), 0.03, 0.027), (DEGRADED, 0.05, 0.02835)])
def test_rotors_lag_to_their_full_thrust(crazyflie, mismatch, lag_s, mass_kg):
    plant, step = started(
        crazyflie.model_copy(update={"drag_n_s2_m2": 0.0}), mismatch=replace(mismatch, noise=ModelMismatch().noise)
    )
    plant.command.rotors[:] = [2.0] * 4
    forces = np.array([step().rotation.specific_force_b.z for _ in range(400)])
    still_to_come = (0.35 / mass_kg - forces) / (0.35 / mass_kg - 9.81)
    assert still_to_come.sum() * 0.002 == pytest.approx(lag_s, rel=1e-3)
    assert still_to_come[round(lag_s / 0.002)] == pytest.approx(math.exp(-1), abs=0.02)


@pytest.mark.parametrize(("rotor", "signs"), [(0, (-1, -1, -1)), (1, (-1, 1, 1)), (2, (1, 1, -1)), (3, (1, -1, 1))])
def test_each_rotor_turns_the_body_as_its_place_says(crazyflie, rotor, signs):
    plant, step = started(crazyflie, mismatch=ModelMismatch(rotor_lag_s=0.0))
    plant.command.rotors[rotor] += 0.1
    expected = np.array(signs) * 0.00875 * [0.0325 / 2.3951e-5, 0.0325 / 2.3951e-5, 0.006 / 3.2347e-5] * 0.002
    np.testing.assert_allclose(list(step().rotation.rates_b), expected, rtol=1e-4)


def test_linear_drag_slows_it_in_proportion_to_its_speed(crazyflie):
    airframe = crazyflie.model_copy(update={"drag_n_s2_m2": 0.0, "drag_per_s": 0.5})
    state = started(airframe, spawn=replace(STILL, velocity_w=Vec3(3, 4, 0)))[1](500)
    assert list(state.translation.velocity_w) == pytest.approx([3 * math.exp(-0.5), 4 * math.exp(-0.5), 0], abs=2e-3)


def test_wind_is_a_share_of_the_weight_and_drag_is_quadratic(crazyflie):
    plant, step = started(crazyflie, spawn=replace(STILL, velocity_w=Vec3(3, 4, 0)))
    plant.blow(0.2, -0.4)
    expected = [0.2 * 9.81 - 0.003 * 5 * 3 / 0.027, -0.4 * 9.81 - 0.003 * 5 * 4 / 0.027, 9.81]
    np.testing.assert_allclose(list(step().rotation.specific_force_b), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "rate_loop"),
    [("crazyflie", None), ("x500", None), ("cf2x", None), ("x500", RateLoop(gain_per_s=8, delay_s=0.02))],
)
def test_the_rate_loop_is_half_done_when_the_airframe_says(name, rate_loop):
    airframe = find_airframe(name)
    airframe = airframe.model_copy(update={"rate_loop": rate_loop or airframe.rate_loop})
    plant, step = started(airframe, per_rotor=False)
    plant.command.rates_b.x = 0.2
    rates = np.array([step().rotation.rates_b.x for _ in range(500)])
    assert (np.argmax(rates >= 0.1) + 1) * 0.002 == pytest.approx(airframe.rate_half_rise_s, rel=0.06, abs=0.002)
    assert rates[-1] == pytest.approx(0.2, rel=0.01)


def test_the_degraded_sensors_have_the_protocol_s_noise(crazyflie):
    step = started(crazyflie, mismatch=DEGRADED)[1]
    spread = np.std([list(leaves(step())) for _ in range(1500)], axis=0)
    expected = [*[0.002] * 3, *[0.02] * 3, 0, 0, *[math.radians(0.3) / 2] * 3, *[0.02] * 3, *[0.5] * 3, 0]
    np.testing.assert_allclose(spread, expected, rtol=0.08, atol=2e-5)


def test_a_delayed_sensor_reports_the_past(crazyflie):
    delayed = crazyflie.model_copy(update={"rate_loop": RateLoop(delay_s=0.01)})
    moving = replace(STILL, velocity_w=Vec3(1, 0, 0))
    assert started(delayed, spawn=moving)[1](25) == started(crazyflie, spawn=moving)[1](20)


def roll_rate_after(crazyflie, sent_ns, read_ns):
    link = SimLink(crazyflie, Scenario(spawn_m=0, mismatch=ModelMismatch(rotor_lag_s=0.0)), True, 2 * MILLISECOND, 100)
    link.start(0)
    link.read(0)
    link.command.rotors[2] += 0.01
    link.send(sent_ns)
    link.read(read_ns)
    return link.state.rotation.rates_b.x, link.state.rotation.age_s


def test_physics_follows_the_clock_and_holds_the_last_command(crazyflie):
    on_time, _ = roll_rate_after(crazyflie, 0, 2 * MILLISECOND)
    assert roll_rate_after(crazyflie, 0, 21 * MILLISECOND) == pytest.approx((10 * on_time, 0.001), rel=1e-3)


def test_a_late_command_acts_for_only_the_time_that_is_left(crazyflie):
    on_time, _ = roll_rate_after(crazyflie, 0, 2 * MILLISECOND)
    assert roll_rate_after(crazyflie, 1_500_000, 2 * MILLISECOND)[0] == pytest.approx(0.25 * on_time, rel=1e-3)
    assert roll_rate_after(crazyflie, 5 * MILLISECOND, 8 * MILLISECOND)[0] == pytest.approx(1.5 * on_time, rel=1e-3)


@pytest.mark.parametrize("name", ["crazyflie", "x500"])
def test_on_the_ground_it_rests_through_the_wind_and_lifts_off_with_thrust(name):
    plant = Plant(4, 0.002, 0.0, ground=True)
    plant.reset(find_airframe(name), ModelMismatch(), replace(STILL, position_w=Vec3(0, 0, RESTING_HEIGHT_M)), True)
    plant.blow(0.4, 0.0)
    step = plant.step(np.zeros(DRAWS, np.float32))
    chain([step] * 1000).run()
    np.testing.assert_allclose(plant.body.data.qpos[:3], [0, 0, RESTING_HEIGHT_M], atol=0.01)
    assert plant.state.rotation.specific_force_b.z == pytest.approx(9.81, abs=0.01)
    plant.command.rotors[:] = [1.0] * 4
    chain([step] * 500).run()
    assert plant.state.translation.position_w.z > 0.5
