"""`flightrt compile`: the files, and the flight law's C against the host's."""

import ctypes
import json
import math
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from flightrt.control.compiled import CompiledLaw
from flightrt.control.faults import Fault
from flightrt.control.law import Settings
from flightrt.control.path_limits import LinkLimits
from flightrt.control.route_config import FigureEight, longest_figure_m
from flightrt.errors import InputError
from flightrt.hw_profiles.board import find_board
from flightrt.policies.policy import load_policy
from flightrt.runtime.actor import Actor
from flightrt.tracing.records import allocate
from flightrt.vehicle.airframe import find_airframe
from flightrt.vehicle.geometry import Quat, Vec3
from flightrt.vehicle.state import Command, Rotation, State, Translation
from flightrt.workflows.compile import default_airframe
from tests.compiler.c_programs import SANITIZED
from tests.compiler.models import mlp, published

STRICT = "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wdouble-promotion", "-Wshadow", "-Wfloat-equal", "-Werror"
DRIVER = """
#include <stdio.h>
#include "hover_law.h"
#include "hover_test.h"
static int late, asked;
static bool is_late(void) { return ++asked >= late; }
int main(void) {
    static hover_controller c;
    hover_state state;
    const hover_vec3 target = {0, 0, 0};
    if (!hover_self_test()) return 3;
    hover_start(&c, target);
    while (fread(&state, sizeof state, 1, stdin) && fread(&late, sizeof late, 1, stdin)) {
        asked = 0;
        const float flying = hover_step(&c, &state, 0.002f, is_late), cause = (float)c.memory.status.cause;
        fwrite(&c.command, sizeof c.command, 1, stdout);
        fwrite(&cause, 4, 1, stdout);
        fwrite(&flying, 4, 1, stdout);
        fwrite(c.exchange.action, sizeof c.exchange.action, 1, stdout);
    }
    return 0;
}
"""
FIGURES = """
#include <stdio.h>
#include "policy_law.h"
static bool never(void) { return false; }
int main(void) {
    static policy_controller c;
    const policy_state state = {.rotation.attitude.w = 1};
    policy_route route = {.followed = true};
    while (scanf("%f %f", &route.size_m, &route.period_s) == 2) {
        policy_start(&c, state.translation.position_w);
        c.settings.route = route;
        for (int tick = 0; tick < 10; tick++) policy_step(&c, &state, 0.002f, never);
        putchar(c.progress.lap.ramp > 0 ? 'y' : 'n');
    }
    return 0;
}
"""
NEVER_LATE, LATE_BEFORE, LATE_AFTER = 9, 1, 2


def need(tool):
    return shutil.which(tool) or pytest.skip(f"{tool} is not installed")


def script():
    """A wander near the target, with a stall, a late actor, a damaged sample, an upset, and at last no state."""
    for tick in range(1400):
        wave = math.sin(tick / 70)
        tilt = 0.75 if tick == 900 else 0.02 * wave
        position = Vec3(0.05 * wave, math.nan if tick == 30 or tick > 1300 else 0.02, -0.03 * wave)
        rotation = Rotation(Quat(1, tilt, 0.01 * wave, 0.3).normalized(), Vec3(0.1 * wave, 0.05, -0.02))
        state = allocate(State(Translation(position, Vec3(0.1, 0, -0.05) * wave), rotation))
        yield state, {50: LATE_BEFORE, 300: LATE_AFTER}.get(tick, NEVER_LATE)


@pytest.mark.parametrize(
    ("compiler", "file", "contract"),
    [
        ("gcc", None, None),
        pytest.param("clang", "quad_raptor.onnx", "raptor", marks=pytest.mark.heavy),
        pytest.param("gcc", "history", "gym-pybullet-drones", marks=pytest.mark.heavy),
    ],
)
def test_the_law_in_c_gives_the_host_s_commands_bit_for_bit_under_the_sanitizers(cli, compiler, file, contract):
    onnx.save(mlp((72, 16, 4)), "history")
    policy = "sac.onnx" if file is None else file if file == "history" else published(file)
    options = ["--contract", contract] if contract else []
    assert cli("compile", policy, "--target", "pixhawk4", "-o", "c", "--name", "hover", *options)[0] == 0
    Path("main.c").write_text(DRIVER)
    subprocess.run([need(compiler), *STRICT, *SANITIZED, "-Ic", "main.c", *Path("c").glob("*.c"), "-lm"], check=True)
    given = b"".join(bytes(state) + bytes(ctypes.c_int(late)) for state, late in script())
    rows = np.frombuffer(subprocess.run("./a.out", input=given, stdout=subprocess.PIPE, check=True).stdout, np.float32)

    actor, state, command = Actor.load(load_policy(policy, contract), "native"), allocate(State()), allocate(Command())
    host = CompiledLaw(actor.contract, Settings(actor.contract.airframe.vehicle(), Vec3(), 0.002), state, command)
    evaluate, causes = actor.backend.bind(host.observation, host.action), set()
    actor.backend.reset()
    for (sample, late), row in zip(script(), rows.reshape(1400, -1), strict=True):
        state.translation, state.rotation, host.exchange.dt_s = sample.translation, sample.rotation, 0.002
        host.prepare.run()
        if host.exchange.advance:
            actor.backend.advance()
        host.exchange.verdict = {LATE_BEFORE: Fault.HOST_STALL, LATE_AFTER: Fault.LATE}.get(late, Fault.NONE)
        if host.memory.status.latched:
            host.exchange.verdict = Fault.NO_ACTOR
        elif late != LATE_BEFORE:
            evaluate()
            np.testing.assert_allclose(row[10:], host.action, atol=1e-5, rtol=1e-5)
            host.action[:] = row[10:]
        host.decide.run()
        assert row[:8].tobytes() == bytes(command)
        assert (row[8], row[9]) == (host.memory.status.cause, not host.memory.status.abort)
        causes.add(row[8])
    assert causes >= {Fault.NONE, Fault.HOST_STALL, Fault.LATE} and not row[9]


HOVERING = """
#include <math.h>
#include <stdio.h>
#include "policy_law.h"
static bool never(void) { return false; }
int main(void) {
    static policy_controller c;
    policy_state state = {.rotation.attitude = {1, 0, 0, 0}};
    policy_start(&c, state.translation.position_w);
    for (int tick = 0; tick < 100; tick++) {
        float dt_s = 0.002f;
        bool ok;
        %s;
        printf("%%d %%g %%g %%g\\n", ok, (double)c.memory.status.cause, c.command.thrust_m_s2, c.command.rates_b.y);
    }
}
"""
STEP = "ok = policy_step(&c, &state, dt_s, never)"


def hover_in_c(tick):
    """Each tick's result, cause, thrust and pitch rate."""
    Path("main.c").write_text(HOVERING % tick)
    subprocess.run([need("gcc"), "-Ic", "main.c", *Path("c").glob("*.c"), "-lm"], check=True)
    return np.loadtxt(subprocess.run("./a.out", capture_output=True, text=True, check=True).stdout.splitlines())


def test_a_caller_s_bad_values_never_reach_the_command(cli):
    assert cli("compile", "sac.onnx", "--target", "crazyflie", "-o", "c")[0] == 0
    healthy = hover_in_c(STEP)
    for bad in ("c.settings.target_w.x = NAN", "c.settings.target_w.z = 1e30f", "dt_s = NAN", "dt_s = -5"):
        np.testing.assert_array_equal(hover_in_c(f"if (tick >= 10) {bad}; {STEP}"), healthy)
    broken = hover_in_c(f"if (tick == 10) c.memory.setpoint.position_w.x = NAN; {STEP}")
    assert np.isfinite(broken).all() and broken[:10, 0].all() and not broken[10:, 0].any()


def test_a_tick_in_three_parts_needs_an_answer_each_time(cli):
    assert cli("compile", "sac.onnx", "--target", "crazyflie", "-o", "c")[0] == 0
    rows = hover_in_c("policy_begin(&c, &state, dt_s); policy_act(&c); ok = policy_finish(&c, tick != 50)")
    np.testing.assert_array_equal(rows[:50], hover_in_c(STEP)[:50])
    assert (rows[50:, 1] == Fault.LATE).all()


def test_a_law_cannot_stay_beside_another_network(cli):
    assert cli("compile", "sac.onnx", "--target", "crazyflie", "-o", "c")[0] == 0
    law = Path("c/policy_law.h").read_text()
    assert "#define POLICY_PER_ROTOR 0" in law
    onnx.save(mlp((5, 8, 2)), "bare.onnx")
    assert cli("compile", "bare.onnx", "--target", "crazyflie", "-o", "c")[0] == 0
    assert not list(Path("c").glob("*_law.*"))
    Path("c/copied.h").write_text(law)
    built = subprocess.run([need("gcc"), "-fsyntax-only", "c/copied.h"], capture_output=True, text=True)
    assert built.returncode and "another policy's" in built.stderr


def test_it_builds_for_a_board_without_a_warning_and_links_with_cpp(cli):
    assert cli("compile", "sac.onnx", "--target", "pixhawk6c", "-o", ".")[0] == 0
    sources = sorted(Path().glob("*.c"))
    arm = need("arm-none-eabi-gcc"), "-mcpu=cortex-m7", "-mfloat-abi=hard", "-O2", "-ffreestanding"
    subprocess.run([*arm, *STRICT, "-c", *sources], check=True)
    subprocess.run([need("gcc"), *STRICT, "-c", *sources], check=True)
    Path("main.cpp").write_text(
        '#include "policy_law.h"\n#include "policy_test.h"\nint main() { return !policy_self_test(); }'
    )
    subprocess.run([need("g++"), "-Wall", "-Werror", "main.cpp", *Path().glob("*.o")], check=True)
    subprocess.run("./a.out", check=True)


def test_the_self_test_fails_on_other_weights(cli):
    for seed, folder in enumerate("ab"):
        onnx.save(mlp((5, 8, 2), seed=seed), "bare.onnx")
        status, out, _ = cli("compile", "bare.onnx", "--target", "esp32-s3", "-o", folder)
        assert status == 0 and "no flight law" in out and len(list(Path(folder).iterdir())) == 4
    Path("main.c").write_text('#include "policy_test.h"\nint main(void) { return !policy_self_test(); }\n')
    for weights, status in (("a", 0), ("b", 1)):
        subprocess.run([need("gcc"), "-Ia", "main.c", "a/policy_test.c", f"{weights}/policy.c", "-lm"], check=True)
        assert subprocess.run("./a.out").returncode == status


def test_it_is_reproducible_and_replaces_only_its_own_files(cli):
    def files():
        assert cli("compile", "sac.onnx", "--target", "crazyflie", "-o", "c")[0] == 0
        return {path: path.read_bytes() for path in Path("c").iterdir()}

    assert files() == files()
    Path("c/policy_law.c").write_text("mine")
    status, _, error = cli("compile", "sac.onnx", "--target", "crazyflie", "-o", "c")
    assert status == 2 and "did not write it" in error and Path("c/policy_law.c").read_text() == "mine"


@pytest.mark.heavy
def test_sizes_without_a_cross_compiler_are_labelled_and_near_the_built_ones(cli, monkeypatch):
    def report():
        result = json.loads(cli("compile", "sac.onnx", "--target", "crazyflie", "-o", "c", "--json")[1])
        return result["sizes_from"], result["fit"]["flash"]["needed"], result["fit"]["ram"]["needed"]

    def absent():
        raise InputError("None", "None")

    built = report()
    monkeypatch.setattr("flightrt.workflows.compile.find_toolchain", absent)
    guessed = report()
    assert (built[0], guessed[0]) == ("zig", "estimate")
    assert 0.95 < guessed[1] / built[1] < 1.2 and 0.95 < guessed[2] / built[2] < 1.5


@pytest.mark.parametrize("missing", ["elftools", "unicorn", "capstone"])
@pytest.mark.heavy
def test_no_part_of_the_extra_is_needed_even_beside_a_cross_compiler(cli, monkeypatch, missing):
    for module in (missing, *(name for name in sys.modules if name.startswith(f"{missing}."))):
        monkeypatch.setitem(sys.modules, module, None)
    assert cli("compile", "sac.onnx", "--target", "crazyflie", "-o", "c")[0] == 0
    assert cli("profile", "--target", "crazyflie")[0] == 0


def test_a_policy_that_does_not_fit_says_by_how_much_and_what_would(cli):
    onnx.save(mlp((22, 512, 512, 4)), "large.onnx")
    status, out, _ = cli("compile", "large.onnx", "--target", "crazyflie", "-o", "c", "--json")
    fit = json.loads(out)["fit"]
    assert status == 1 and "over. What would fit: int8" in fit["flash"]["summary"] and "wide" in fit["time"]["summary"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["--target", "nano"], "crazyflie"), (["--target", "teensy4", "--name", "a;b"], "C functions")],
)
def test_bad_input_writes_nothing(cli, arguments, words):
    status, _, error = cli("compile", "sac.onnx", "-o", "c", *arguments)
    assert status == 2 and words in error and not Path("c").exists()


@pytest.mark.heavy
def test_the_c_tracks_a_reference_of_the_firmware_s_own_and_holds_on_a_bad_one(cli):
    assert cli("compile", "sac.onnx", "--target", "crazyflie", "-o", "c")[0] == 0
    track = "policy_reference r = {.heading = {1, 0, 0, 0}}; %s; ok = policy_track(&c, &state, %s, dt_s, never)"
    healthy = hover_in_c(STEP)
    for change, reference in (("", "&r"), ("", "NULL"), ("r.position_w.x = NAN", "&r"), ("r.age_s = 1", "&r")):
        np.testing.assert_array_equal(hover_in_c(track % (change, reference)), healthy)
    ok, _, _, pitch_rate = hover_in_c(track % ("r.position_w.x = 0.1f", "&r"))[0]
    assert ok and pitch_rate > 0.5


@pytest.mark.parametrize(
    ("words", "airframe", "full_n"),
    [
        ("sac.onnx --target crazyflie", "crazyflie-brushed", 0.12),
        ("pid --target crazyflie", "crazyflie-brushed", 0.12),
        ("sac.onnx --target crazyflie --airframe crazyflie-brushless", "crazyflie-brushless", 0.2),
        ("sac.onnx --target esp32-s3", "crazyflie", 0.0875),
    ],
)
def test_the_crazyflie_board_defaults_to_a_real_crazyflie(cli, words, airframe, full_n):
    status, out, _ = cli("compile", *words.split(), "-o", "c", "--json")
    assert (status, json.loads(out)["airframe"]) == (0, airframe)
    assert f"#define POLICY_ROTOR_THRUST_N {full_n}f" in Path("c/policy_law.h").read_text()


def test_an_actor_for_a_real_crazyflie_or_a_user_s_airframe_keeps_it():
    board, brushless = find_board("crazyflie"), find_airframe("crazyflie-brushless")
    for airframe in (brushless, brushless.model_copy(update={"name": "mine"})):
        assert default_airframe(board, airframe) is airframe


def test_a_per_rotor_actor_for_the_benchmark_s_model_is_refused_for_a_real_crazyflie(cli):
    status, _, error = cli("compile", "sac-rotors.onnx", "--target", "crazyflie", "-o", "c")
    assert status == 2 and "crazyflie-brushed is more than the actor can hold" in error and not Path("c").exists()


def test_the_law_in_c_flies_the_figures_that_the_host_allows_on_its_airframe_and_no_others(cli):
    assert cli("compile", "pid", "--target", "esp32-s3", "--airframe", "heavy", "-o", "c")[0] == 0
    Path("main.c").write_text(FIGURES)
    subprocess.run([need("gcc"), *STRICT, "-Ic", "main.c", *Path("c").glob("*.c"), "-lm"], check=True)
    heavy, periods_s = find_airframe("heavy"), (2.15, 2.9, 3.9, 4.6, 6.3, 9, 14, 30)
    figures = [FigureEight(share * longest_figure_m(heavy, s), s) for s in periods_s for share in (0.95, 1.03)]
    given = "".join(f"{figure.size_m} {figure.period_s}\n" for figure in figures)
    flown = subprocess.run("./a.out", input=given, capture_output=True, text=True, check=True).stdout
    allowed = "".join("ny"[figure.peak(heavy, LinkLimits()).headroom >= 1] for figure in figures)
    assert flown == allowed == "yn" * len(periods_s)
