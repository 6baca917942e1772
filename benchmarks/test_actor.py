"""`actor(observation)` from Python, beside ONNX Runtime and LiteRT."""

import numpy as np
import pytest

from benchmarks.actors import NETWORKS, NO_VNNI, PUBLISHED_POLICIES, SAC, inputs, native, published_model
from benchmarks.goals import Miss
from benchmarks.litert import litert
from benchmarks.peers import label, pace, race_onnx_runtime
from benchmarks.timing import from_python, race
from flightrt.export.quantize.int8 import quantize
from flightrt.runtime.backends.backend import make_backend
from tests.compiler.models import mlp, observations

_MEMORY = "its fp32 weights outgrow the second-level cache, and reading them is all the time; int8 is the remedy"
MISSES = {
    ("22-400-300-4 Relu", "onnxruntime"): Miss(2.25, _MEMORY),
    ("48-512-256-128-12 Relu", "onnxruntime"): Miss(2.0, _MEMORY),
    ("48-512-256-128-12 Elu", "onnxruntime"): Miss(2.0, _MEMORY),
    ("22-400-300-4 Relu", "fp32", False): Miss(1.95, _MEMORY),
    ("48-512-256-128-12 Relu", "fp32", False): Miss(1.7, _MEMORY),
    ("48-512-256-128-12 Elu", "fp32", False): Miss(1.7, _MEMORY),
    ("48-512-256-128-12 Elu", "fp32", True): Miss(1.85, _MEMORY),
    ("48-512-256-128-12 Elu", "int8", False): Miss(1.85, NO_VNNI),
    ("playground_go1_tf2onnx.onnx", "fp32", False): Miss(1.8, _MEMORY),
    ("rslrl_b2w_lstm.onnx", "fp32", False): Miss(1.5, _MEMORY),
    ("rslrl_b2w_lstm.onnx", "fp32", True): Miss(1.95, _MEMORY),
    ("playground_go1_tf2onnx.onnx", "int8", False): Miss(5.4, NO_VNNI),
    ("playground_go1_tf2onnx.onnx", "int8", True): Miss(5.3, NO_VNNI),
    ("rslrl_b2w_lstm.onnx", "int8", False): Miss(5.1, NO_VNNI),
    ("rslrl_b2w_lstm.onnx", "int8", True): Miss(5.8, NO_VNNI),
}


@pytest.mark.parametrize(("widths", "activation"), NETWORKS, ids=[label(*network) for network in NETWORKS])
def test_shapes_lead_the_fastest_runtime(widths, activation, paced, record, goal):
    name, model, rows = label(widths, activation), mlp(widths, activation), inputs(widths)
    expected, peers = make_backend(model, "onnxruntime")(rows), {}
    np.testing.assert_allclose(native(widths, activation)(rows), expected, atol=1e-5, rtol=0)
    for precision, int8 in (("fp32", False), ("int8", True)):
        peer = litert(model, widths[0], int8)
        np.testing.assert_allclose(peer(rows[:1])[0], expected[0], atol=0.02 if int8 else 1e-5)
        peers[precision] = from_python(native(widths, activation, int8=int8), rows)
        peers[f"LiteRT {precision}"] = from_python(peer, rows[:, None])
    times = race_onnx_runtime(peers, model, rows, paced)
    row = {"network": name} | {peer: times[peer] for peer in (*peers, "onnxruntime")}
    for precision in ("fp32", "int8"):
        rivals = {"onnxruntime", "LiteRT fp32", f"LiteRT {precision}"}
        row[f"{precision} lead"] = min(times[rival].p50_us for rival in rivals) / times[precision].p50_us
    record(f"One action from Python, {pace(paced)} (us, p50 / p99), and the lead over the fastest peer", row)
    for precision in ("fp32", "int8"):
        goal.at_least(row[f"{precision} lead"], 2, MISSES.get((name, precision, paced)))
    if not paced:
        goal.at_least(times["onnxruntime"].p50_us / times["fp32"].p50_us, 3, MISSES.get((name, "onnxruntime")))


@pytest.mark.parametrize("name", PUBLISHED_POLICIES)
def test_published_policies_lead_onnx_runtime(name, paced, record, goal):
    model = published_model(name)
    actor = make_backend(model, "native")
    rows = observations(300, actor.observation_size)
    actors = {"fp32": actor, "int8": make_backend(quantize(model, rows), "native")}
    times = race_onnx_runtime({key: from_python(each, rows) for key, each in actors.items()}, model, rows, paced)
    leads = {f"{key} lead": times["onnxruntime"].p50_us / times[key].p50_us for key in actors}
    row = {"file": name} | {key: times[key] for key in (*actors, "onnxruntime")} | leads
    record(f"Published policies from Python, {pace(paced)} (us, p50 / p99)", row)
    goal.at_least(leads["fp32 lead"], 2, MISSES.get((name, "fp32", paced)))
    goal.at_least(leads["int8 lead"], 6, MISSES.get((name, "int8", paced)))


@pytest.mark.parametrize("int8", [False, True], ids=["fp32", "int8"])
def test_no_kind_of_observation_is_slower(int8, record, goal):
    rows, actor = inputs(SAC), native(SAC, int8=int8)
    kinds = {"normal": rows, "zero": 0 * rows, "huge": 1e30 * rows, "denormal": rows * np.float32(1e-40)}
    peers = {name: from_python(actor, given) for name, given in (kinds | {"float64": rows.astype(float)}).items()}
    peers["every unit on"] = from_python(native(SAC, int8=int8, all_active=True), rows)
    times = race(peers, paced=False)
    record(f"{label(SAC, 'Relu')}, back to back (us, p50 / p99)", {"weights": actor.precision} | times)
    goal.at_most(max(time.p50_us for time in times.values()) / times["normal"].p50_us, 1.1)
