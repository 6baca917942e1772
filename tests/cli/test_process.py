"""The command as a real process, on a real terminal, in real time."""

import os
import pty
import select
import signal
import subprocess
import sys

import psutil
import pytest

from flightrt.vehicle.airframe import BUILT_IN

COMMAND = [sys.executable, "-m", "flightrt"]


@pytest.fixture
def flying(tmp_path):
    """A flight whose worker has hung, with its worker and its status line. Nothing in it depends on speed."""
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        [*COMMAND, "run", "--duration", "100000", "--lockstep", "--inject", "hang@0.5"],
        stdout=subprocess.PIPE,
        stderr=theirs,
        cwd=tmp_path,
        text=True,
        start_new_session=True,
    )
    os.close(theirs)
    try:
        shown = b""
        while b"actor flying" not in shown and b"PID:" not in shown:
            assert select.select([ours], [], [], 120)[0]
            shown += os.read(ours, 1000)
        children = psutil.Process(process.pid).children()
        assert len(children) == 2
        yield process, children
    finally:
        process.kill()
        process.communicate()
        os.close(ours)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=lambda number: number.name)
def test_a_signal_ends_the_flight_with_its_summary_and_leaves_no_process(flying, number):
    process, children = flying
    os.killpg(process.pid, number)
    assert "Flight stopped on request" in process.stdout.read()
    assert process.wait() == 0
    assert not any(child.is_running() for child in children)


def test_a_hung_worker_does_not_outlive_kill_9(flying):
    process, children = flying
    process.kill()
    for _ in range(600):
        children = [child for child in psutil.wait_procs(children, timeout=0.1)[1] if _is_alive(child)]
        if not children:
            return
    pytest.fail(f"still running: {children}")


def _is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_real_time_flight_needs_neither_torch_nor_privilege_and_reports_its_timing(tmp_path):
    script = (
        "import os, sys; sys.modules['torch'] = None; from flightrt.cli import main\n"
        "def refuse(*_): raise PermissionError\n"
        "os.sched_setscheduler = refuse; main()"
    )
    arguments = ["run", "--duration", "0.2", "--spawn", "0"]
    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert all(words in done.stdout for words in ("Flight completed", "of 100 missed", "Wake-up", "without FIFO"))


def test_help_imports_none_of_the_heavy_libraries():
    done = subprocess.run([sys.executable, "-X", "importtime", *COMMAND[1:], "--help"], capture_output=True, text=True)
    assert "profile" in done.stdout
    assert not any(f" {name}\n" in done.stderr for name in ("numpy", "onnx", "mujoco", "pydantic"))


def test_a_name_that_the_locale_cannot_spell_is_printed_as_escapes(tmp_path):
    airframe = (BUILT_IN / "crazyflie.toml").read_text().replace('"crazyflie"', '"Möwe"')
    (tmp_path / "gull.toml").write_text(airframe, encoding="utf-8")
    options = "--policy", "pid", "--airframe", tmp_path / "gull.toml", "--lockstep", "--duration", "0.1"
    done = subprocess.run(
        [*COMMAND, "run", *options], env=os.environ | {"PYTHONIOENCODING": "ascii"}, capture_output=True, check=True
    )
    assert rb"M\xf6we" in done.stdout
