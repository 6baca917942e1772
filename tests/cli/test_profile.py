import json
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

from flightrt.compiler.reference import Reference
from flightrt.compiler.signature import find_signature
from flightrt.export.quantize.int8 import quantize
from flightrt.hw_profiles.board import board_names
from flightrt.latency import host
from flightrt.latency.machine import Machine
from flightrt.runtime.backends import cuda
from flightrt.runtime.clock import VirtualClock
from flightrt.runtime.histogram import Percentiles
from flightrt.workflows import profile as profiling
from tests.compiler.models import Sketch, mlp, observations


def names(result):
    return [f"{row['backend']} {row['precision']}" for row in result["results"]]


@pytest.fixture
def no_emulator(monkeypatch):
    monkeypatch.setitem(sys.modules, "unicorn", None)
    monkeypatch.setattr(profiling, "this_machine", lambda: Machine("a laptop", "", {}))


@pytest.fixture
def profile(cli):
    def run(*arguments):
        status, out, errors = cli("profile", "--json", *arguments)
        assert (status, errors) == (0, "")
        return json.loads(out)

    return run


def test_every_backend_and_the_pid_are_measured_beside_the_machine_s_jitter(cli):
    status, out, _ = cli("profile", "--duration", 0.05, "--json")
    result = json.loads(out)
    assert (status, result["budget_us"]) == (0, 4000)
    assert names(result) == ["native fp32", "native int8", "onnxruntime fp32", "onnxruntime-worker fp32", "pid fp32"]
    for row in result["results"]:
        assert (row["basis"], row["fits"]) == ("measured", row["latency_us"] <= 4000)
        for spread in (row["paced_us"], row["back_to_back_us"]):
            assert 0 < spread["p50"] <= spread["p99"] <= spread["p99_9"] <= spread["max"]
    assert result["wake_us"].keys() == {"p50", "p99", "p99_9", "max"}


def test_the_worker_is_roused_before_its_ticks_as_in_flight(cli, monkeypatch):
    roused = []
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    monkeypatch.setattr("flightrt.latency.timer.MonotonicClock", VirtualClock)
    monkeypatch.setattr(host.Worker, "warm_up", lambda worker: roused.append(worker))
    assert cli("profile", "--duration", 0.01, "--rate", 500)[0] == 0
    assert len(roused) == 5 * (sys.platform == "linux")


def test_an_actor_over_the_budget_is_reported_with_status_0(cli, monkeypatch):
    monkeypatch.setattr(host, "paced", lambda *_: (Percentiles(10, 20, 5000, 6000), Percentiles(1, 1, 1, 1)))
    status, out, _ = cli("profile", "--duration", 0.01)
    assert status == 0 and "over (125" in out and "1 ms over the 4 ms budget" in out


def test_a_network_that_does_not_compile_is_still_measured_on_onnx_runtime(cli):
    sketch = Sketch()
    onnx.save(sketch.model(action=sketch("Det", sketch.input("obs", 3, 2, 2))), "odd.onnx")
    result = json.loads(cli("profile", "--policy", "odd.onnx", "--duration", 0.01, "--json")[1])
    assert "native" not in [row["backend"] for row in result["results"]] and "Det" in result["notes"][0]


@pytest.mark.parametrize("board", board_names())
def test_a_board_that_is_away_gets_a_labelled_estimate_in_both_precisions(profile, no_emulator, board):
    result = profile("--target", board)
    assert (result["target"], result["budget_us"], result["wake_us"]) == (board, 4000, None)
    assert [row["precision"] for row in result["results"]] == ["fp32", "int8"]
    for row in result["results"]:
        assert (row["basis"], row["fits"], row["paced_us"]) == ("estimated", True, None)
        assert row["range_us"][0] < row["latency_us"] < row["range_us"][1] and "layers' sizes" in row["method"]
    assert result["max_rate_hz"] >= 500 and result["verdict"].startswith("Estimated")
    assert result["advice"][-1].startswith("Keep fp32")


def test_the_jetson_gets_its_answer_with_no_extra_and_no_tool(tmp_path):
    missing = dict.fromkeys(("unicorn", "ziglang", "capstone", "elftools", "torch"))
    script = f"import sys; sys.modules.update({missing}); from flightrt.cli import main; main()"
    command = [sys.executable, "-c", script, "profile", "--target", "jetson"]
    done = subprocess.run(command, env={"PATH": str(tmp_path), "COLUMNS": "300"}, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    for words in ("Jetson Orin Nano", "estimated", "uncalibrated", "largest safe loop rate", "flightrt[embedded]"):
        assert words in done.stdout


def test_the_study_s_actor_needs_int8_on_a_crazyflie(profile):
    onnx.save(mlp((22, 256, 256, 4)), "sac256.onnx")
    result = profile("--target", "crazyflie", "--policy", "sac256.onnx")
    wide, narrow = result["results"]
    assert wide["fits"] and not wide["time"]["fits"] and narrow["time"]["fits"]
    assert narrow["instructions"] > 72_192 / 2 and "under an emulator" in narrow["method"]
    assert "ms over. What would fit: int8 (" in result["advice"][0] and result["advice"][-1].startswith("Use int8")


def test_a_policy_that_is_in_time_but_has_no_room_does_not_fit(profile, no_emulator):
    onnx.save(mlp((22, 400, 400, 4)), "wide.onnx")
    result = profile("--target", "teensy4", "--policy", "wide.onnx", "--rate", 250)
    assert [row["fits"] for row in result["results"]] == [False, True]
    assert "memory" in result["verdict"] and result["advice"][0].startswith("RAM")


def test_an_int8_policy_has_no_float_row(profile, no_emulator):
    onnx.save(quantize(mlp((5, 16, 2)), observations(20, 5)), "int8.onnx")
    assert names(profile("--target", "pi4", "--policy", "int8.onnx")) == ["native int8"]


@pytest.mark.parametrize("target", ["host", "pi5"])
def test_on_the_board_itself_it_measures(profile, monkeypatch, target):
    board = Machine("Raspberry Pi 5", "raspberrypi,5-model-b brcm,bcm2712", {"governor": "ondemand"})
    monkeypatch.setattr(profiling, "this_machine", lambda: board)
    monkeypatch.setattr(host, "_worker_row", lambda *_: host._Row("onnxruntime-worker", "fp32", id))
    result = profile("--target", target, "--duration", 0.01)
    assert (result["target"], result["conditions"]) == ("pi5", {"governor": "ondemand"})
    assert {row["basis"] for row in result["results"]} == {"measured"}


def test_with_no_gpu_no_time_is_reported(profile, monkeypatch):
    def refuse(_):
        raise RuntimeError("no driver")

    for engine in cuda.ENGINES:
        monkeypatch.setitem(cuda.ENGINES, engine, refuse)
    result = profile("--target", "cuda", "--report", "gpu.html")
    assert (result["results"], result["max_rate_hz"]) == ([], None) and "No CUDA GPU" in result["verdict"]
    assert "Not measured on torch: no driver." in result["notes"] and "<script" not in Path("gpu.html").read_text()


def test_each_gpu_engine_that_works_gets_a_row(profile, monkeypatch):
    # The CPU stands in for the engines, to reach the code that would measure them.
    for engine in cuda.ENGINES:
        monkeypatch.setitem(cuda.ENGINES, engine, lambda model: Reference(model, find_signature(model)))
    monkeypatch.setattr(host, "_worker_row", lambda *_: host._Row("cuda-worker", "fp32", id))
    result = profile("--target", "cuda", "--duration", 0.01)
    assert names(result) == [f"cuda-{engine} fp32" for engine in (*cuda.ENGINES, "worker")]
    assert result["verdict"].startswith("Measured")


def test_an_unknown_target_lists_the_known_ones_as_the_help_does(cli):
    status, out, errors = cli("profile", "--target", "jetsen")
    usage = "".join(cli("profile", "--help")[1].split())
    assert (status, out) == (2, "")
    assert all(name in errors and name in usage for name in ("host", "cuda", *board_names()))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--target", "crazyflie", "--ssh", "board"), "cannot reach a microcontroller"),
        (("--target", "pi4", "--port", "device,115200"), "pi4 is none"),
        (("--ssh-flightrt", "bin/flightrt"), "--ssh HOST"),
        (("--ssh=-V",), "not a host's name"),
        (("--duration", "nan"), "--duration"),
        (("--report", "sac.onnx"), "ends in .html"),
    ],
)
def test_options_that_cannot_work_are_refused(cli, arguments, cause):
    status, out, errors = cli("profile", "--json", *arguments)
    assert (status, out) == (2, "") and cause in errors
