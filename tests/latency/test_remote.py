"""Against a real sshd on loopback, with keys and settings of its own."""

import json
import os
import shlex
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

from tests.compiler.models import Sketch, recurrent_actor

SSHD = shutil.which("sshd", path=f"{os.defpath}:/usr/sbin")
pytestmark = [
    pytest.mark.heavy,
    pytest.mark.skipif(not (SSHD and shutil.which("cc")), reason="OpenSSH's server and cc are needed"),
]


def write_program(path, command):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    path.chmod(0o755)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sshd")
    for name in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True)
    for name in ("home", "scratch"):
        (folder / name).mkdir()
    (folder / "home/.bashrc").write_text("printf 'Welcome aboard'\n")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (folder / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\n"
        "PidFile none\nStrictModes no\nAuthenticationMethods publickey\nPermitUserRC no\n"
        f"SetEnv HOME={folder}/home TMPDIR={folder}/scratch PATH=/usr/bin:/bin\n"
    )
    (folder / "known_hosts").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    (folder / "ssh_config").write_text(
        f"Host board\nIdentityFile {folder}/user\nHost stranger\nIdentityFile {folder}/host\n"
        f"Host *\nHostName 127.0.0.1\nPort {port}\nUserKnownHostsFile {folder}/known_hosts\n"
        "BatchMode yes\nIdentitiesOnly yes\nIdentityAgent none\n"
    )
    write_program(folder / "bin/ssh", [shutil.which("ssh"), "-F", folder / "ssh_config"])
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)  # which its service would have made, and root's sshd insists on
    with subprocess.Popen([SSHD, "-D", "-e", "-f", folder / "sshd_config"], stderr=subprocess.PIPE, text=True) as sshd:
        try:
            assert "listening" in (line := sshd.stderr.readline()), line
            yield folder
        finally:
            sshd.terminate()


@pytest.fixture
def remotely(cli, server, monkeypatch):
    monkeypatch.setenv("PATH", str(server / "bin"), prepend=os.pathsep)
    yield lambda *arguments, host="board": cli("profile", "--ssh", host, "--duration", 0.02, "--json", *arguments)
    assert not list((server / "scratch").glob("tmp.*"))


def test_a_computer_with_only_a_c_compiler_is_measured_under_its_own_name(remotely):
    onnx.save(recurrent_actor("GRU"), "it's $mine.onnx")
    status, out, _ = remotely("--target", "jetson-nano", "--policy", "it's $mine.onnx")
    result = json.loads(out)
    rows = [(row["backend"], row["precision"], row["basis"]) for row in result["results"]]
    assert (status, rows) == (0, [("c", "fp32", "measured"), ("c", "int8", "measured")])
    assert all(0 < row["paced_us"]["p50"] <= row["latency_us"] for row in result["results"])
    assert result["machine"].startswith("board: ") and "kernel" in result["conditions"]
    assert result["target"] != "jetson-nano" and "does not identify itself as a Jetson Nano" in result["notes"][0]


def test_a_computer_with_flightrt_measures_its_own_backends_whatever_the_path_holds(remotely, server):
    path = "my venv's; $(touch made) `touch made`/flightrt"
    write_program(server / "home" / path, [sys.executable, "-m", "flightrt"])
    status, out, _ = remotely("--ssh-flightrt", f"~/{path}")
    result = json.loads(out)
    assert (status, result["policy"]) == (0, "sac.onnx (bundled)") and not (server / "home/made").exists()
    assert {row["backend"] for row in result["results"]} == {"native", "onnxruntime", "onnxruntime-worker", "pid"}


def test_what_the_c_cannot_measure_needs_flightrt_there(remotely):
    sketch = Sketch()
    onnx.save(sketch.model(action=sketch("Det", sketch.input("obs", 3, 2, 2))), "odd.onnx")
    for arguments in (("--target", "cuda"), ("--policy", "odd.onnx"), ("--ssh-flightrt", "nowhere")):
        status, out, errors = remotely(*arguments)
        assert (status, out) == (2, "") and "flightrt was not found on board" in errors


@pytest.mark.parametrize(
    ("script", "cause"), [("echo '{}'", "Cannot read what board answered"), ("echo no room >&2; exit 1", "no room")]
)
def test_a_failure_there_is_reported_here(remotely, server, script, cause):
    write_program(server / "home/broken", ["sh", "-c", script])
    status, _, errors = remotely("--ssh-flightrt", "./broken")
    assert status == 2 and cause in errors


def test_a_refused_login_gives_ssh_s_reason(remotely):
    status, _, errors = remotely(host="stranger")
    assert status == 2 and "Cannot reach stranger" in errors and "Permission denied" in errors
