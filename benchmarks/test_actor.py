"""`actor(observation)` from Python, beside ONNX Runtime."""

import numpy as np
import pytest

from benchmarks.actors import NETWORKS, SAC, inputs, native
from benchmarks.peers import label, pace, race_onnx_runtime
from benchmarks.timing import from_python, race
from flightrt.compiler.onnx_file import read_model
from flightrt.runtime.backends.backend import make_backend
from tests.compiler.models import PUBLISHED, mlp, observations, published


@pytest.mark.parametrize(("widths", "activation"), NETWORKS, ids=[label(*network) for network in NETWORKS])
def test_fp32_leads_onnx_runtime(widths, activation, paced, record):
    model, rows, actor = mlp(widths, activation), inputs(widths), native(widths, activation)
    np.testing.assert_allclose(actor(rows), make_backend(model, "onnxruntime")(rows), atol=1e-5, rtol=0)
    peers = {
        "native": from_python(actor, rows),
        "worst": from_python(native(widths, activation, worst_case=True), rows),
    }
    times = race_onnx_runtime(peers, model, rows, paced)
    lead, worst_lead = (times["onnxruntime"].p50_us / times[name].p50_us for name in peers)
    record(
        f"fp32 from Python, {pace(paced)} (us, p50 / p99)",
        {"network": label(widths, activation), "native": times["native"], "worst-case input": times["worst"]}
        | {"ONNX Runtime": times["onnxruntime"], "lead": lead, "worst-case lead": worst_lead},
    )
    assert lead >= (4 if paced else 3)


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_policies_lead_onnx_runtime(name, paced, record):
    model = read_model(published(name))
    actor = make_backend(model, "native")
    rows = observations(300, actor.observation_size)
    times = race_onnx_runtime({"native": from_python(actor, rows)}, model, rows, paced)
    lead = times["onnxruntime"].p50_us / times["native"].p50_us
    record(
        f"Published policies from Python, {pace(paced)} (us, p50 / p99)",
        {"file": name, "native": times["native"], "ONNX Runtime": times["onnxruntime"], "lead": lead},
    )
    assert lead >= 2 or not paced


def test_int8_leads_our_fp32(paced, record):
    actors = {"int8": native(SAC, int8=True), "int8, worst-case input": native(SAC, int8=True, worst_case=True)}
    actors |= {"fp32": native(SAC), "fp32, worst-case input": native(SAC, worst_case=True)}
    times = race({name: from_python(actor, inputs(SAC)) for name, actor in actors.items()}, paced)
    lead = times["fp32"].p50_us / times["int8"].p50_us
    record(f"{label(SAC, 'Relu')} from Python (us, p50 / p99)", {"calls": pace(paced), **times, "lead": lead})
    assert lead >= 1.2 or not paced


def test_no_kind_of_observation_is_much_slower(record):
    rows, actor = inputs(SAC), native(SAC, worst_case=True)
    kinds = {"float32": rows, "float64": rows.astype(np.float64), "denormal": rows * np.float32(1e-40)}
    times = race({name: from_python(actor, given) for name, given in kinds.items()}, paced=False)
    record(f"{label(SAC, 'Relu')} with every unit on, back to back (us, p50 / p99)", times)
    assert max(time.p50_us for time in times.values()) < 1.25 * times["float32"].p50_us
