"""Graphs for the C emitter, and a way to run its C on this computer."""

import shutil
import subprocess
from dataclasses import dataclass
from functools import cache

import numpy as np
import onnx
import pytest

from flightrt.compiler.c.network import emit_network
from flightrt.compiler.frontend.importer import import_graph
from flightrt.compiler.graph import Graph
from flightrt.export.quantize.int8 import quantize
from flightrt.runtime.backends.native import NativeBackend
from tests.compiler.models import Sketch, integer_layer, mlp, observations, published, recurrent_actor
from tests.compiler.random_graphs import random_model

STRICT = ("-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wdouble-promotion", "-Werror")
SANITIZED = ("-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all")


@dataclass(frozen=True)
class Case:
    """A graph, observations to give it in turn, and the host's actions for them."""

    name: str
    graph: Graph
    rows: np.ndarray
    expected: np.ndarray

    def check(self, actions):
        actions = np.reshape(actions, self.expected.shape)
        # With int8 weights every bit has to agree, unless a layer stayed float and is summed in another order.
        exact = self.graph.quantized and all(layer.weights.dtype == np.int8 for layer in self.graph.layers)
        scale = np.abs(self.expected[np.isfinite(self.expected)]).max(initial=1)
        np.testing.assert_allclose(actions, self.expected, rtol=0, atol=0 if exact else 1e-5 * scale, err_msg=self.name)


def case(name, model, rows=None):
    graph = import_graph(model)
    if rows is None:
        rows = observations(8, graph.observation.size)
        rows[2, -1], rows[5, 0] = np.nan, -np.inf
        rows[6] *= 100 if graph.quantized else 2  # enough to saturate
    return Case(name, graph, rows.astype(np.float32), NativeBackend(graph)(rows).reshape(len(rows), -1))


def both_precisions(name, model):
    plain = case(name, model)
    return [plain, case(f"{name} in int8", quantize(model, observations(20, plain.graph.observation.size, seed=2)))]


@cache
def random_cases(seeds=range(2000, 2006)):
    return [each for seed in seeds for each in both_precisions(f"seed {seed}", random_model(seed))]


@cache
def awkward_cases():
    """Widths on each side of the kernels' blocks and loops."""
    shapes = [
        ((1, 1, 2, 3, 1), "Relu"),
        ((7, 33, 66, 15), "Relu"),
        ((199, 68, 25, 5), "Elu"),
        ((135, 9, 4), "Identity"),
    ]
    return [each for shape in shapes for each in both_precisions(str(shape), mlp(*shape))]


@cache
def recurrent_cases():
    return [each for kind in ("RNN", "GRU", "LSTM") for each in both_precisions(kind, recurrent_actor(kind, size=13))]


@cache
def extreme_cases():
    rng, cases = np.random.default_rng(0), []
    for outputs, inputs in ((7, 511), (9, 23)):
        weights = rng.integers(-128, 128, (outputs, inputs)).astype(np.int8)
        weights[:6] = np.array([-128, -128, 127, -128, -128, 0])[:, None]
        rows = np.array(
            [[-32768] * inputs, [32767] * inputs, [1e30] * inputs, rng.integers(-32768, 32768, inputs) + 0.5]
        )
        cases.append(case(f"{inputs} integers at full scale", integer_layer(weights), rows))

    op = Sketch()
    hidden = op("Gemm", op("Neg", op("Sqrt", op.input("obs", 1, 3))), np.ones((3, 2)), np.array([5.0, -5.0]))
    cases.append(case("NaN into a ReLU", op.model(action=op("Relu", hidden)), np.array([[1, 1, 1], [1, -1, 1]])))
    op = Sketch()
    x = op("Round", op.input("obs", 1, 6))
    outputs = op("Concat", x, op("ReduceMax", op("Log", x)), op("Min", x, np.array([np.inf] * 5 + [0.0])), axis=1)
    rows = np.array([[0.5, 1.5, 2.5, 3.49, 4, 7.5], [-0.5, -1.5, -2.5, 0, 1, 2], [0, 0, 0, 0, 0, 0]])
    return [*cases, case("ties, NaN and infinity", op.model(action=outputs), rows)]


@cache
def published_cases():
    raptor = both_precisions("RAPTOR", onnx.load(published("quad_raptor.onnx")))
    return [*raptor, both_precisions("B2W", onnx.load(published("rslrl_b2w_lstm.onnx")))[1]]


FAMILIES = (random_cases, awkward_cases, recurrent_cases, extreme_cases, published_cases)


def run_c(folder, files, command, given=b""):
    """Build `files` by `command`, and give what the program prints."""
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    for name, text in files.items():
        (folder / name).write_text(text)
    units = [name for name in files if name.endswith(".c")]
    subprocess.run([*command, *STRICT, *units, "-lm", "-o", "program"], cwd=folder, check=True)
    # The program allocates nothing, and the leak checker does not work in every container.
    quiet = {"ASAN_OPTIONS": "detect_leaks=0"}
    return subprocess.run([folder / "program"], input=given, stdout=subprocess.PIPE, env=quiet, check=True).stdout


def check_on_host(cases, core, command, folder):
    """One program holds all of `cases`, which also shows that networks can be linked side by side."""
    files, calls = {}, []
    for index, each in enumerate(cases):
        name = f"net{index}"
        network, prefix = emit_network(each.graph, name, core), name.upper()
        files |= {f"{name}.h": network.header, f"{name}.c": network.source}
        state = f"static float state[{prefix}_STATE_SIZE];" if each.graph.state.size else ""
        calls.append(f"""
            for (int row = 0; row < {len(each.rows)}; row++) {{
                float observation[{prefix}_OBSERVATION_SIZE], action[{prefix}_ACTION_SIZE];
                {state}
                if (!fread(observation, sizeof observation, 1, stdin)) return 1;
                {name}_infer(observation, action{", state, state" if state else ""});
                fwrite(action, sizeof action, 1, stdout);
            }}""")
    includes = "".join(f'#include "{name}"\n' for name in files if name.endswith(".h"))
    files["main.c"] = f"#include <stdio.h>\n{includes}int main(void) {{ {''.join(calls)} }}\n"
    printed = np.frombuffer(run_c(folder, files, command, b"".join(each.rows.tobytes() for each in cases)), np.float32)
    ends = np.cumsum([each.expected.size for each in cases])
    for each, actions in zip(cases, np.split(printed, ends[:-1]), strict=True):
        each.check(actions)
