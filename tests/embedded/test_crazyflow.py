"""The emitted C in Crazyflow. Every batch has the same size, so that JAX compiles each vehicle once."""

from dataclasses import replace

import numpy as np
import pytest

from flightrt.evaluation.episodes import fly_episodes
from flightrt.flight.config import FlightConfig
from flightrt.sim_bridge.mismatch import ModelMismatch
from flightrt.sim_bridge.scenario import Scenario, Wind, draw_spawn
from flightrt.sim_bridge.sim_link import SimLink
from flightrt.vehicle.airframe import find_airframe
from tests.crazyflow_flights import (
    AIRFRAMES,
    RATE_HZ,
    SEEDS,
    SINGLE_FLAWS,
    Instruments,
    crazyflow_process,
    episodes,
    fly,
)
from tests.crazyflow_paths import GEOMETRIC_MM, HALF_OF_GEOMETRIC_MM, scores_mm

pytestmark = pytest.mark.heavy

WORLDS = 8
BRUSHLESS = find_airframe(AIRFRAMES["cf21B_500"])
CRAZYFLOW_DRAG_PER_S = 0.5  # which the airframe's file leaves out
PERIOD_NS = 2_000_000

FLAWS = [
    ModelMismatch(),
    ModelMismatch(rotor_factors=(0.92, 1.0, 1.03, 1.0)),
    ModelMismatch(centre_of_mass=(0.01, -0.02)),
    ModelMismatch(mass_factor=1.1),
    ModelMismatch(inertia_factors=(0.8, 1.25, 1.0)),
    ModelMismatch(rotor_lag_s=0.12),
    ModelMismatch(sag_per_s=0.2),
    ModelMismatch(drag_per_s=0.4),
]
UNEVEN, OPEN_LOOP_STEPS = [0.52, 0.55, 0.54, 0.51], 60  # near a hover, with no torque about z


def _open_loop_in_crazyflow(spawn):
    from tests.crazyflow_plant import CrazyflowPlant

    plant = CrazyflowPlant("cf21B_500", BRUSHLESS, FLAWS, [spawn] * WORLDS, RATE_HZ)
    for _ in range(OPEN_LOOP_STEPS):
        plant.step(np.float32([UNEVEN] * WORLDS), np.zeros((WORLDS, 3), np.float32))
    return plant.truth[:, 7:13]


def _open_loop_in_mujoco(mismatch):
    dragged = replace(mismatch, drag_per_s=mismatch.drag_per_s + CRAZYFLOW_DRAG_PER_S / mismatch.mass_factor)
    link = SimLink(BRUSHLESS, Scenario(mismatch=dragged), True, PERIOD_NS, OPEN_LOOP_STEPS)
    link.command.rotors[:] = UNEVEN
    link.read(OPEN_LOOP_STEPS * PERIOD_NS)
    return link.plant.body.data.qvel.copy()


def test_each_flaw_moves_the_vehicle_as_it_does_in_mujoco():
    """Not exactly, since Crazyflow's rotors lag in speed, not in thrust, and not alike on the way up and down."""
    spawn = draw_spawn(Scenario().generators()[0], 1.0)
    theirs = crazyflow_process().submit(_open_loop_in_crazyflow, spawn).result()
    ours = np.array([_open_loop_in_mujoco(mismatch) for mismatch in FLAWS])
    assert np.linalg.norm(theirs[0] - ours[0]) < 0.1 * np.linalg.norm(ours[0])
    for flaw, their_change, our_change in zip(FLAWS[1:], theirs[1:] - theirs[0], ours[1:] - ours[0], strict=True):
        assert np.linalg.norm(their_change - our_change) < 0.25 * np.linalg.norm(our_change), flaw


def test_a_seed_gives_the_noise_and_delay_that_it_gives_in_mujoco():
    (scenario,) = episodes("realistic", [3])
    link = SimLink(BRUSHLESS, scenario, True, PERIOD_NS, RATE_HZ)
    data, (*_, noise_random, flaw_random) = link.plant.body.data, scenario.generators()
    mismatch = scenario.draw_mismatch(flaw_random, BRUSHLESS, 1.0)
    assert mismatch.delay_s > 2 / RATE_HZ

    def truth():
        return np.concatenate([data.qpos, data.qvel, data.qacc[:3]])

    instruments = Instruments([mismatch], [noise_random], truth())
    for step in range(1, 50):
        link.read(step * PERIOD_NS)
        instruments.read(truth())
        assert np.frombuffer(instruments.states, np.float32) == pytest.approx(
            np.frombuffer(link.state, np.float32), abs=1e-6
        )


class OnRotors(Scenario):
    """The law's own rate loop flies, as it does in the C, but in the full wind and with no flaws drawn."""

    wind_strength = 1.0

    def draw_mismatch(self, *_):
        return self.mismatch


@pytest.mark.parametrize("policy", ["sac.onnx", "pid"])
def test_an_unflawed_vehicle_holds_in_wind_as_well_as_in_mujoco(policy, sac):
    seeds, windy = SEEDS[:WORLDS], Scenario(Wind.COMPOSITE)
    flights = fly(policy, "cf21B_500", [replace(windy, seed=seed) for seed in seeds], 8.0)
    dragged = OnRotors(Wind.COMPOSITE, mismatch=ModelMismatch(drag_per_s=CRAZYFLOW_DRAG_PER_S), realistic=True)
    config = FlightConfig(None if policy == "pid" else sac, BRUSHLESS, dragged, duration_s=8.0)
    ours = [episode.score.rmse_m for episode in fly_episodes(config, seeds)]
    assert flights.rmse_m == pytest.approx(ours, rel=0.1)


@pytest.mark.parametrize(
    ("drone", "policy", "max_rmse_m"),
    [
        ("cf21B_500", "sac.onnx", 0.03),
        ("cf21B_500", "pid", 0.06),
        ("cf2x_L250", "sac.onnx", 0.05),
        ("cf2x_L250", "pid", 0.08),
    ],
)
def test_it_holds_a_vehicle_with_realistic_flaws(drone, policy, max_rmse_m):
    flights = fly(policy, drone, episodes("realistic", SEEDS[:WORLDS]))
    assert not flights.lost.any() and flights.rmse_m.mean() <= max_rmse_m, str(flights)


@pytest.mark.parametrize("policy", ["sac.onnx", "pid"])
def test_it_holds_still_with_one_large_flaw(policy):
    seeds = SEEDS[: WORLDS // len(SINGLE_FLAWS)]
    flights = fly(policy, "cf21B_500", [episode for flaw in SINGLE_FLAWS for episode in episodes(flaw, seeds)])
    assert flights.rmse_m.max() <= 0.005 and flights.rms_rate_rad_s.max() < 0.3, str(flights)


@pytest.mark.parametrize(("policy", "limits_mm"), [("sac.onnx", HALF_OF_GEOMETRIC_MM), ("pid", GEOMETRIC_MM)])
def test_the_host_s_controller_tracks_the_field_s_curves_with_no_drag_in_its_file(policy, limits_mm):
    found_mm, takeovers = scores_mm(policy, [0])
    assert not takeovers and np.less_equal([*found_mm.values()], limits_mm).all(), found_mm
