"""Gradient steps a second against stable-baselines3 and SBX, and the time from nothing to a good actor."""

import json
import os
import subprocess
import sys
import time

import gymnasium
import pytest
import sbx
import stable_baselines3
import torch
from stable_baselines3.common.logger import Logger

from flightrt.training.config import make_config
from flightrt.training.learner.algorithms import ALGORITHMS
from flightrt.vehicle.airframe import find_airframe

HALF_THE_STUDY_M = 0.066
BUDGET_S = 180
FILLED_STEPS = 2048


@pytest.fixture
def one_core():
    """JAX spreads over every core that it is given."""
    allowed, threads = os.sched_getaffinity(0), torch.get_num_threads()
    torch.set_num_threads(1)
    tasks = lambda: map(int, os.listdir("/proc/self/task"))  # noqa: E731, PTH208
    for task in tasks():
        os.sched_setaffinity(task, {min(allowed)})
    yield
    for task in tasks():
        os.sched_setaffinity(task, allowed)
    torch.set_num_threads(threads)


def ours(algo, width, mirror):
    changes = {"hidden": (width, width), "critic_scale": 1, "mirror": mirror, "hints": False}
    changes |= {"learning_starts": FILLED_STEPS}
    learner = ALGORITHMS[algo](make_config(algo, "thrust_rates", find_airframe("crazyflie"), changes=changes), 0)
    learner.learn_until(FILLED_STEPS)
    return lambda steps: learner.train(steps)


def peer(library, algo, width):
    # Each gets the actor update on every second step that ours has, where it has such a setting.
    delay = {} if (library, algo) == (stable_baselines3, "sac") else {"policy_delay": 2}
    model = getattr(library, algo.upper())(
        "MlpPolicy",
        gymnasium.make("flightrt/Hover-v1"),
        learning_starts=FILLED_STEPS,
        buffer_size=FILLED_STEPS,
        policy_kwargs={"net_arch": [width, width]},
        device="cpu",
        **delay,
    )
    model.set_logger(Logger(None, []))
    model.learn(FILLED_STEPS)
    return lambda steps: model.train(gradient_steps=steps, batch_size=256)


@pytest.mark.parametrize("width", [64, 256])
@pytest.mark.parametrize("algo", ["sac", "td3"])
def test_gradient_steps_are_twice_as_quick_as_the_quickest_peers(algo, width, one_core, record):
    """Batch 256, sampling included. Steps are taken 64 to a call, which suits SBX."""
    peers = {
        "flightrt": ours(algo, width, mirror=True),
        "not mirrored": ours(algo, width, mirror=False),
        "SBX": peer(sbx, algo, width),
        "stable-baselines3": peer(stable_baselines3, algo, width),
    }
    rates = dict.fromkeys(peers, 0.0)
    for _ in range(5):
        for name, step in peers.items():
            start = time.perf_counter()
            step(64)
            rates[name] = max(rates[name], 64 / (time.perf_counter() - start))
    lead = rates["flightrt"] / max(rates["SBX"], rates["stable-baselines3"])
    record(
        "Gradient steps a second",
        {"Network": f"{algo} {width}x{width}", **{k: round(v) for k, v in rates.items()}, "Lead": lead},
    )
    assert lead >= 2


def test_a_short_run_halves_the_studys_error_on_four_seeds_of_five(one_core, tmp_path, record):
    """The whole command, loading included. Its actor is then scored on 50 episodes that it has not seen."""

    def flightrt(*arguments):
        command = [sys.executable, "-m", "flightrt", *map(str, arguments), "--json"]
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)

    passes = 0
    for seed in range(5):
        start = time.perf_counter()
        trained = flightrt(
            "train", "--steps", 200_000, "--set=checkpoints=2", "--seed", seed, "-o", tmp_path / f"{seed}"
        )
        seconds = time.perf_counter() - start
        (result,) = flightrt("evaluate", "--policy", trained["policy"], "--wind=composite", "--episodes=50")["results"]
        figures = {"Success": result["success"], "RMSE, m": f"{result['rmse_m']:.4f}"}
        record("From nothing to an actor", {"Seed": seed, "Seconds": seconds, **figures})
        passes += seconds <= BUDGET_S and result["completion"] == 1 and result["rmse_m"] <= HALF_THE_STUDY_M
    assert passes >= 4
