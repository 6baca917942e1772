"""A write that fails loses nothing, and gives one line."""

import ctypes
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.test_files import FULL, contents

COMMAND = [sys.executable, "-m", "flightrt"]
LOG = Path(__file__).parents[1] / "released/files/flight.mcap"
FLIGHT = "run --policy pid --lockstep --duration 0.1"
WRITERS = [
    "compile sac.onnx --target esp32-s3 -o {}",
    "export sac.onnx -o {}/a.onnx",
    "quantize sac.onnx -o {}/a.onnx",
    "evaluate pid --report {}/a.html",
    "profile --report {}/a.html",
    "report LOG -o {}/a.html",
    "replay LOG --report {}/a.html",
    "render LOG -o {}/a.gif",
    FLIGHT + " --log {}/a.mcap",
]
_PR_CAPBSET_DROP, _CAP_DAC_OVERRIDE, _CAP_DAC_READ_SEARCH = 24, 1, 2


def words(command, place=""):
    return [str(LOG) if word == "LOG" else word for word in command.format(place).split()]


@pytest.mark.parametrize("place", ["loop", "file", "x" * 300], ids=["loop", "file", "long"])
@pytest.mark.parametrize("command", WRITERS, ids=lambda command: command.split()[0])
def test_a_place_that_cannot_be_written_is_refused_in_one_line(cli, command, place):
    Path("loop").symlink_to("loop")
    Path("file").write_text("precious")
    status, _, error = cli(*words(command, place))
    assert (status, error.count("\n")) == (2, 1) and "Cannot" in error and place in error
    assert Path("file").read_text() == "precious"


def _obey_permissions():
    if os.geteuid() == 0:
        for capability in (_CAP_DAC_OVERRIDE, _CAP_DAC_READ_SEARCH):
            assert ctypes.CDLL(None).prctl(_PR_CAPBSET_DROP, ctypes.c_ulong(capability)) == 0


@pytest.mark.parametrize(
    ("command", "mode"), [(WRITERS[0], 0o600), (WRITERS[0], 0o500), ("report {}/a.mcap -o a.html", 0o600)]
)
def test_a_folder_that_may_not_be_searched_or_written_is_refused_in_one_line(tmp_path, command, mode):
    (tmp_path / "shut").mkdir(mode)
    done = subprocess.run(
        [*COMMAND, *words(command, "shut")], cwd=tmp_path, capture_output=True, text=True, preexec_fn=_obey_permissions
    )
    assert (done.returncode, done.stderr.count("\n")) == (2, 1) and "permissions" in done.stderr


def test_compile_on_a_full_disk_keeps_the_good_files(cli):
    assert cli(*words(WRITERS[0], "c"))[0] == 0
    good, limits = contents(Path("c")), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        status, _, error = cli("compile", "sac-rotors.onnx", "--target", "esp32-s3", "-o", "c")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (status, error.count("\n")) == (2, 1) and "Make room" in error and contents(Path("c")) == good


def test_a_full_scratch_folder_gives_one_line(cli, monkeypatch):
    def full(*_):
        raise FULL

    monkeypatch.setattr(tempfile, "mkdtemp", full)
    status, _, error = cli("hil", "--write-image", "a.bin")
    assert (status, error) == (2, "flightrt: No space left on device. Make room on the disk.\n")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
@pytest.mark.parametrize("command", ["--help", "--version", FLIGHT + " --log a.mcap"])
def test_a_full_standard_output_gives_one_line_and_the_work_is_still_done(tmp_path, command):
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([*COMMAND, *words(command)], cwd=tmp_path, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1) and "standard output" in done.stderr
    assert (tmp_path / "a.mcap").exists() == ("--log" in command)


@pytest.mark.parametrize(("command", "status"), [("--help", 0), (FLIGHT + " --goto 1,1,1 --json", 1)])
def test_a_closed_pipe_is_silent_and_leaves_the_status_alone(command, status):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, *words(command)], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (status, b"")


INTERRUPTED = """
import signal, sys

class Finalised:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)

class Library:
    def find_spec(self, name, *_):
        if name == {module!r}:
            sys.meta_path.remove(self)
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                raise ImportError("initialization failed") from None

def opened(event, arguments):
    if {module!r} == "" and event == "open" and str(arguments[0]).endswith("x500.toml"):
        Finalised()

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Library())
sys.addaudithook(opened)
from flightrt.cli import main
main()
"""


@pytest.mark.parametrize("module", ["typer", "numpy", ""], ids=["typer", "numpy", "finaliser"])
def test_ctrl_c_in_an_import_or_a_finaliser_ends_the_command_in_silence(module):
    script = INTERRUPTED.format(module=module)
    arguments = "run", "--policy", "pid", "--airframe", "x500", "--lockstep", "--duration", "100000"
    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, timeout=120)
    assert done.stderr == "" and (done.returncode == 130 or "stopped on request" in done.stdout)
