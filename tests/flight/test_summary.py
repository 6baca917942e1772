"""Who flew and whether the goal was met: in the summary, the status, the log and its report."""

import json
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest

import flightrt
from flightrt.control.faults import Fault
from flightrt.control.timing import MILLISECOND, SECOND
from flightrt.evaluation.episodes import fly_lockstep
from flightrt.flight.config import FlightConfig
from flightrt.flight.flight import Flight
from flightrt.flight.offboard_options import LinkReport, Role
from flightrt.flight.run import run_flight
from flightrt.flight.summary import summarize
from flightrt.runtime.assessment import Assessment
from flightrt.runtime.clock import VirtualClock
from flightrt.runtime.injection import Injection
from flightrt.runtime.log_reader import read_log
from flightrt.runtime.logs.events import Event, Level
from flightrt.runtime.loop import Ending
from flightrt.sim_bridge.scenario import Scenario
from tests.fakes import ScriptedRunner, turning_bad
from tests.logs import flown
from tests.pages import Parsed
from tests.plant_link import AT_REST, PlantLink


def run(cli, options):
    """The status, and the summary as words."""
    status, out, _ = cli("run", "--lockstep", "--log", "a.mcap", *options.split())
    return status, " ".join(out.split())


def reported(cli, *arguments):
    found = json.loads(cli("report", "a.mcap", "--json", *arguments)[1])
    return found, Parsed(Path("a.html").read_text()).text


@pytest.fixture
def falling(sac, crazyflie):
    """The actor asks for its least thrust from the start."""
    actor = turning_bad(sac, -np.eye(sac.contract.action_size)[0], 0)
    return FlightConfig(actor, crazyflie, Scenario(spawn_m=0), duration_s=12)


@pytest.mark.parametrize(
    ("options", "status", "pilot", "goal_met", "words"),
    [
        ("--duration 0.5", 0, "actor", True, "The actor flew it all, with"),
        ("--duration 4 --figure-eight --spawn 0", 0, "actor", True, "The goal was met"),
        ("--duration 2 --inject crash@0", 0, "pid", True, "The PID flew it all"),
        ("--duration 2 --inject crash@0.5", 0, "both", True, "flew 25.0% of it, none in the second half, and the PID"),
        ("--duration 2 --policy pid", 0, "pid", True, "The PID flew it all"),
        ("--duration 3 --goto 0.5,0,1.5 --spawn 0", 0, "actor", True, "The goal was met"),
        ("--duration 1 --goto 1.5,0,1.5 --spawn 0 --policy pid", 1, "pid", False, "The goal was not met: 1."),
        ("--duration 2 --no-fallback --inject nan@1", 1, "both", False, "The goal was not met."),
    ],
)
def test_terminal_status_log_and_report_agree(cli, options, status, pilot, goal_met, words):
    got, out = run(cli, options)
    found, page = reported(cli)
    (end,) = (event for event in read_log("a.mcap").events if event.kind == "end")
    assert got == status and words in out and words in end.text and page.count(words) == 2
    assert (found["pilot"], found["goal_met"], found["actor_failed"]) == (pilot, goal_met, False)
    assert found["failed"] == ("--no-fallback" in options) and (end.level is Level.INFO) == (status == 0)


def test_the_pid_s_error_never_stands_as_the_actor_s(cli):
    result = json.loads(cli("run", "--lockstep", "--duration", 2, "--inject", "crash@0", "--json")[1])
    assert (result["ok"], result["latched"], result["actor_share"], result["actor_rmse_m"]) == (True, True, 0, None)
    assert "(second half, flown by the PID)" in run(cli, "--duration 2 --inject crash@0")[1]
    assert "as estimated, flown by the PID)" in reported(cli)[1]


@pytest.mark.parametrize("link", ["sim", "own"])
def test_the_actor_s_error_is_over_the_ticks_that_it_flew_of_the_second_half(cli, link):
    where = {"link": PlantLink(), "airframe": "x500", "goto": (1, 0, 2)} if link == "own" else {}
    summary = flightrt.fly(lockstep=True, duration=4, inject="crash@2.4", log="a.mcap", **where)
    ticks = read_log("a.mcap").ticks[1000:1200]
    own_m = np.sqrt(np.mean(np.sum((ticks["position_w"] - ticks["goal_w"]) ** 2, axis=1)))
    assert (summary.pilot, summary.actor_share) == ("both", 0.6)
    assert summary.actor_rmse_m == pytest.approx(own_m, rel=0.02) != summary.rmse_m
    found, _ = reported(cli)
    assert found["actor_rmse_m"] == pytest.approx(own_m)
    assert found["goal_error_m"] == pytest.approx(summary.goal_error_m, abs=0.002)


def test_an_actor_that_is_latched_out_fails_the_flight_although_the_pid_meets_the_goal(cli, falling):
    summary = run_flight(falling, lockstep=True, log=Path("a.mcap"))
    assert (summary.completed, summary.goal_met, summary.actor_failed, summary.ok) == (True, True, True, False)
    found, page = reported(cli)
    assert (found["actor_failed"], found["failed"], found["ending"]) == (True, False, "Flight completed")
    assert "latched out, by no injected fault" in page and "verdict bad" in Path("a.html").read_text()


@pytest.mark.parametrize("injection", ["nan@0", "stall@0", "crash@11.9"])
def test_an_injected_fault_does_not_excuse_a_latch_that_it_did_not_cause(falling, injection):
    injected = replace(falling, injections=(Injection.parse(injection),))
    assert summarize(injected, fly_lockstep(falling), "", True).actor_failed


@pytest.mark.parametrize("faults", ["hang@0.2", "nan@0 nan@1 nan@2", "stall@0 nan@1 stall@2"])
def test_a_latch_by_injected_faults_is_what_was_asked(faults):
    summary = flightrt.fly(lockstep=True, duration=3, spawn=0, inject=faults.split())
    assert summary.latched and summary.ok


def test_a_vehicle_that_does_not_keep_with_its_figure_misses_the_goal():
    link = PlantLink()
    link.read = lambda: AT_REST
    summary = flightrt.fly(link=link, airframe="x500", lockstep=True, no_fallback=True, figure_eight=True, duration=4)
    assert (summary.completed, summary.goal_met, summary.ok) == (True, False, False)


def test_one_stall_of_the_host_is_no_failure_and_is_not_rounded_away(sac, crazyflie):
    config, clock = FlightConfig(sac, crazyflie, duration_s=0.1), VirtualClock()
    flight = Flight(config, clock)
    runner = ScriptedRunner(flight.law, clock, lambda tick: Fault.HOST_STALL if tick == 49 else flight.law.action)
    flight.runner.act = runner.act
    summary = summarize(config, flight.fly(), "", False)
    assert (summary.ok, summary.pilot, summary.actor_share) == (True, "both", 0.98)
    assert "99.9%" in replace(summary, actor_share=0.99999).sentences


def test_a_stop_and_a_watch_are_not_judged(falling):
    outcome = fly_lockstep(falling)
    stopped = summarize(falling, replace(outcome, ending=Ending.STOPPED), "", True)
    assert (stopped.ok, stopped.goal_met, stopped.actor_failed) == (True, None, True)
    watched = summarize(falling, outcome, "", False, link=LinkReport(Role.WATCH))
    assert (watched.ok, watched.pilot, watched.actor_rmse_m, watched.goal_met) == (True, None, None, None)


def test_a_log_whose_end_event_says_only_how_it_ended_is_judged_from_its_ticks(cli, falling):
    log, at_ns = flown(replace(falling, duration_s=8)), 8 * SECOND
    log.write("a.mcap", events=[Event(at_ns, Level.INFO, "end", "Flight completed")])
    assert reported(cli)[0].items() >= {"pilot": "both", "actor_failed": True, "goal_met": True}.items()
    found, page = reported(cli, "--from", (at_ns - 100 * MILLISECOND) / SECOND)
    assert (found["goal_met"], found["actor_failed"]) == (None, False) and "only: The PID flew it all" in page
    for events in ([Event(at_ns, Level.INFO, "end", "Flight stopped on request")], []):
        log.write("a.mcap", log.ticks[:10], events)
        assert reported(cli)[0]["goal_met"] is None
    log.write("a.mcap", log.ticks[:10], role="watch")
    assert reported(cli)[0].items() >= {field.name: field.default for field in fields(Assessment)}.items()


def test_the_report_names_the_wind_that_the_flight_named(cli):
    words = "realistic, composite wind at half strength"
    assert words in run(cli, "--realistic --duration 0.1")[1] and words in reported(cli)[1]
