import json
import math
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers.vector import DictInfoToList

from flightrt.errors import InputError
from flightrt.training import learning
from flightrt.training.config import make_task
from flightrt.training.envs.own_reward import OwnReward, RewardFile
from flightrt.training.learner.reward_survey import survey_reward

NAME = "flightrt.training:flightrt/Hover-v1"
BRIEF = {"steps": 512, "checkpoints": 2, "environments": 8, "learning_starts": 64, "batch_size": 32, "hidden": [8]}
BRIEF_OPTIONS = [word for key, value in BRIEF.items() for word in ("--set", f"{key}={value}")]
STILL = {"position_w": (0.3, 0.4, 1.5), "velocity_w": (0, 0, 0), "attitude": (1, 0, 0, 0), "wind_w": (0, 0, 0)}


@pytest.fixture
def without_numba(monkeypatch):
    monkeypatch.setitem(sys.modules, "numba", None)


def bell(distance_m):
    return math.exp(-distance_m)


def mine(state):
    if state.lost:
        return -1
    return bell(np.linalg.norm(state.error_w)) - np.sum(state.action**2) + np.dot(state.up_w, np.ones(3))


def source(body):
    return f"import numpy as np\n\ndef reward(state):\n    return {body}\n"


def test_the_reward_is_the_sum_of_its_weighted_terms():
    weights = {"far_reward": 2, "alive_reward": 0.5, "effort_penalty": 3, "penalty_cap": 10}
    task = gymnasium.make(NAME, vehicles="exact", reward=weights)
    task.reset(seed=0, options=STILL)
    _, reward, *_, info = task.step(np.float32([0, 0.1, 0]))
    assert info["far_reward"] == pytest.approx(2 * math.exp(-0.5), 1e-3) and info["alive_reward"] == 0.5
    assert info["effort_penalty"] == pytest.approx(0.03) and info["change_penalty"] == pytest.approx(0.001)
    assert reward == info.pop("built_in_reward")
    earned, charged = (sum(info[key] for key in info if key.endswith(end)) for end in ("_reward", "_penalty"))
    assert reward == pytest.approx(0.1 * (earned - charged))
    with pytest.raises(InputError, match="did you mean height_reward"):
        gymnasium.make(NAME, reward={"hight_reward": 1})


@pytest.mark.parametrize(
    ("name", "vehicles", "charged"), [(NAME, "exact", 0.3), (NAME, "wide", 0), (NAME.replace("v1", "v0"), "exact", 0)]
)
def test_full_thrust_is_charged_for_on_a_single_vehicle(name, vehicles, charged):
    task = gymnasium.make(name, vehicles=vehicles)
    task.reset(seed=0, options=STILL)
    assert task.step(np.float32([1, 0, 0]))[4]["headroom_penalty"] == pytest.approx(charged, abs=0.02)
    assert task.step(np.float32([-0.5, 0, 0]))[4]["headroom_penalty"] == 0


def test_reset_starts_where_it_is_told_and_info_has_the_true_state():
    task = gymnasium.make(NAME, vehicles="exact")
    options = {"position_w": [1, -1, 2], "velocity_w": [0.5, 0, 0], "attitude": [0.8, 0, 0, 0.6], "wind_w": [0, 0.1, 0]}
    _, first = task.reset(seed=0, options=options)
    for _ in range(10):
        *_, info = task.step(np.zeros(3, np.float32))
    for key, value in options.items():
        np.testing.assert_allclose(first[key], value, atol=1e-6)
    drifted_w = [1 + 0.5 * 0.2, -1 + 0.981 * 0.2**2 / 2]
    np.testing.assert_allclose(info["position_w"][:2], drifted_w, atol=0.002)
    np.testing.assert_allclose(info["error_w"], info["position_w"] - [0, 0, 1.5], atol=1e-6)
    assert (first["time_s"], info["time_s"], info["lost"]) == (0, 0.2, False)


def test_the_vector_form_takes_a_start_for_each_vehicle_and_resets_those_of_a_mask():
    tasks = DictInfoToList(gymnasium.make_vec(NAME, 2, vehicles="exact"))
    _, infos = tasks.reset(seed=0, options={"position_w": [[1, 0, 1], [0, 1, 2]]})
    assert [info["position_w"].tolist() for info in infos] == [[1, 0, 1], [0, 1, 2]]
    tasks.step(np.zeros((2, 3)))
    _, infos = tasks.reset(options={"reset_mask": np.array([False, True]), "position_w": [0, 0, 1]})
    assert [info["time_s"] for info in infos] == [0.02, 0] and infos[1]["position_w"].tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"position": [0, 0, 1]}, "Give some of: position_w"),
        ({"position_w": [1]}, "not 3 numbers"),
        ({"position_w": 1}, "not 3 numbers"),
        ({"velocity_w": [0, math.nan, 0]}, "not 3 numbers"),
        ({"position_w": [0, 0, 0]}, "already lost"),
        ({"attitude": [0, 1, 0, 0]}, "already lost"),
        ({"attitude": [0, 0, 0, 0]}, "unit length"),
        ({"wind_w": [0, 0, 1]}, "not level"),
    ],
)
def test_reset_refuses_what_it_cannot_honour(options, cause):
    with pytest.raises(InputError, match=cause):
        gymnasium.make(NAME, vehicles="exact").reset(options=options)


def test_a_function_that_is_not_compiled_still_gives_the_reward_and_says_so(without_numba):
    with pytest.warns(UserWarning, match=r"plain Python.*flightrt\[numba\]"):
        task = gymnasium.make(NAME, vehicles="exact", reward=mine)
    task.reset(seed=0, options=STILL)
    assert task.step(np.float32([0.1, 0, 0]))[1] == pytest.approx(math.exp(-0.5) - 0.01 + 1, 1e-4)


@pytest.mark.heavy
def test_numba_gives_the_same_rewards_as_python_or_the_reason_that_it_cannot():
    numba = pytest.importorskip("numba")
    tasks = gymnasium.make_vec(NAME, 8).unwrapped
    tasks.reset(seed=0)
    tasks.step(np.full((8, 3), 0.2))
    states, weights = tasks._batch.states, {"all": 1}
    told = []
    compiled, decorated = (OwnReward(function, states, pytest.fail) for function in (mine, numba.njit(mine)))
    plain = OwnReward(lambda state: weights["all"] * mine(state), states, told.append)
    assert len(told) == 1 and "numba cannot compile it" in told[0]
    np.testing.assert_allclose([compiled(states), decorated(states)], [plain(states)] * 2, rtol=1e-12)
    with pytest.raises(InputError, match="IndexError"):
        OwnReward(lambda state: state.position_w[3], states, told.append)(states)


@pytest.mark.parametrize("compiled", [False, pytest.param(True, marks=pytest.mark.heavy)])
def test_a_function_may_work_in_place_and_invert_a_flag(compiled, request, recwarn):
    def higher(state):
        error_w = state.error_w
        error_w[2] -= 0.3
        return error_w[2] * ~state.lost

    pytest.importorskip("numba") if compiled else request.getfixturevalue("without_numba")
    task = gymnasium.make(NAME, vehicles="exact", reward=higher)
    task.reset(seed=0, options=STILL)
    _, reward, *_, info = task.step(np.zeros(3, np.float32))
    assert (reward, info["error_w"][2]) == pytest.approx((-0.3, 0), abs=0.01)
    assert any("plain Python" in str(warning.message) for warning in recwarn) != compiled


@pytest.mark.heavy
def test_a_function_that_numba_gets_wrong_runs_as_python():
    pytest.importorskip("numba")
    power = -2
    task = gymnasium.make(NAME, vehicles="exact", reward=lambda state: 10**power + state.time_s)
    task.reset(seed=0, options=STILL)
    with pytest.warns(UserWarning, match=r"numba gives 0\.02 where Python gives 0\.03"):
        rewards = [task.step(np.zeros(3, np.float32))[1] for _ in range(2)]
    assert rewards == pytest.approx([0.03, 0.05])


@pytest.mark.parametrize(
    ("body", "is_symmetric"),
    [
        ("-1000 * np.linalg.norm(state.error_w) - np.abs(state.action).sum() - state.rotors.max()", True),
        ("-1.0 * (np.linalg.norm(state.error_w) > 2.5)", True),
        ("-np.abs(state.error_w - [0, 0.05, 0]).sum()", False),
        ("state.built_in_reward - (np.linalg.norm(state.position_w - [0.7, 0.5, 1.5]) < 0.3)", False),
    ],
)
def test_a_reward_is_scaled_so_that_crashing_never_pays_and_keeps_only_mirrors_that_it_has(
    body, is_symmetric, crazyflie, without_numba, tmp_path
):
    task = make_task("thrust_rates", crazyflie, {"vehicles": "exact", "path_share": 0})
    survey = survey_reward(task, RewardFile(tmp_path / "r.py", source(body).encode()))
    assert survey.is_symmetric == is_symmetric
    tasks = gymnasium.make_vec(NAME, 2, vehicles="exact").unwrapped
    tasks.reset(seed=0, options=STILL | {"position_w": (0, 0, 1.5)})
    tasks._batch.states["lost"][1] = True
    hovering, lost = survey.score(tasks._batch.states)
    assert 0.09 < hovering < 0.13 and lost < -0.3


@pytest.mark.heavy
def test_a_run_carries_on_only_with_the_reward_that_it_began_with(cli, monkeypatch, without_numba):
    monkeypatch.setattr(learning, "VALIDATION_EPISODES", 1)
    words = "train", "-o", "a", "--json", "--set=vehicles=exact", "--set=path_share=0", *BRIEF_OPTIONS
    Path("r.py").write_bytes(b"\xef\xbb\xbf" + source("state.position_w[0]").replace("\n", "\r\n").encode())
    _, out, error = cli(*words, "--reward", Path("r.py").absolute())
    assert json.loads(out)["resumed_from"] == 0 and "plain Python" in error and "no mirrors" in " ".join(error.split())
    assert b"--reward r.py " in Path("a/sac.onnx").read_bytes()
    assert json.loads(cli(*words, "--reward=r.py")[1])["resumed_from"] == 512
    assert "another own_reward" in cli(*words)[2]
    Path("r.py").write_text(source("0"))
    error = " ".join(cli(*words, "--reward=r.py", "--set=far_reward=1")[2].split())
    assert "--reward file as it was then" in error and "same in every state" in error
    assert "far_reward has no effect" in error


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("def reward(state)\n", "SyntaxError: expected ':' (line 1)"),
        ("import absent\n", "No module named 'absent' (line 1)"),
        ("reward = 1\n", "no function named reward"),
        ("def reward(state, action): return 0\n", "missing 1 required"),
        (source("state.position"), "Did you mean: 'position_w'"),
        (source("state.error_w"), "The reward failed: TypeError"),
        (source("np.nan"), "The reward is nan"),
    ],
)
def test_a_reward_that_fails_is_refused_before_anything_is_written(cli, text, cause, without_numba):
    Path("r.py").write_text(text)
    status, _, error = cli("train", "-o", "a", "--reward=r.py", "--set=vehicles=exact", "--set=path_share=0")
    assert status == 2 and cause in " ".join(error.split()) and not Path("a").exists()


@pytest.mark.heavy
def test_an_actor_learns_what_a_negative_reward_of_any_size_asks_for(cli):
    Path("r.py").write_text(source("-300 * np.linalg.norm(state.error_w - np.array([0.0, 0.0, 0.3]))"))
    assert cli("train", "-o", "a", "--reward=r.py")[0] == 0
    flight = json.loads(cli("run", "--policy=a/sac.onnx", "--lockstep", "--no-fallback", "--duration=8", "--json")[1])
    assert flight["rmse_m"] == pytest.approx(0.3, abs=0.08)


@pytest.mark.heavy
def test_on_one_weak_vehicle_an_actor_learns_its_height_without_chattering(cli):
    Path("r.py").write_text(source("np.exp(-np.linalg.norm(state.error_w - np.array([0, 0, 0.3])) / 0.2)"))
    cli("train", "-o", "a", "--reward=r.py", "--steps=160000", "--set=checkpoints=1", "--set=vehicles=near")
    flight = json.loads(cli("run", "--policy=a/sac.onnx", "--lockstep", "--no-fallback", "--duration=8", "--json")[1])
    assert flight["rmse_m"] == pytest.approx(0.3, abs=0.08) and flight["max_tilt_deg"] < 3
