"""Every command and Python entry point, as a whole process, on a small and a large input.

Cold is the first run after installing, with none of flightrt's bytecode on disk. Warm is the run after that.
"""

import os
import resource
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from gymnasium import spaces
from onnx import helper
from stable_baselines3 import SAC

import flightrt
from flightrt.export.writing import write_policy
from flightrt.policies.policy import load_policy
from tests.compiler.models import mlp
from tests.export.trainers import Still, make, save

HIDDEN = {"small": (19,), "large": (410, 290)}
CHECKPOINT_HIDDEN = {"small": [37, 19], "large": [1100, 700]}
STUDY = "calibration_runs = 0\nbaseline = false\nepisodes = 2\nbenchmark_episodes = 2\n"
STUDY += "candidates = 1\nvalidation_seeds = 1\nbenchmark_seeds = 1\n"

# Each row is a command, and what takes the place of its {} for the small input and for the large one.
COMMANDS = {
    "export": ("export checkpoint.zip -o exported.onnx", "", ""),
    "inspect": ("inspect policy.onnx", "", ""),
    "quantize": ("quantize policy.onnx -o int8.onnx", "", ""),
    "compile": ("compile policy.onnx --target pixhawk6c -o firmware", "", ""),
    "profile, measured": ("profile --policy policy.onnx --duration 0.1", "", ""),
    "profile, estimated": ("profile --policy policy.onnx --target pixhawk6c", "", ""),
    "hil": ("hil --policy policy.onnx --target pixhawk6c --duration 0.2", "", ""),
    "run": ("run --policy policy.onnx --wind composite --lockstep {}", "--duration 2", "--duration 90"),
    "run --trajectory": ("run --policy policy.onnx --trajectory path.csv --realistic --lockstep", "", ""),
    "compile --trajectory": ("compile policy.onnx --target pixhawk6c --trajectory path.csv -o firmware", "", ""),
    "identify": ("identify excited.mcap --mass 2 -o mine.toml", "", ""),
    "report": ("report flight.mcap -o flight.html", "", ""),
    "replay": ("replay flight.mcap --policy policy.onnx", "", ""),
    "render": ("render flight.mcap -o flight.gif {}", "--to 0.2", "--speed 75"),
    "evaluate": ("evaluate --policy policy.onnx pid --wind composite {}", "--episodes 2", "--episodes 30"),
    "train": ("train --algo td3 -o out --set checkpoints=1 {}", "--steps 6400", "--steps 64000"),
    "tune": (
        "tune --algo td3 -o out --study study.toml --steps 6400 --set checkpoints=1 {}",
        "--trials 1",
        "--trials 3",
    ),
}
_TIMED = "import time; start = time.perf_counter(); {}; print(time.perf_counter() - start)"
_ACTOR = "import flightrt, numpy; actor = flightrt.load_actor('policy.onnx'); "
_ROWS = _ACTOR + "rows = numpy.random.default_rng(0).normal(size=(10_000, actor.observation_size)); "
_MODULE = "import flightrt, torch; from torch.nn import Linear, ReLU; n = {width}; "
_MODULE += "module = torch.nn.Sequential(Linear(23, n), ReLU(), Linear(n, n), ReLU(), Linear(n, 4)); "
_PATH = "import flightrt, numpy; controller = flightrt.Controller('policy.onnx'); "
_PATH += "rows = numpy.loadtxt('path.csv', delimiter=',', skiprows=1); "
_PATH += "path = flightrt.Trajectory(rows[:, 0], rows[:, 1:]); "
PYTHON = {
    "import flightrt": _TIMED.format("import flightrt"),
    "load_actor": "import flightrt; " + _TIMED.format("flightrt.load_actor('policy.onnx')"),
    "the first call": _ROWS + "row = rows[0]; " + _TIMED.format("actor(row)"),
    "10,000 rows": _ROWS + _TIMED.format("actor(rows)"),
    "Controller": "import flightrt; " + _TIMED.format("flightrt.Controller('policy.onnx')"),
    "its first follow": _PATH + _TIMED.format("controller.follow(path)"),
    "fly, 2 s": "import flightrt; " + _TIMED.format("flightrt.fly('policy.onnx', duration=2, lockstep=True)"),
    "export_actor": _MODULE + _TIMED.format("flightrt.export_actor(module, torch.zeros(23), 'module.onnx')"),
}


def widened(hidden):
    """The bundled actor plus a thousandth of a random network, which makes any size of actor that still hovers."""
    policy = load_policy("sac.onnx")
    graph, contract = policy.model.graph, policy.contract
    extra = onnx.compose.add_prefix_graph(mlp((contract.observation_size, *hidden, contract.action_size)).graph, "x")
    extra.node[0].input[0] = graph.input[0].name
    graph.initializer.extend([*extra.initializer, onnx.numpy_helper.from_array(np.float32(1e-3), "thousandth")])
    graph.node.extend([*extra.node, helper.make_node("Mul", [extra.output[0].name, "thousandth"], ["nudge"])])
    graph.node.append(helper.make_node("Add", [graph.output[0].name, "nudge"], ["actions"]))
    graph.output[0].name = "actions"
    return policy.model, contract


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """Each size's inputs, beside a copy of the package that Python finds before the installed one."""
    folders = {size: tmp_path_factory.mktemp(size) for size in HIDDEN}
    for index, (size, folder) in enumerate(folders.items()):
        shutil.copytree(Path(flightrt.__file__).parent, folder / "flightrt")
        model, contract = widened(HIDDEN[size])
        write_policy(model, folder / "policy.onnx", contract)
        env = Still(spaces.Box(-np.inf, np.inf, (23,)), spaces.Box(0, 20, (4,)))
        save(make(SAC, env, policy_kwargs={"net_arch": CHECKPOINT_HIDDEN[size]}), folder, "checkpoint")
        (folder / "study.toml").write_text(STUDY)
        timed(folder, "-m", "flightrt", *arguments("run", index), "--log", "flight.mcap")
        times_s = np.linspace(0, (5, 90)[index], (17, 90_001)[index])
        path = np.c_[times_s, 0.6 * np.sin(times_s), 0.4 * np.sin(0.7 * times_s), np.ones_like(times_s)]
        np.savetxt(folder / "path.csv", path, delimiter=",", header="t,x,y,z", comments="")
        excite = f"run --excite --lockstep --realistic --airframe x500 --duration {(24, 120)[index]} --log excited.mcap"
        timed(folder, "-m", "flightrt", *excite.split())
    return folders


def arguments(name, index):
    command, *options = COMMANDS[name]
    return shlex.split(command.format(options[index]))


def timed(folder, *command, cold=False):
    """Wall seconds, CPU seconds, and what it printed."""
    for stale in [folder / "out", *(folder.rglob("__pycache__") if cold else ())]:
        shutil.rmtree(stale, ignore_errors=True)
    (folder / "mine.toml").unlink(missing_ok=True)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    start_s, start_cpu_s = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    ran = subprocess.run([sys.executable, *command], cwd=folder, env=environment, capture_output=True, text=True)
    # Status 1 is a verdict, as on an actor that so short a training has not taught to fly.
    assert ran.returncode in (0, 1) and "Traceback" not in ran.stderr, ran.stderr
    return (
        time.perf_counter() - start_s,
        sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start_cpu_s,
        ran.stdout,
    )


def test_help_is_quick(folders, record):
    cold, *warm = (timed(folders["small"], "-m", "flightrt", "--help", cold=not turn) for turn in range(6))
    record("`flightrt --help` (s)", {"cold": cold[0], "warm": min(warm)[0], "warm, CPU": min(warm)[1]})
    assert min(warm)[0] < 0.3


@pytest.mark.parametrize("name", COMMANDS)
def test_command(name, folders, record):
    row = {"command": name}
    for index, (size, folder) in enumerate(folders.items()):
        cold, warm = (timed(folder, "-m", "flightrt", *arguments(name, index), cold=cold) for cold in (True, False))
        row |= {f"{size}, cold": cold[0], f"{size}, warm": warm[0], f"{size}, warm, CPU": warm[1]}
    record("Commands (s, whole process)", row)


@pytest.mark.parametrize("name", PYTHON)
def test_python(name, folders, record):
    row = {"from Python": name}
    for size, folder in folders.items():
        program = PYTHON[name].format(width=CHECKPOINT_HIDDEN[size][0])
        for state in ("cold", "warm"):
            row[f"{size}, {state}"] = f"{1e3 * float(timed(folder, '-c', program, cold=state == 'cold')[2]):,.3f}"
    record("Python entry points (ms, in a new process, with the imports that each sets off)", row)
