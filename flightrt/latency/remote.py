"""Measuring on another computer through ssh: with its own flightrt if it has one, and else with generated C.

One connection carries a folder there as a tar file and runs the script in it. The command line is constant, so
that neither the user's text nor the kind of login shell can change its meaning.
"""

import io
import shlex
import subprocess
import tarfile
from dataclasses import replace
from pathlib import Path

from pydantic import TypeAdapter

from flightrt.compiler.c.network import emit_network
from flightrt.control.timing import Timing
from flightrt.errors import InputError
from flightrt.latency.machine import SCRIPT, Machine
from flightrt.latency.results import TargetResults, measured, spread_of
from flightrt.latency.variants import PolicyVariants
from flightrt.latency.workload import Workload

_BENCH = Path(__file__).with_name("bench.c")
_COMPILE = "cc -std=c99 -O3"
_SESSION = (
    'd=$(mktemp -d) && clean() { rm -rf "$d"; } && trap clean EXIT && trap exit HUP PIPE TERM'
    ' && cd "$d" && tar xmf - && sh run.sh'
)
_SSH_FAILED, _NO_TOOL, _NO_FLIGHTRT = 255, 90, 91
_TIMES, _REPORT = "flightrt-times ", "flightrt-report "


def measure_remotely(
    variants: PolicyVariants, host: str, flightrt: str | None, on_gpu: bool, timing: Timing, duration_s: float
) -> tuple[TargetResults, Machine]:
    """`flightrt` is the program's path there, if it is not on the PATH."""
    if not host or host.startswith("-") or not host.isprintable() or " " in host:
        raise InputError(f"{host!r} is not a host's name", "Give --ssh [USER@]HOST, or ssh://[USER@]HOST:PORT")
    graphs = {} if on_gpu or flightrt else variants.graphs
    files = {
        "run.sh": _script(list(graphs), flightrt, on_gpu, timing, duration_s).encode(),
        "policy.onnx": variants.policy.model.SerializeToString(),
        SCRIPT.name: SCRIPT.read_bytes(),
        _BENCH.name: _BENCH.read_bytes(),
    }
    for precision, graph in graphs.items():
        network = emit_network(graph, "policy", "portable")
        files |= {f"{precision}/policy.h": network.header.encode(), f"{precision}/policy.c": network.source.encode()}
    output = _run(host, files)
    machine = Machine.parse(output)
    try:
        target_results = _read_report(output) or _read_times(output, variants, machine, timing)
    except KeyError, ValueError:
        raise InputError(f"Cannot read what {host} answered", "Install the same version of flightrt there") from None
    return replace(target_results, machine=f"{host}: {target_results.machine}"), machine


def _script(precisions: list[str], flightrt: str | None, on_gpu: bool, timing: Timing, duration_s: float) -> str:
    options = f"--target {'cuda' if on_gpu else 'host'} --rate {timing.rate_hz!r} --duration {duration_s!r} --json"
    ticks = max(round(duration_s * timing.rate_hz), 1)
    in_c = [
        f"command -v cc >/dev/null || exit {_NO_TOOL}",
        *(f"{_COMPILE} -I{name} {name}/policy.c {_BENCH.name} -lm -o {name}/bench" for name in precisions),
        *(f"{name}/bench {name} {timing.period_ns} {ticks}" for name in precisions),
    ]
    # A path is taken from the home folder, as it would be after logging in.
    program = shlex.quote((flightrt or "flightrt").removeprefix("~/"))
    lines = [
        "set -e",
        "exec </dev/null",
        "echo",  # ends any line that a login script began
        f"sh {SCRIPT.name}",
        'PATH="$PATH:$HOME/.local/bin" work=$PWD',
        f"if (cd && command -v -- {program}) >/dev/null 2>&1; then",
        f'    report=$(cd && {program} profile --policy "$work/policy.onnx" {options})',
        f"    printf '{_REPORT}%s\\n' \"$report\"",
        "    exit",
        "fi",
        *(in_c if precisions else [f"exit {_NO_FLIGHTRT}"]),
    ]
    return "\n".join([*lines, ""])


def _run(host: str, files: dict[str, bytes]) -> str:
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w", format=tarfile.USTAR_FORMAT) as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    command = [
        "ssh",
        "-T",
        "-o",
        "ConnectTimeout=15",
        "-o",
        "ServerAliveInterval=15",
        "--",
        host,
        f"sh -c '{_SESSION}'",
    ]
    try:
        done = subprocess.run(command, input=archive.getvalue(), capture_output=True)
    except FileNotFoundError:
        raise InputError("There is no ssh program on this computer", "Install the OpenSSH client") from None
    if done.returncode:
        raise _failure(host, done.returncode, done.stderr.decode(errors="replace"))
    return done.stdout.decode(errors="replace")


def _failure(host: str, status: int, errors: str) -> InputError:
    install = "install flightrt there and give its path with --ssh-flightrt"
    if status == _NO_TOOL:
        return InputError(
            f"{host} has neither flightrt on its PATH nor a C compiler", f"Install gcc there, or {install}"
        )
    if status == _NO_FLIGHTRT:
        return InputError(f"flightrt was not found on {host}, and this profile needs it", install.capitalize())
    reason = (errors.strip().splitlines() or [f"status {status}"])[-1].strip().rstrip(".")
    if status == _SSH_FAILED:
        return InputError(f"Cannot reach {host}: {reason:.300}", f"Check that `ssh {host}` logs in")
    return InputError(f"Profiling failed on {host}: {reason:.300}", "Mend that there, and try again")


def _read_report(output: str) -> TargetResults | None:
    _, found, report = output.partition(f"\n{_REPORT}")
    return TypeAdapter(TargetResults).validate_json(report.partition("\n")[0]) if found else None


def _read_times(output: str, variants: PolicyVariants, machine: Machine, timing: Timing) -> TargetResults:
    lines = (line.split()[1:] for line in output.splitlines() if line.startswith(_TIMES))
    series = {(precision, kind): list(map(int, values)) for precision, kind, *values in lines}
    own = variants.precision
    wake = spread_of(series[own, "wake"])
    method = f"p99.9 at {timing.rate_hz:g} Hz, of the generated C, built there with {_COMPILE}"
    results = []
    for precision, graph in variants.graphs.items():
        paced, burst = (spread_of(series[precision, kind]) for kind in ("paced", "burst"))
        results.append(measured("c", precision, method, timing, paced, burst, wake, Workload.of(graph)))
    note = "flightrt is not on the PATH there, so its own backends were not measured. --ssh-flightrt gives its path."
    realtime = {"FIFO priority": series[own, "fifo"] == [1]}
    return TargetResults("host", machine.name, results, [note], machine.conditions, wake, realtime)
