"""A trajectory that is compiled in, against the host's `Controller` and through its C interface."""

import ctypes
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import flightrt
from flightrt.compiler.c.text import string
from flightrt.tracing.records import struct_type
from flightrt.trajectories.csv_file import read_trajectory
from flightrt.vehicle.state import State
from tests.compiler.c_programs import SANITIZED, STRICT

pytestmark = pytest.mark.heavy

PATH = "t,x,y,z,yaw\n0,0.5,0,1.5,0\n4,0.5,0,1.5,0\n5,0.8,0.1,1.6,0.2\n6,1.2,0.6,1.8,0.6\n7,1.3,0.8,1.8,0.7\n"
"""It begins with a pause, since a `Controller` does not ease its way onto a path that starts in motion as C does."""
NAME = 'a "b" *\\ ??( %s $name é.csv'
PREAMBLE = """
#include <assert.h>
#include <math.h>
#include <stdio.h>
#include "policy_law.h"
static policy_controller c;
static policy_state state = {.translation.position_w = {0, 0, 1.5f}, .rotation.attitude.w = 1};
static bool never(void) { return false; }
/* The vehicle is always where it was last asked to be. */
static void tick(const policy_reference *own) {
    assert(policy_track(&c, &state, own, 0.002f, never));
    state.translation.position_w = c.memory.setpoint.position_w;
    state.translation.velocity_w = c.memory.setpoint.velocity_w;
    state.rotation.attitude = c.memory.setpoint.heading;
}
"""
ALONG = """
static int along(void) {
    policy_start(&c, state.translation.position_w);
    assert(policy_start_path(&c, (policy_vec3){0, 0, 0}));
    fputs(POLICY_PATH_NAME, stderr);
    while (policy_get_path_stage(&c) != POLICY_PATH_DONE) {
        fwrite(&state, sizeof state, 1, stdout);
        tick(NULL);
        fwrite(&c.command, sizeof c.command, 1, stdout);
    }
    return 0;
}
"""
INTERFACE = """
static float gap(policy_vec3 a, policy_vec3 b) { return fabsf(a.x - b.x) + fabsf(a.y - b.y) + fabsf(a.z - b.z); }
static void fly(int ticks) {
    while (ticks--) {
        const policy_vec3 before = state.translation.position_w;
        tick(NULL);
        assert(gap(before, state.translation.position_w) < 0.004f);
    }
}
static void fly_until(policy_path_stage stage) {
    for (int ticks = 0; policy_get_path_stage(&c) != stage; fly(1)) assert(ticks++ < 10000);
}
int main(int count, char **words) {
    if (count > 1 && words[1][0] == 'a') return along();
    const policy_vec3 origin = {1, -2, 0.5f}, end = {2.3f, -1.2f, 2.3f}, home = {0, 0, 1.5f};
    policy_start(&c, home);
    fly(10);
    assert(!policy_start_path(&c, (policy_vec3){0, NAN, 0}) && policy_get_path_stage(&c) == POLICY_PATH_OFF);
    assert(policy_start_path(&c, origin) && policy_get_path_stage(&c) == POLICY_PATH_APPROACHING);
    fly_until(POLICY_PATH_FLYING);
    fly(2400);
    assert(!policy_start_path(&c, home) && !policy_leave_path(&c, home));

    c.settings.route.halted = true;
    fly_until(POLICY_PATH_HALTED);
    const float row = c.follower.row;
    fly(500);
    assert(c.follower.row == row && gap(state.translation.velocity_w, (policy_vec3){0, 0, 0}) < 1e-3f);
    c.settings.route.halted = false;
    fly(200);

    policy_reference own = {.position_w = state.translation.position_w, .heading = state.rotation.attitude};
    for (int i = 0; i < 500; i++, own.position_w.z += 0.001f) tick(&own);
    fly_until(POLICY_PATH_DONE);
    fly(2500);
    assert(gap(state.translation.position_w, end) < 0.002f);

    c.follower.row = NAN;
    tick(NULL);
    c.follower.row = c.follower.last_row;
    assert(policy_leave_path(&c, home) && policy_get_path_stage(&c) == POLICY_PATH_OFF);
    fly(4000);
    assert(gap(state.translation.position_w, home) < 0.002f);
    return 0;
}
"""


def build(cli, policy):
    Path(NAME).write_text(PATH)
    options = "--target", "esp32-s3", "--airframe", "x500", "-o", "c", "--trajectory", NAME
    assert cli("compile", policy, *options)[0] == 0
    Path("main.c").write_text(PREAMBLE + ALONG + INTERFACE)
    compiler = shutil.which("clang") or pytest.skip("clang is not installed")
    sources = "main.c", *Path("c").glob("*.c")
    subprocess.run([compiler, "-std=c99", *STRICT, *SANITIZED, "-Ic", *sources, "-lm"], check=True)


def check_against_the_host(policy, tolerance):
    ran = subprocess.run(["./a.out", "along"], capture_output=True, check=False)
    assert (ran.returncode, ran.stderr.decode()) == (0, NAME)
    state_size = ctypes.sizeof(struct_type(State())) // 4
    rows = np.frombuffer(ran.stdout, np.float32).reshape(-1, state_size + 8)
    controller = flightrt.Controller(policy, "x500")
    controller.follow(read_trajectory(Path(NAME)))
    commands = []
    for row in rows:
        state = flightrt.State(row[:3], row[3:6], row[7:11], row[11:14], row[14:17])
        command = controller.step(state, 0.002)
        commands.append([command.thrust_m_s2, *command.rates_b, *command.rotors])
    np.testing.assert_allclose(rows[:, state_size:], commands, rtol=0, atol=tolerance)
    np.testing.assert_allclose(rows[-1, :3], [1.3, 0.8, 1.8], atol=0.01)


def test_an_actor_in_c_gives_the_commands_of_the_host_s_controller_along_a_path(cli):
    build(cli, "sac.onnx")
    check_against_the_host("sac.onnx", 1e-3)  # the network's sums are rounded in another order


def test_the_pid_does_too_and_a_firmware_can_move_halt_override_and_leave_the_path_with_no_jump(cli):
    build(cli, "pid")
    check_against_the_host("pid", 1e-6)
    ran = subprocess.run("./a.out", capture_output=True, check=False)
    assert (ran.returncode, ran.stderr) == (0, b"")


def test_the_table_counts_in_flash_and_a_long_one_is_refused_with_a_length_that_fits(cli):
    def compiled(seconds, policy="sac.onnx"):
        Path("a.csv").write_text(f"t,x,y,z\n0,0,0,1\n{seconds},1,0,1\n")
        return cli("compile", policy, "--target", "crazyflie", "-o", "c", "--trajectory", "a.csv", "--json")

    for policy in ("pid", "sac.onnx"):
        status, _, errors = compiled(3600, policy)
        assert status == 2 and "has room for" in errors and not list(Path().glob("c/*"))
    most_s = int(" ".join(errors.split()).partition("lasts under ")[2].split()[0])
    status, output, _ = compiled(most_s - 3)
    result = json.loads(output)
    assert status == 0 and result["fit"]["flash"]["needed"] > result["trajectory"]["table_bytes"] + 50_000 > 700_000


def test_a_speed_needs_a_trajectory_and_a_path_that_cannot_be_flown_is_refused(cli):
    options = "compile", "pid", "--target", "crazyflie", "-o", "c", "--speed", 3
    assert "belongs to a trajectory" in cli(*options)[2]
    assert "Give --speed" in cli(*options, "--trajectory", "eight-fast")[2]


def test_a_string_holds_nothing_that_c_would_read_as_code():
    assert string('*/ "\n\\??/ //\udcff1') == r'"\052/ \042\012\134\077\077/ \057/\134udcff1"'
