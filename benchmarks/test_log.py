"""Reading a 30-minute log back, as commands: processor time and peak memory, start-up included. Then
zooming its report in a browser.
"""

import subprocess
import sys
import time

import numpy as np
import pytest

from benchmarks.usage import measured
from tests.browser import Tab, chromium

COMMAND = [sys.executable, "-m", "flightrt"]
REPORT_BUDGET_S, PAGE_BUDGET_BYTES, ZOOM_BUDGET_MS = 10.0, 6e6, 100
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
    run = measured(folder, *JOBS[job], "flight.mcap")
    size_mb = (folder / "flight.mcap").stat().st_size / 1e6
    record(
        "Flight logs",
        {"job": job, "flown, s": flown_s, "log, MB": size_mb, "CPU, s": run.cpu_s, "peak, MiB": run.peak_mib},
    )
    assert run.status == 0
    if job == "report":
        assert run.cpu_s < REPORT_BUDGET_S and (folder / "flight.html").stat().st_size < PAGE_BUDGET_BYTES


def test_zooming_a_report(flight, record):
    """Each step is a notch of the wheel. Its time is processor time in the page, from the event to the paint."""
    folder, flown_s = flight
    subprocess.run([*COMMAND, "report", "flight.mcap"], cwd=folder, check=True, capture_output=True)
    with chromium() as browser:
        tab, start_s = Tab(browser), time.perf_counter()
        tab.open(folder / "flight.html")
        open_s = time.perf_counter() - start_s
        tools = tab.page.context.new_cdp_session(tab.page)
        tools.send("Performance.enable", {"timeDomain": "threadTicks"})
        tab.point_at("attitude, deg", flown_s / 3)
        tab.page.keyboard.down("Control")
        busy_s, shown_s = [], []
        for turn in [0] + [-120] * 20 + [120] * 20:
            tab.page.mouse.wheel(0, turn)
            tab.settle()
            metrics = tools.send("Performance.getMetrics")["metrics"]
            busy_s.append(next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration"))
            shown_s.append(tab.ask("attitude, deg", "figure.x_range.end - figure.x_range.start"))
    median_ms, worst_ms = np.percentile(np.diff(busy_s) * 1000, [50, 100])
    size_mb = (folder / "flight.html").stat().st_size / 1e6
    row = {"flown, s": flown_s, "page, MB": size_mb, "opens in, s": open_s}
    record("Zooming a report", row | {"a step, CPU ms": median_ms, "the slowest": worst_ms})
    assert min(shown_s) < flown_s / 50 and not tab.problems and median_ms < ZOOM_BUDGET_MS
