"""From nothing to a first action, in a new process: `load_actor` beside importing ONNX Runtime and opening a session.

They take turns. Each time includes importing numpy, and all bytecode is on disk, as it is after `pip install`.
"""

import os
import statistics
import subprocess
import sys

import onnx
import pytest

from benchmarks.goals import Miss
from flightrt.policies.bundled import find_policy
from tests.compiler.models import mlp

ROUNDS = 15
FIRST_LOAD = Miss(0.39, "a first load imports onnx and LLVM, and compiles")
TIMED = "import sys, time; start = time.perf_counter(); {}; print(time.perf_counter() - start)"
OURS = (
    "import flightrt, numpy; actor = flightrt.load_actor(sys.argv[1]); actor(numpy.zeros(actor.observation_size, 'f'))"
)
THEIRS = (
    "import numpy, onnxruntime; session = onnxruntime.InferenceSession(sys.argv[1]); port = session.get_inputs()[0]; "
    "session.run(None, {port.name: numpy.zeros((1, port.shape[1]), 'f')})"
)


@pytest.mark.parametrize("widths", [None, (48, 512, 256, 128, 12)], ids=["sac.onnx", "48-512-256-128-12"])
def test_load_beside_a_session(widths, record, goal, tmp_path, request):
    path = tmp_path / "policy.onnx" if widths else find_policy("sac.onnx")
    if widths:
        onnx.save(mlp(widths, "Elu"), path)
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(tmp_path / "bytecode")}

    def milliseconds(program, turn):
        cache = {"FLIGHTRT_CACHE_DIR": str(tmp_path / f"cache {turn}")}
        command = [sys.executable, "-c", TIMED.format(program), path]
        return 1e3 * float(subprocess.run(command, env=environment | cache, stdout=subprocess.PIPE, check=True).stdout)

    rounds = [[milliseconds(program, turn) for program in (OURS, OURS, THEIRS)] for turn in range(1 + ROUNDS)]
    first, repeated, session = map(statistics.median, zip(*rounds[1:], strict=True))
    for name, ours in {"first": first, "repeated": repeated}.items():
        row = {"policy": request.node.callspec.id, "load": name, "flightrt": ours, "ONNX Runtime": session}
        record("To the first action in a new process (ms, median)", row | {"lead": session / ours})
    goal.at_least(session / repeated, 1)
    goal.at_least(session / first, 1, FIRST_LOAD)
