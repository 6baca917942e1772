"""Reading a 30-minute log back, as commands: processor time and peak memory, start-up included."""

import os
import subprocess
import sys

import pytest

COMMAND = [sys.executable, "-m", "flightrt"]
REPORT_BUDGET_S = 20.0
JOBS = {
    "report": ("report",),
    "replay, own policy": ("replay",),
    "replay, int8, with its page": ("replay", "--policy", "int8.onnx", "--report", "replay.html"),
    "quantize --calibration": ("quantize", "sac.onnx", "-o", "again.onnx", "--force", "--calibration"),
}


@pytest.fixture(scope="module", params=[20, 1800], ids=lambda seconds: f"{seconds}s")
def flight(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("log")
    fly = "run", "--lockstep", "--wind", "composite", "--figure-eight", "--duration", str(request.param)
    for arguments in ((*fly, "--log", "flight.mcap"), ("quantize", "sac.onnx", "-o", "int8.onnx", "--force")):
        subprocess.run([*COMMAND, *arguments], cwd=folder, check=True, capture_output=True)
    yield folder, request.param
    (folder / "flight.mcap").unlink()


@pytest.mark.parametrize("job", JOBS)
def test_reading_a_log_back(flight, job, record):
    folder, flown_s = flight
    with subprocess.Popen([*COMMAND, *JOBS[job], "flight.mcap"], cwd=folder, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    spent_s = usage.ru_utime + usage.ru_stime
    size_mb = (folder / "flight.mcap").stat().st_size / 1e6
    peak_mib = usage.ru_maxrss >> (20 if sys.platform == "darwin" else 10)
    record(
        "Flight logs", {"job": job, "flown, s": flown_s, "log, MB": size_mb, "CPU, s": spent_s, "peak, MiB": peak_mib}
    )
    assert status == 0
    if job == "report":
        assert spent_s < REPORT_BUDGET_S and (folder / "flight.html").stat().st_size < 2e6
