"""Going somewhere in the simulator."""

import json
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from flightrt.control.faults import Fault
from flightrt.control.route_config import FigureEight, RouteConfig
from flightrt.control.timing import Timing
from flightrt.evaluation.episodes import fly_episodes, fly_lockstep
from flightrt.flight.config import FlightConfig
from flightrt.policies.policy import load_policy
from flightrt.runtime.actor import Actor
from flightrt.runtime.injection import Injection
from flightrt.sim_bridge.scenario import Scenario, Wind
from tests.compiler.models import published
from tests.control.test_route import EIGHT, Law
from tests.fakes import turning_bad
from tests.workflows.test_compile import need

FIGURE = RouteConfig(figure=FigureEight())


@pytest.fixture
def config(sac, crazyflie):
    return FlightConfig(sac, crazyflie, Scenario(spawn_m=0), duration_s=10, route=FIGURE)


@pytest.mark.parametrize("rate_hz", [100, 500])
@pytest.mark.parametrize("has_actor", [True, False], ids=["actor", "pid"])
def test_the_figure_is_tracked_to_millimetres_in_still_air(config, has_actor, rate_hz):
    outcome = fly_lockstep(replace(config, actor=config.actor if has_actor else None, timing=Timing(rate_hz)))
    assert outcome.completed and outcome.score.max_tilt_deg > 6
    assert outcome.score.rmse_m < (0.012 if has_actor else 0.002)  # over 0.03 with no feed-forward
    assert not has_actor or not outcome.statistics.fallback_ticks


def test_an_actor_that_cannot_see_wind_also_leans_into_the_turns(config):
    raptor = Actor.load(load_policy(published("quad_raptor.onnx"), "raptor"), "native")
    outcome = fly_lockstep(replace(config, actor=raptor, airframe=raptor.contract.airframe))
    assert outcome.score.rmse_m < 0.025 and not outcome.statistics.fallback_ticks  # 0.1 with a level horizon


def test_a_chained_flight_flies_the_route_as_the_loop_does(config):
    config = replace(
        config, scenario=Scenario(Wind.COMPOSITE, 3), duration_s=7, route=RouteConfig((0.5, -1, 2), FigureEight())
    )
    assert list(fly_episodes(config, [2, 3]))[-1].score == fly_lockstep(config).score


def test_the_pid_takes_over_on_the_move_and_gives_back(config):
    faults = tuple(map(Injection.parse, ["nan@3", "stall@5", "crash@8"]))
    outcome = fly_lockstep(replace(config, injections=faults))
    causes = [switch.cause for switch in outcome.statistics.switches]
    assert causes == [Fault.NOT_FINITE, Fault.NONE, Fault.LATE, Fault.NONE, Fault.LOST]
    assert outcome.completed and outcome.tracking.max_error_m < 0.03


@pytest.mark.parametrize("action", [(-1, 0, 0), (0, 0.3, 0), (1, -1, 1)])
@pytest.mark.parametrize("from_tick", [1500, 2500])
def test_the_guard_catches_a_stuck_actor_on_the_move_in_wind(config, action, from_tick):
    stuck, small = (
        turning_bad(config.actor, action, from_tick),
        RouteConfig(figure=FigureEight(1, 5)),
    )  # with room to recover in
    outcome = fly_lockstep(replace(config, actor=stuck, scenario=Scenario(Wind.COMPOSITE, 1, 0), route=small))
    first = outcome.statistics.switches[0]
    assert outcome.completed and first.cause >= Fault.TILT and first.time_s > from_tick / 500


def test_goto_reports_its_tracking_and_how_far_short_it_ended(cli):
    status, output, _ = cli("run", "--goto", "-1,1.5,2.5", "--spawn", 0, "--lockstep", "--duration", 8, "--json")
    route = json.loads(output)["route"]
    assert (status, route["target"], route["figure"]) == (0, [-1, 1.5, 2.5], None)
    assert route["rmse_m"] < route["max_error_m"] < 0.06 and route["remaining_m"] < 0.02
    status, output, _ = cli(
        "run", "--goto", "1.5,0,1.5", "--spawn", 0, "--lockstep", "--duration", 1, "--policy", "pid"
    )
    assert "to (1.5, 0, 1.5) m" in output and "it ended 1.0" in " ".join(output.split())


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--goto 1,2", "is not X,Y,Z"),
        ("--goto 1,nan,1", "not a finite place"),
        ("--goto 0,300,1", "within 200 m"),
        ("--goto 0,0,0", "ground"),
        ("--figure-eight --period 3", "too fast for crazyflie"),
        ("--figure-eight --period inf", "--period from"),
        ("--figure-eight --size 0", "--size from"),
        ("--size 1", "belong to --figure-eight"),
    ],
)
def test_a_route_that_cannot_be_flown_is_refused_before_anything_starts(cli, options, words):
    status, output, errors = cli("run", "--policy", "pid", "--log", "flight.mcap", *options.split())
    assert (status, output, list(Path().iterdir())) == (2, "", []) and words in errors


ROUND_IN_C = """
#include <stdio.h>
#include "policy_law.h"
int main(void) {
    static policy_controller c;
    const policy_state state = {.rotation.attitude = {1, 0, 0, 0}};
    policy_start(&c, (policy_vec3){0.5f, 0, 0.25f});
    c.settings.route = (policy_route){.followed = true, .size_m = 2, .period_s = 8};
    for (int tick = 0; tick < 1200; tick++) {
        policy_begin(&c, &state, 0.01f);
        policy_finish(&c, false);
        fwrite(&c.memory.setpoint.goal_w, 12, 1, stdout);
        fwrite(&c.memory.setpoint.acceleration_w, 12, 1, stdout);
    }
}
"""


def test_the_emitted_c_flies_the_same_route_bit_for_bit(cli):
    assert cli("compile", "pid", "--target", "esp32-s3", "--airframe", "crazyflie", "-o", ".")[0] == 0
    Path("main.c").write_text(ROUND_IN_C)
    subprocess.run([need("gcc"), "-std=c99", *Path().glob("*.c"), "-lm"], check=True)
    rows = np.frombuffer(subprocess.run("./a.out", capture_output=True, check=True).stdout, np.float32)
    np.testing.assert_array_equal(
        rows.reshape(-1, 6), np.hstack(Law(EIGHT, (0.5, 0, 0.25), is_stuck=True).run(12, "goal_w", "acceleration_w"))
    )
