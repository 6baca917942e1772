"""Gradient steps a second against stable-baselines3 and SBX, and whole runs against those of flightrt 0.1.0."""

import json
import os
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import sbx
import stable_baselines3
import torch
from stable_baselines3.common.logger import Logger

from benchmarks.goals import Miss
from flightrt.training.config import make_config
from flightrt.training.learner.algorithms import ALGORITHMS
from flightrt.vehicle.airframe import find_airframe

HALF_THE_STUDY_M = 0.066
BUDGET_S = 180
FILLED_STEPS = 2048
ROOT, RELEASED = Path(__file__).parents[1], "464b166"
SEEDS = range(3)
LADDER = (100_000, 150_000, 200_000, 300_000, 450_000, 700_000)
FLIGHTS = {
    "Crazyflie in wind": [["--wind=composite"]],
    "Three flawed vehicles": [["--realistic", f"--airframe={name}"] for name in ("crazyflie", "x500", "racer")],
}
WIDER = "today's actor learns paths and a wider range of vehicles, at some cost in these hovers"
KNOWN_ERRORS = {(None, "Three flawed vehicles"): Miss(1.07, WIDER)}
KNOWN_TIMES = {
    (200_000, "Crazyflie in wind"): Miss(0.92, WIDER),
    (200_000, "Three flawed vehicles"): Miss(0.98, WIDER),
}
OWN_REWARD = """
import numpy as np

def reward(state):
    distance_m = np.linalg.norm(state.error_w)
    change = np.sum((state.action - state.previous_action) ** 2)
    return np.exp(-distance_m) + np.exp(-distance_m / 0.1) - 0.1 * change - 0.01 * np.sum(state.rates_b**2)
"""


def flightrt(*arguments, checkout=ROOT):
    command = [sys.executable, "-m", "flightrt", *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False, cwd=checkout).stdout)


def timed_run(folder, *arguments, checkout=ROOT):
    start = time.perf_counter()
    policy = flightrt("train", "-o", folder, *arguments, checkout=checkout)["policy"]
    return time.perf_counter() - start, policy


@pytest.fixture(scope="module")
def two_cores():
    allowed = os.sched_getaffinity(0)
    if len(allowed) < 2:
        pytest.skip("needs two cores")
    os.sched_setaffinity(0, sorted(allowed)[:2])
    yield
    os.sched_setaffinity(0, allowed)


@pytest.fixture(scope="module")
def runs(two_cores, tmp_path_factory):
    """`runs(is_released, steps)` gives the mean seconds over the seeds, and the actors. None is the default run."""
    released = tmp_path_factory.mktemp("released")
    archive = subprocess.run(["git", "archive", RELEASED, "flightrt"], cwd=ROOT, stdout=subprocess.PIPE, check=True)
    subprocess.run(["tar", "-x", "-C", released], input=archive.stdout, check=True)
    subprocess.run([sys.executable, "-m", "compileall", "-q", released], check=True)

    @cache
    def run(is_released, steps):
        shorter = ["--steps", steps, "--set=checkpoints=2"] if steps else []
        checkout = released if is_released else ROOT
        done = [timed_run(tmp_path_factory.mktemp("run"), "--seed", n, *shorter, checkout=checkout) for n in SEEDS]
        return np.mean([seconds for seconds, _ in done]), [policy for _, policy in done]

    return run


def error_m(policies, flights):
    """Today's code flies all the actors, on episodes that none has seen. A lost flight counts as one metre."""
    scored = (flightrt("evaluate", "--episodes=30", *words, "--policy", *policies)["results"] for words in flights)
    results = [result for some in scored for result in some]
    return np.mean([(one["rmse_m"] or 0) * one["completion"] + 1 - one["completion"] for one in results])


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


def test_the_default_run_is_no_longer_than_that_of_the_first_release(runs, record, goal):
    (before_s, _), (now_s, _) = runs(True, None), runs(False, None)
    record("The default run on two cores, in seconds", {"0.1.0": before_s, "Now": now_s, "Share": now_s / before_s})
    goal.at_most(now_s / before_s, 1)


@pytest.mark.parametrize("flights", FLIGHTS)
@pytest.mark.parametrize("steps", [200_000, None], ids=["short", "default"])
def test_it_reaches_the_first_releases_error_in_half_its_time(steps, flights, runs, record, goal):
    """Ever longer runs, whose other settings are the defaults, until one is as good. The last is the default run."""
    before_s, policies = runs(True, steps)
    before_m = error_m(policies, FLIGHTS[flights])
    for length in (*LADDER, None):
        now_s, policies = runs(False, length)
        if (now_m := error_m(policies, FLIGHTS[flights])) <= before_m:
            break
    row = {"Flights": flights, "0.1.0: steps": steps or "default", "0.1.0: mm": 1e3 * before_m, "0.1.0: s": before_s}
    row |= {"Steps": length or "default", "mm": 1e3 * now_m, "s": now_s, "Share": now_s / before_s}
    record("Time to the error of 0.1.0 on two cores, as means of three seeds", row)
    goal.at_most(now_m / before_m, 1, known=KNOWN_ERRORS.get((steps, flights)), noise=0.1)
    if now_m <= before_m:
        goal.at_most(now_s / before_s, 0.5, known=KNOWN_TIMES.get((steps, flights)))


@pytest.mark.parametrize("engine", ["numba", "Python"])
def test_a_users_reward_costs_a_fifth_of_the_speed_at_most(engine, two_cores, tmp_path, record, goal):
    """Whole default runs, with numba's import and its compiling. They take turns, since the machine's pace drifts."""
    pytest.importorskip("numba")
    plain = "SCALE = {'all': 1}\n" + OWN_REWARD.replace("return ", "return SCALE['all'] * ")  # numba takes no dict
    (file := tmp_path / "reward.py").write_text(OWN_REWARD if engine == "numba" else plain)
    turns = [(), ("--reward", file), ("--reward", file), ()]
    first, *own, last = (timed_run(tmp_path / str(turn), *options)[0] for turn, options in enumerate(turns))
    cost = 1 - (first + last) / sum(own)
    row = {"Run by": engine, "s": f"{own[0]:.1f}, {own[1]:.1f}", "Built in, s": f"{first:.1f}, {last:.1f}"}
    record("An own reward", row | {"Speed lost": cost})
    if engine == "numba":
        goal.at_most(cost, 0.2)
