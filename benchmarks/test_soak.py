"""`flightrt run --log` for half an hour on a loaded machine, beside an empty loop and a hand-written one.

    pytest benchmarks/test_soak.py

SOAK_SECONDS sets the length. SOAK_LOAD=present starts no busy loops, for a machine whose cores are all busy already.

The three loops run at once, so they meet the same load. Two real-time loops on one core would queue behind each
other, so the flight has one core and its peers another, where they tick out of phase. They change places every few
seconds, since one core may be stalled more than the other.
"""

import itertools
import json
import math
import os
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest
from mcap.reader import make_reader

from benchmarks.soak_peers import RATE_HZ
from benchmarks.test_flight import RUN, cell

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="real-time treatment needs Linux")

DURATION_S = float(os.environ.get("SOAK_SECONDS", 1800))
OWN_LOAD = {"own": True, "present": False}[os.environ.get("SOAK_LOAD", "own")]
TURN_S = min(10, DURATION_S / 10)
SETTLED_S = min(120, DURATION_S / 2)  # by then the ring has been written all the way round
# The recorder holds an index entry for each chunk, which MCAP wants at the end of the file.
MAX_GROWTH_MB = {"control": 1, "recorder": 8}

TITLE = f"{DURATION_S:g} s at {RATE_HZ} Hz in wind with every core loaded (us, p50 / p99 / worst)"
BUSY = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: sum(range(10**6))"


def start(stack, *command, stdout=subprocess.PIPE):
    process = stack.enter_context(subprocess.Popen(command, stdout=stdout, cwd=Path(__file__).parents[1]))
    stack.callback(process.kill)
    return process


def start_peer(stack, name):
    peer = start(stack, sys.executable, "-m", "benchmarks.soak_peers", name)
    assert peer.stdout.readline() == b"ticking\n"
    return peer


def finish(peer):
    peer.terminate()
    return json.loads(peer.stdout.read())


def has_ended(flight, within_s):
    with suppress(subprocess.TimeoutExpired):
        flight.wait(within_s)
    return flight.returncode is not None


def watch(flight, empty, plain):
    """Deal out the cores until the flight ends. Gives samples of each process's resident MB, once it has settled."""
    # With priority, the flight pins itself as it starts. Without it no loop is pinned, as in a real flight.
    pinned, control = os.sched_getparam(empty.pid).sched_priority > 0, psutil.Process(flight.pid)
    while pinned and len(control.cpu_affinity()) > 1:
        assert not has_ended(flight, 0.005)
    ours = control.cpu_affinity()[0]
    theirs = max(os.sched_getaffinity(0) - {ours})
    sizes_mb = {name: [] for name in MAX_GROWTH_MB}
    for flown_s in itertools.count(0, TURN_S):
        if flown_s < DURATION_S - TURN_S / 2:
            for process, core in ((flight, ours), (empty, theirs), (plain, theirs)) if pinned else ():
                os.sched_setaffinity(process.pid, {core})
            ours, theirs = theirs, ours
            if flown_s >= SETTLED_S:
                for name, process in zip(sizes_mb, (control, *control.children()), strict=True):
                    sizes_mb[name].append(process.memory_info().rss / 1e6)
        if has_ended(flight, TURN_S):
            break
    return sizes_mb


def row(name, figures, misses, ticks):
    return {"loop": name, "ticks due": ticks, "missed": misses, "per million": round(1e6 * misses / ticks)} | {
        "wake-up": cell(figures["wake_us"]),
        "tick": cell(figures["tick_us"]) if "tick_us" in figures else "",
        "longest gap (ms)": figures["longest_gap_ms"],
    }


def due(figures):
    return figures["ticks"] + figures["skipped_ticks"]


def test_soak(record, tmp_path):
    log, summary = tmp_path / "soak.mcap", tmp_path / "summary.json"
    with ExitStack() as stack:
        plain, empty = start_peer(stack, "plain"), start_peer(stack, "empty")
        for core in os.sched_getaffinity(0) if OWN_LOAD else ():
            os.sched_setaffinity(start(stack, sys.executable, "-c", BUSY).pid, {core})
        psutil.cpu_percent(percpu=True)
        options = (
            "--realistic",
            "--airframe",
            "x500-ordinary",
            "--rate",
            str(RATE_HZ),
            "--duration",
            str(DURATION_S),
            "--log",
            log,
        )
        flight = start(stack, *RUN, *options, stdout=stack.enter_context(summary.open("wb")))
        sizes_mb = watch(flight, empty, plain)
        busy = psutil.cpu_percent(percpu=True)
        ours, floor, plain_flights = json.loads(summary.read_text()), finish(empty), finish(plain)

    with log.open("rb") as stream:
        span = make_reader(stream).get_summary().statistics
    stalls = [missed for at_ns, missed in floor["stalls"] if span.message_start_time <= at_ns <= span.message_end_time]
    plain_misses, plain_due = sum(each["deadline_misses"] for each in plain_flights), sum(map(due, plain_flights))
    record(TITLE, row("flightrt run --log", ours, ours["deadline_misses"], due(ours)))
    record(TITLE, row(f"empty loop ({len(stalls)} stalls)", floor, sum(stalls), due(ours)))
    plain_name = f"time.sleep and ONNX Runtime ({len(plain_flights) - 1} vehicles lost)"
    record(TITLE, row(plain_name, max(plain_flights, key=due), plain_misses, plain_due))
    for name, sizes in sizes_mb.items():
        record("Resident MB", {"process": name, "once settled": sizes[0], "at the end": sizes[-1], "most": max(sizes)})
    # The two loops meet different stalls, so equals would differ by this standard deviation.
    chance = math.sqrt(2 * sum(missed**2 for missed in stalls))
    record(
        "The soak",
        {"cores busy (%)": busy, "real time": [name for name, granted in ours["realtime"].items() if granted]}
        | {"log (MB)": log.stat().st_size / 1e6, "dropped": ours["log"]["dropped"], "failure": ours["failure"]}
        | {"misses over the empty loop's": f"{ours['deadline_misses'] - sum(stalls):+} (SD by chance {chance:.0f})"},
    )

    assert min(busy) > 95 and ours["realtime"] == floor["realtime"]
    assert ours["completed"] and flight.returncode == 0
    assert (ours["log"]["ticks"], ours["log"]["dropped"]) == (ours["ticks"], 0)
    assert all(max(sizes) - sizes[0] < MAX_GROWTH_MB[name] for name, sizes in sizes_mb.items())
    assert ours["deadline_misses"] <= sum(stalls) + 2 * chance
