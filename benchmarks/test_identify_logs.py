"""`flightrt identify` as a command, on real logs and on very long ones: processor time and peak memory, with start-up.

FLIGHTRT_FLIGHT_LOGS names a folder, which is searched for .ulg and .BIN files.
"""

import json
import os
from pathlib import Path

import pytest

from benchmarks.usage import measured
from flightrt.identification.readers import MAX_BYTES
from tests.made_up_logs import arducopter_log, csv_text, made_up_flight, px4_log

BUDGET_S, REFUSAL_BUDGET_S, LINEAR_SLACK = 10.0, 2.0, 1.3
FOLDER = os.environ.get("FLIGHTRT_FLIGHT_LOGS")
LOGS = sorted(path for path in Path(FOLDER).rglob("*") if path.suffix.lower() in (".ulg", ".bin")) if FOLDER else []
WRITERS = {"ULog": px4_log, "DataFlash": arducopter_log, "CSV": lambda flight: csv_text(flight).encode()}


def command(folder, *arguments):
    return measured(folder, *arguments, "--json")


def identify(folder, log):
    return command(folder, "identify", log, "-o", "mine.toml", "--report", "mine.html")


@pytest.mark.skipif(not LOGS, reason="FLIGHTRT_FLIGHT_LOGS does not name a folder of real logs")
@pytest.mark.parametrize("log", LOGS or [None], ids=lambda log: log and log.name)
def test_a_real_log_gives_an_airframe_that_flies_or_a_reason(log, tmp_path, record):
    run = identify(tmp_path, log.resolve())
    result = json.loads(run.output)
    flown = run.status == 0 and command(tmp_path, "run", "--policy", "pid", "--airframe", "mine.toml", "--lockstep")
    position = result.get("predictions", {}).get("position", {})
    row = {
        "log": log.name,
        "MB": log.stat().st_size / 1e6,
        "CPU, s": run.cpu_s,
        "flight, s": result.get("fitted_s", ""),
    }
    row["position, over constant velocity's"] = position.get("error_ratio", "")
    row["outcome"] = result["reason"].split(". ")[0] if run.status else "lost" if flown.status else "flies"
    record("Real logs", row)
    assert run.cpu_s < BUDGET_S and run.status in (0, 1) and not (flown and flown.status)


def write_log(kind, path, size_mb):
    bytes_per_s = len(WRITERS[kind](made_up_flight(airborne_s=94, rate_hz=200))) / 100
    path.write_bytes(WRITERS[kind](made_up_flight(airborne_s=size_mb * 1e6 / bytes_per_s, rate_hz=200)))


@pytest.mark.parametrize("kind", WRITERS)
def test_time_and_memory_grow_in_line_with_a_logs_length(kind, tmp_path, record):
    log, runs = tmp_path / "log", []
    for size_mb in (100, 500):
        write_log(kind, log, size_mb)
        runs.append(run := identify(tmp_path, log))
        record("Long logs", {"kind": kind, "MB": log.stat().st_size // 10**6, "CPU, s": run.cpu_s, "MiB": run.peak_mib})
        log.unlink()
    short, long = runs
    assert short.status == long.status == 0
    assert long.cpu_s < 5 * LINEAR_SLACK * short.cpu_s and long.peak_mib < 5 * LINEAR_SLACK * short.peak_mib


def test_a_log_past_the_limit_is_refused_quickly(tmp_path, record):
    with (tmp_path / "log").open("wb") as stream:
        stream.truncate(MAX_BYTES + 1)
    run = identify(tmp_path, "log")
    record("Long logs", {"kind": "refused", "MB": MAX_BYTES // 10**6, "CPU, s": run.cpu_s, "MiB": run.peak_mib})
    assert run.status == 2 and run.cpu_s < REFUSAL_BUDGET_S
