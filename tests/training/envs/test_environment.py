import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from flightrt.errors import InputError
from flightrt.policies.bundled import BUNDLED
from flightrt.policies.policy import load_policy
from flightrt.training.config import make_task
from flightrt.training.envs import batched
from flightrt.training.envs.vehicles import DRAW_VEHICLE
from flightrt.training.learner.symmetry import find_symmetries
from flightrt.vehicle.airframe import find_airframe
from tests.frames import FRAMES
from tests.training.mirrored_flights import assert_flights_mirror

NAME = "flightrt.training:flightrt/Hover-v1"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("action", ["thrust_rates", "rotors"])
def test_it_is_a_registered_gymnasium_environment_that_observes_what_its_contract_says(action):
    task = gymnasium.make(NAME, action=action, airframe="x500").unwrapped
    check_env(task, skip_render_check=True)
    assert task.observation_space.shape == (task.contract.observation_size,) and task.contract.airframe.name == "x500"


def test_the_bundled_actor_holds_position_there_until_time_runs_out(sac):
    task = gymnasium.make(NAME, vehicles="exact")
    observation, rewards, ended = task.reset(seed=1)[0], [], (False, False)
    while not any(ended):
        observation, reward, *ended, _ = task.step(sac.backend(observation))
        rewards.append(reward)
    assert ended == [False, True] and len(rewards) == 300 and np.mean(rewards[150:]) > 0.06


def test_the_vector_form_starts_an_ended_episode_again_on_the_next_step():
    tasks = gymnasium.make_vec(NAME, 8)
    tasks.reset(seed=0)
    ended, losses = np.zeros(8, bool), 0
    for _ in range(120):
        observations, rewards, lost, timed_out, _ = tasks.step(np.tile([-1.0, 0, 0], (8, 1)))
        assert observations in tasks.observation_space and not (rewards[ended].any() or lost[ended].any())
        ended, losses = lost | timed_out, losses + lost.sum()
    assert losses > 8


def test_bad_settings_and_actions_are_refused():
    with pytest.raises(InputError, match="did you mean vehicles"):
        gymnasium.make(NAME, vehicle="near")
    task = gymnasium.make(NAME).unwrapped
    task.reset(seed=0)
    for action in ([0.0, np.nan, 0.0], [0.0]):
        with pytest.raises(InputError, match="finite numbers"):
            task.step(action)


def test_a_lost_vehicle_ends_its_episode_and_time_running_out_only_truncates_it(crazyflie):
    vehicles = batched.BatchedEnvironment(make_task("thrust_rates", crazyflie, {}), 32)
    vehicles.random = np.random.default_rng(0)
    vehicles.reset()
    ends = []
    for _ in range(120):
        rewards, lost, timed_out = vehicles.step(np.tile(np.float32([-1, 0, 0]), (32, 1)))
        for index in np.flatnonzero(lost | timed_out):
            ends.append((timed_out[index], rewards[index] < -0.3))
            vehicles.restart(index)
    assert set(ends) == {(True, False), (False, True)}


@pytest.mark.parametrize(
    ("action", "frame", "symmetries"),
    [
        ("thrust_rates", "crazyflie", [0, 1, 2, 3]),
        ("rotors", "crazyflie", [0, 1, 2, 3]),
        ("rotors", "plus", [0, 3]),
        ("rotors", "hexa", [0, 2]),
        ("rotors", "octo", [0, 1, 2, 3]),
        ("rotors", "coaxial", [0, 1, 2, 3]),
        ("rotors", "lopsided", [0]),
        ("thrust_rates", "lopsided", [0]),
    ],
)
@pytest.mark.heavy
def test_a_mirrored_flight_is_observed_and_rewarded_as_the_mirrors_say(action, frame, symmetries, monkeypatch):
    airframe = FRAMES.get(frame) or find_airframe(frame)
    vehicles = batched.BatchedEnvironment(make_task(action, airframe, {"vehicles": "exact", "path_share": 1}), 4)
    assert find_symmetries(vehicles.contract) == symmetries
    assert_flights_mirror(vehicles, symmetries, monkeypatch)


@pytest.mark.parametrize("frame", ["hexa", "lopsided"])
def test_the_wide_range_of_vehicles_keeps_the_frame_and_can_fly(frame):
    random, home = np.random.default_rng(0), FRAMES[frame]
    drawn = [DRAW_VEHICLE["wide"](random, home, False) for _ in range(300)]
    assert all(one.airframe.allocation.is_like(home.allocation) for one in drawn)
    thrusts, lags_s = np.transpose([(one.airframe.level_thrust_to_weight, one.airframe.rotors.lag_s) for one in drawn])
    assert 1.3 <= thrusts.min() < 1.4 and 6 < thrusts.max() <= 10 and 0.005 <= lags_s.min() < 0.01
    assert 0.14 < lags_s.max() <= 0.15 and {one.on_rotors for one in drawn} == {False, True}
    assert all(one.on_rotors for one in drawn if one.mismatch.rotor_factors)


def test_an_actor_is_given_all_the_thrust_that_its_vehicle_has():
    racer = find_airframe("racer")
    for action in ("thrust_rates", "rotors"):
        contract = gymnasium.make(NAME, action=action, airframe="racer").unwrapped.contract
        assert contract.action.thrust.range[1] == pytest.approx(racer.thrust_to_weight, abs=0.01)


def test_the_first_environment_keeps_the_observation_of_the_first_release():
    released = load_policy(BUNDLED / "0.1.0/sac.onnx").contract.model_copy(update={"examples": ()})
    assert gymnasium.make("flightrt.training:flightrt/Hover-v0").unwrapped.contract == released
