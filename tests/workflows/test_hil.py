"""The firmware image, under Unicorn and under QEMU."""

import json
import os
import pty
import re
import select
import shutil
import subprocess
import threading
import tty
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest

from flightrt.control.law import LawShape
from flightrt.control.path_limits import LinkLimits
from flightrt.control.path_plan import plan_path
from flightrt.embedded.toolchain import GCC, find_toolchain
from flightrt.errors import InputError
from flightrt.evaluation.episodes import fly_lockstep
from flightrt.evaluation.observations import fly_for_observations
from flightrt.export.quantize.int8 import quantize
from flightrt.export.writing import write_policy
from flightrt.firmware_interface.hil import host, protocol
from flightrt.firmware_interface.hil.emulated import EmulatedBoard
from flightrt.firmware_interface.hil.firmware import build_firmware
from flightrt.flight.config import FlightConfig
from flightrt.hw_profiles.board import find_board
from flightrt.policies.policy import load_policy
from flightrt.sim_bridge.scenario import Scenario, Wind
from flightrt.trajectories.trajectory import Trajectory
from flightrt.workflows.hil import firmware_for, fly_on_board
from tests.compiler.models import mlp, published
from tests.frames import saved

BOARD = find_board("crazyflie")


@pytest.fixture(scope="module")
def policy():
    return load_policy("sac.onnx")


@pytest.fixture(scope="module")
def built(policy):
    return firmware_for(policy, BOARD, policy.contract.airframe)


@pytest.fixture
def config(sac):
    return FlightConfig(sac, sac.contract.airframe, Scenario(Wind.COMPOSITE), duration_s=1)


@contextmanager
def wired(image, meddle=lambda board, data: [board.exchange(data)]):
    """An emulated board on a pty, in a thread. `meddle` passes it bytes, and gives the pieces of its answer."""
    board, done = EmulatedBoard(image, "cortex-m4", {"policy_infer": 2e-4}), threading.Event()
    ours, theirs = pty.openpty()
    tty.setraw(theirs)

    def serve():
        while not done.is_set():
            if select.select([ours], [], [], 0.02)[0]:
                for piece in meddle(board, os.read(ours, 4096)):
                    os.write(ours, piece)

    thread = threading.Thread(target=serve)
    thread.start()
    try:
        yield f"{os.ttyname(theirs)},921600"
    finally:
        done.set()
        thread.join()
        os.close(ours)
        os.close(theirs)


def hil(cli, *arguments):
    status, out, _ = cli("hil", "--json", *arguments)
    return status, json.loads(out)


@pytest.mark.parametrize("precision", ["fp32", "int8"])
@pytest.mark.heavy
def test_it_flies_in_wind_within_5_percent_of_the_host(cli, sac, precision):
    model = sac.model if precision == "fp32" else quantize(sac.model, fly_for_observations(sac))
    write_policy(model, Path("policy.onnx"), sac.contract)
    options = "--policy", "policy.onnx", "--wind", "composite", "--duration", 8
    status, result = hil(cli, *options)
    assert status == 0 and result.items() >= {"ticks": 4000, "deadline_misses": 0, "fallback_ticks": 0}.items()
    assert result["rmse_m"] == pytest.approx(
        json.loads(cli("run", "--lockstep", "--json", *options)[1])["rmse_m"], rel=0.05
    )
    differences = result["board"]["differences"]
    assert differences["command"] == 0 and differences["action"] <= (1e-5 if precision == "fp32" else 0)
    assert result["board"]["basis"] == "estimated" and result["board"]["network_us"]["p50"] > 0


@pytest.mark.heavy
def test_a_hexacopter_hovers_in_wind_within_6_cm(cli, tmp_path):
    status, result = hil(cli, "--airframe", saved("hexa", tmp_path), "--wind", "composite", "--duration", 8)
    assert status == 0 and result["rmse_m"] <= 0.06 and result["fallback_ticks"] == 0
    assert result["board"]["differences"]["command"] == 0


@pytest.mark.heavy
def test_the_board_flies_a_path_from_its_own_table_and_gives_the_host_s_commands(cli):
    Path("a.csv").write_text("t,x,y,z,yaw\n0,0,0,1.5,0\n1,0.3,0.1,1.6,0.2\n2,0.5,0.5,1.8,0.4\n")
    status, result = hil(cli, "--trajectory", "a.csv", "--speed", 1.5, "--spawn", 0, "--duration", 2.6)
    assert (status, result["fallback_ticks"], result["board"]["differences"]["command"]) == (0, 0, 0)
    assert result["route"]["trajectory"] == "a.csv" and result["route"]["remaining_m"] < 0.05


def test_an_image_without_the_path_is_refused(policy, built):
    path = plan_path(Trajectory([0, 2], [[0, 0, 1], [1, 0, 1]]), policy.contract.airframe, LinkLimits(), waits=True)
    with wired(built[1]) as port, pytest.raises(InputError, match="or path"):
        host.BoardPort(port, policy, 4, path=path)


def test_an_image_for_another_number_of_rotors_is_refused(policy, built):
    with wired(built[1]) as port, pytest.raises(InputError, match="has other rotors"):
        host.BoardPort(port, policy, 6)


@pytest.mark.heavy
def test_a_recurrent_per_rotor_actor_flies_on_an_emulated_m7(cli):
    options = "--policy", published("quad_raptor.onnx"), "--contract", "raptor", "--target", "pixhawk6c"
    status, result = hil(cli, *options, "--duration", 2)
    assert (status, result["fallback_ticks"], result["board"]["differences"]["command"]) == (0, 0, 0)


def test_an_actor_made_late_on_the_board_hands_over_to_the_board_s_pid_and_comes_back(cli):
    status, out, _ = cli("hil", "--wind", "composite", "--duration", 2, "--inject", "stall@0.5")
    assert status == 0 and "0.500 s  PID: the actor missed its cut-off" in out and "actor again" in out
    assert "(estimated)" in out and "emulated" in out


def test_an_actor_too_slow_for_the_board_never_flies_and_the_pid_does(cli):
    onnx.save(mlp((22, 256, 256, 4)), "large.onnx")
    status, result = hil(cli, "--policy", "large.onnx", "--contract", "raptor", "--duration", 0.4)
    assert status == 0 and result["fallback_ticks"] == result["ticks"] and result["deadline_misses"] > 0


def test_corrupt_lost_repeated_and_split_frames_change_nothing(policy, config, built, monkeypatch):
    monkeypatch.setattr(host, "RETRY_S", 0.01)
    random = np.random.default_rng(0)

    def spoil(data):
        place = random.integers(len(data) + 1)
        flipped = bytes(byte ^ (0x20 * (index == place)) for index, byte in enumerate(data))
        return random.choice(
            np.array([data, b"", flipped, data[:place], random.bytes(300) + data, data * 2], object),
            p=[0.85, *[0.03] * 5],
        )

    def meddle(board, data):
        data, cut = spoil(data), random.integers(60)
        answer = spoil(board.exchange(data[:cut]) + board.exchange(data[cut:]))
        return answer[:cut], answer[cut:]

    with wired(built[1]) as port:
        clean, _ = fly_on_board(policy, config, BOARD, port)
    with wired(built[1], meddle) as port:
        troubled, report = fly_on_board(policy, config, BOARD, port)
    assert troubled.completed and troubled.rmse_m == clean.rmse_m
    assert report.repeats > 20 and report.damaged_frames > 10 and report.differences.command == 0


def test_a_board_that_resets_is_started_again_and_the_flight_goes_on(policy, config, built):
    requests = iter(range(10**6))

    def meddle(board, data):
        if next(requests) in (200, 300):
            board.emulator.reset()
        return [board.exchange(data)]

    with wired(built[1], meddle) as port:
        summary, report = fly_on_board(policy, replace(config, duration_s=2), BOARD, port)
    assert summary.completed and (report.resets, report.differences.command) == (2, 0)
    assert summary.rmse_m < 2 * fly_lockstep(replace(config, duration_s=2)).score.rmse_m


def test_a_board_that_goes_silent_fails_the_flight(policy, config, built, monkeypatch):
    requests = iter(range(10**6))

    def meddle(board, data):
        if next(requests) < 50:
            return [board.exchange(data)]
        monkeypatch.setattr(host.time, "monotonic", lambda real=host.time.monotonic: real() + 1)
        return []

    with wired(built[1], meddle) as port:
        assert fly_on_board(policy, config, BOARD, port)[0].failure == "the board stopped answering"


def test_a_board_whose_answers_are_wrong_fails_the_flight(policy, config, built):
    def meddle(board, data):
        board.emulator.write(built[1].symbols["controller"], np.float32(0.03).tobytes() * 2)  # its mass and inertia
        return [board.exchange(data)]

    with wired(built[1], meddle) as port:
        assert "differ from the host's" in fly_on_board(policy, replace(config, duration_s=0.1), BOARD, port)[0].failure


def test_the_handshake_refuses_another_policy_and_an_empty_line(policy, built):
    other = replace(policy, model=mlp((26, 8, 3)))
    with wired(built[1]) as port, pytest.raises(InputError, match="holds another policy"):
        host.BoardPort(port, other, 4)
    with wired(built[1], lambda *_: []) as port, pytest.raises(InputError, match="No board answers"):
        host.BoardPort(port, policy, 4, patience_s=0.1)


def test_an_emulator_s_times_are_never_called_measured(policy, built):
    with wired(built[1]) as port:
        times = host.time_on_board(port, policy, 20)
    assert (times.measured, times.network_ns) == (False, [200_000] * 20)


def test_frames_survive_any_content_and_any_split():
    random, decoder = np.random.default_rng(0), protocol.Decoder()
    messages = [random.choice([0xC0, 0xDB, 0xDC, 0xDD, 0], size).astype(np.uint8).tobytes() for size in range(8, 60)]
    stream = b"".join(map(protocol.encode, messages))
    assert [
        message for start in range(0, len(stream), 7) for message in decoder.messages(stream[start : start + 7])
    ] == messages


@pytest.mark.heavy
@pytest.mark.parametrize("compiler", [None, GCC], ids=["zig", "gcc"])
def test_the_stm32f405_image_boots_in_qemu_and_flies(cli, policy, config, built, compiler):
    if not shutil.which("qemu-system-arm") or (compiler and not shutil.which(compiler)):
        pytest.skip("this needs qemu-system-arm and arm-none-eabi-gcc")
    if compiler:
        Path("hil.bin").write_bytes(
            build_firmware(policy.model, built[0], LawShape(policy.contract, 4), BOARD, find_toolchain(GCC)).binary
        )
    else:
        assert cli("hil", "--write-image", "hil.bin")[0] == 0
    machine = "qemu-system-arm -M netduinoplus2 -nodefaults -display none -serial null -serial pty -kernel hil.bin"
    with subprocess.Popen(machine.split(), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as qemu:
        try:
            device = re.search(r"/dev/\S+", qemu.stdout.readline())[0]
            summary, report = fly_on_board(policy, replace(config, duration_s=0.4), BOARD, f"{device},921600")
        finally:
            qemu.kill()
    assert summary.completed and (summary.ticks, summary.fallback_ticks, report.differences.command) == (200, 0, 0)
    assert (report.name, report.basis) == ("an emulator", "estimated")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--target", "jetson"], "takes no firmware"),
        (["--target", "abacus"], "crazyflie"),
        (["--port", "./absent,921600"], "no such device"),
        (["--port", "udpin:127.0.0.1:14540"], "not a serial port"),
        (["--inject", "crash@1"], "stall@SECONDS"),
        (["--write-image", "sac.onnx"], ".bin or .elf"),
        (["--write-image", "hil.bin", "--target", "teensy4"], "only for the STM32F405"),
    ],
)
def test_bad_input_gets_status_2(cli, arguments, words):
    status, out, error = cli("hil", "--json", *arguments)
    assert (status, out) == (2, "") and words in error
