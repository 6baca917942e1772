"""`flightrt run` in real time, as a user starts it."""

import json
import statistics
import subprocess
import sys
import time
from contextlib import closing

import psutil
import pytest

from benchmarks.plain_loop import backend_flight, fly_plainly, plain_flight
from flightrt.runtime.realtime import realtime

COMMAND = [sys.executable, "-m", "flightrt"]
RUN = [*COMMAND, "run", "--policy", "sac.onnx", "--wind", "composite", "--json"]


def run(*arguments):
    return json.loads(subprocess.run([*RUN, *map(str, arguments)], stdout=subprocess.PIPE, check=True).stdout)


def cell(times):
    return " / ".join(f"{times[key]:.2f}" if times[key] < 1 else f"{times[key]:.1f}" for key in ("p50", "p99", "max"))


def row(name, result):
    return {"flight": name, "tick": cell(result["tick_us"]), "wake-up": cell(result["wake_us"])} | {
        "Hz": result["achieved_rate_hz"],
        "missed": result["deadline_misses"],
        "PID ticks": result["fallback_ticks"],
        "longest gap (ms)": result["longest_gap_ms"],
    }


TITLE = "20 s in wind, in real time (us, p50 / p99 / worst)"


@pytest.mark.parametrize("rate_hz", [250, 500, 1000])
def test_tick_wake_up_and_rate(rate_hz, record):
    result = run("--rate", rate_hz)
    record(TITLE, row(f"native, {rate_hz} Hz", result))
    assert result["completed"] and result["wake_us"]["p50"] < 5
    without_stalls = result["achieved_rate_hz"] * (1 + result["skipped_ticks"] / result["ticks"])
    assert without_stalls == pytest.approx(rate_hz, rel=0.001)
    if rate_hz == 500:
        assert result["tick_us"]["p50"] <= 20 and result["tick_us"]["p99"] <= 100
        plain = fly_plainly(rate_hz, 20)
        record(TITLE, row("time.sleep and ONNX Runtime, 500 Hz", plain))
        assert plain["tick_us"]["p50"] >= 2 * result["tick_us"]["p50"]


@pytest.mark.parametrize("arguments", [("--backend", "onnxruntime"), ("--inject", "hang@2")], ids=" ".join)
def test_through_a_worker(arguments, record):
    result = run(*arguments)
    record(TITLE, row(" ".join(arguments), result))
    assert result["completed"]


def test_a_worker_costs_little_more_than_its_backend_in_process(record, goal):
    """It needs a spare core. The flights take turns, and each figure is the median of its flights' p50 ticks."""
    flights = {
        "in the worker": lambda: backend_flight("onnxruntime", False, 2),
        "in-process, with its caches warmed": lambda: backend_flight("onnxruntime", True, 2),
        "time.sleep and ONNX Runtime": lambda: plain_flight(500, 2),
    }
    ticks_us = {name: [] for name in flights}
    for _ in range(5):
        for name, make in flights.items():
            with closing(make()) as flight, realtime():
                ticks_us[name].append(flight.fly().statistics.tick_time.percentiles().p50)
    row = {name: statistics.median(times) for name, times in ticks_us.items()}
    worker, warmed, plain = row.values()
    record(
        "A tick on ONNX Runtime at 500 Hz (us)", row | {"over warmed": worker / warmed, "over plain": worker / plain}
    )
    goal.at_most(worker / min(warmed, plain), 1.3)


@pytest.mark.parametrize(
    ("arguments", "limit_s"), [([*RUN, "--duration", "0.02"], 2), ([*COMMAND, "--help"], 0.3)], ids=["run", "help"]
)
def test_start_up(benchmark, arguments, limit_s):
    """For `run`, the whole of a ten-tick flight, which is more than the time to its first tick."""
    benchmark.pedantic(subprocess.run, (arguments,), {"capture_output": True, "check": True}, rounds=5, warmup_rounds=1)
    assert benchmark.stats["median"] < limit_s


def test_memory_is_small_and_flat(record):
    flight = psutil.Popen([*RUN, "--duration", "70"], stdout=subprocess.DEVNULL)
    sizes_mb = []
    for pause_s in (5, 60):
        time.sleep(pause_s)
        sizes_mb.append(flight.memory_info().rss / 1e6)
    assert flight.wait() == 0
    record("The control process (resident MB)", {"after 5 s": sizes_mb[0], "after 65 s": sizes_mb[1]})
    assert sizes_mb[1] < 300 and sizes_mb[1] - sizes_mb[0] < 0.5


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_hil_on_an_emulated_board(precision, record, tmp_path):
    policy = "sac.onnx" if precision == "fp32" else tmp_path / "int8.onnx"
    if precision == "int8":
        subprocess.run([*COMMAND, "quantize", "sac.onnx", "-o", policy], capture_output=True, check=True)
    command = [*COMMAND, "hil", "--policy", policy, "--wind", "composite", "--json"]
    board, host = (
        json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout),
        run("--policy", policy, "--lockstep"),
    )
    record(
        "`flightrt hil`, 20 s in wind on an emulated Crazyflie",
        {"precision": precision, "RMSE (m)": f"{board['rmse_m']:.4f}", "on the host": f"{host['rmse_m']:.4f}"}
        | {
            "ticks a second": round(board["board"]["ticks_per_s"]),
            "estimated tick (us)": round(board["tick_us"]["p50"]),
        },
    )
    assert board["completed"] and board["board"]["ticks_per_s"] >= 300
    assert board["rmse_m"] == pytest.approx(host["rmse_m"], rel=0.05)
