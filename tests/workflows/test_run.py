"""`flightrt.fly`, in the simulator and on a link of the user's own."""

import inspect
import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields

import numpy as np
import pytest

import flightrt
from flightrt import InputError, Refused, fly
from flightrt.cli.run import run as command
from flightrt.runtime.log_reader import read_log
from tests.plant_link import AT_REST, PlantLink, row


class Scripted(PlantLink):
    """An `Authority` too. `script` maps "take", "give_back" or a tick to what then happens."""

    def __init__(self, script=None, holds=0):
        super().__init__()
        self._script, self._holds, self.events, self.held = dict(script or {}), holds, [], []

    def _play(self, moment):
        return self._script.pop(moment, lambda: None)()

    def read(self):
        self._play(len(self.commands))
        return super().read()

    def take(self):
        self.events.append(("take", len(self.commands)))
        self._play("take")

    def give_back(self, keep_flying):
        self.events.append(("give_back", len(self.commands)))
        self.held = [keep_flying() for _ in range(self._holds)]
        self._play("give_back")


def raising(error):
    def act():
        raise error

    return act


def flown(link, policy="sac.onnx", **options):
    return fly(policy, link=link, **{"airframe": "x500", "duration": 1, "lockstep": True} | options)


def test_it_takes_every_option_of_the_command_with_the_same_default():
    ours, theirs = inspect.signature(fly).parameters, inspect.signature(command).parameters
    assert {name: ours[name].default for name in theirs if name != "json"} == {
        name: option.default for name, option in theirs.items() if name != "json"
    }


def test_its_summary_is_the_command_s_json(cli):
    summary = fly(policy="sac.onnx", wind="composite", seed=3, duration=6, lockstep=True, inject="nan@2", log="a.mcap")
    options = "--wind composite --seed 3 --duration 6 --lockstep --inject nan@2 --json"
    printed = json.loads(cli("run", *options.split())[1])
    assert printed.keys() == {field.name for field in fields(summary)}
    for key in ("rmse_m", "completed", "ticks", "takeovers", "policy", "airframe", "rate_hz", "wind", "seed"):
        assert getattr(summary, key) == printed[key]
    assert len(read_log("a.mcap").ticks) == summary.log.ticks == 3000


def test_a_link_of_one_s_own_is_sent_the_controller_s_commands_and_is_scored(tmp_path):
    link, twin, controller = PlantLink(spawn_m=1.0), PlantLink(spawn_m=1.0), flightrt.Controller(airframe="x500")
    summary = flown(link, duration=6, log=tmp_path / "a.mcap")
    for _ in link.commands:
        twin.send(controller.step(twin.read()))
    assert list(map(row, link.commands)) == list(map(row, twin.commands))
    log = read_log(tmp_path / "a.mcap")
    errors_m = np.linalg.norm(log.ticks["position_w"] - log.ticks["position_w"][0], axis=1)[1500:]
    assert summary.completed and summary.rmse_m == pytest.approx(np.sqrt(np.mean(errors_m**2)), rel=1e-4)
    assert (log.facts.link, summary.wind) == ("python:PlantLink", None)


def test_a_route_on_it_ends_at_rest(tmp_path):
    summary = flown(PlantLink(), figure_eight=True, duration=7, log=tmp_path / "a.mcap")
    speeds = np.linalg.norm(read_log(tmp_path / "a.mcap").ticks["setpoint_velocity_w"], axis=1)
    assert speeds.max() > 1 and speeds[-1] < 0.01 and summary.route.target == (0, 0, 1.5)


def test_authority_is_taken_before_the_first_command_and_the_pid_flies_while_it_is_given_back():
    link = Scripted(holds=1000)
    assert flown(link).completed and link.events == [("take", 0), ("give_back", 500)] and all(link.held)
    assert [command.pilot for command in link.commands] == ["actor"] * 500 + ["pid"] * 1000
    assert np.linalg.norm(link.read().position_w - [0, 0, 1.5]) < 0.2


@pytest.mark.parametrize(("moment", "sent"), [("take", 0), (100, 100), ("give_back", 501)])
def test_a_refusal_fails_the_flight_with_its_reason_and_nothing_more_is_sent(moment, sent):
    link = Scripted({moment: raising(Refused("the pilot has it"))}, holds=1)
    summary = flown(link)
    assert (summary.completed, summary.failure, len(link.commands)) == (False, "the pilot has it", sent)
    assert [name for name, _ in link.events] == ["take", "give_back"]


@pytest.mark.parametrize("error", [OSError("radio unplugged"), KeyboardInterrupt()])
def test_an_exception_reaches_the_caller_after_the_vehicle_is_given_back_and_the_log_is_closed(tmp_path, error):
    link = Scripted({100: raising(error)}, holds=5)
    with pytest.raises(type(error)):
        flown(link, log=tmp_path / "a.mcap")
    log = read_log(tmp_path / "a.mcap")
    assert link.events[-1] == ("give_back", 100) and all(link.held)
    assert log.closed and len(log.ticks) == 100
    assert log.events[-1].text.startswith(f"Flight failed: {error!r}\nThe actor flew it all")


class Broken(Scripted):
    """From its `after`th command on, every call of `method` raises `error`."""

    def __init__(self, method, error, after):
        super().__init__(holds=3)
        working = getattr(self, method)
        setattr(self, method, lambda *given: raising(error)() if len(self.commands) >= after else working(*given))


@pytest.mark.parametrize("method", ["read", "send"])
def test_a_link_that_stays_broken_cannot_cut_the_hand_over_short(method):
    with pytest.raises(OSError, match="radio unplugged"):
        flown(link := Broken(method, OSError("radio unplugged"), 100))
    assert link.held == [False] * 3


def test_a_link_that_breaks_in_the_hand_over_fails_the_flight_and_one_that_refuses_there_does_not():
    broken, refusing = Broken("send", OSError("radio unplugged"), 501), Broken("send", Refused("it has it now"), 501)
    assert flown(broken).failure == "the link failed while the vehicle was given back: OSError('radio unplugged')"
    assert flown(refusing).completed and broken.held == refusing.held == [True, False, False]


def test_a_link_that_goes_quiet_ends_the_flight_and_is_sent_nothing_blind():
    link = Scripted(holds=3)
    link.read = lambda: AT_REST if len(link.commands) < 20 else None
    assert flown(link).failure == "the state went stale" and link.held == [False] * 3
    assert 70 <= len(link.commands) <= 71 and not link.commands[-1].ok


def interrupt():
    os.kill(os.getpid(), signal.SIGINT)


def test_ctrl_c_ends_the_flight_in_order_and_then_reaches_the_program():
    before, link = signal.getsignal(signal.SIGINT), Scripted({100: interrupt})
    with pytest.raises(KeyboardInterrupt):
        flown(link)
    assert link.events[-1] == ("give_back", 101) and signal.getsignal(signal.SIGINT) is before
    assert flown(Scripted({100: interrupt}), signals="stop").stopped


def test_a_take_that_waits_can_see_ctrl_c_in_its_stop():
    stop, seen = flightrt.Stop(), []
    link = Scripted({"take": lambda: (interrupt(), seen.append(stop.requested))})
    assert flown(link, stop=stop, signals="stop").stopped and seen == [True] and not link.commands


def test_signals_can_be_left_alone():
    seen = []
    flown(Scripted({5: lambda: seen.append(signal.getsignal(signal.SIGTERM))}), signals=None)
    assert seen == [signal.getsignal(signal.SIGTERM)]


def test_it_flies_in_a_thread_and_stops_when_told():
    stop = flightrt.Stop()
    with ThreadPoolExecutor() as threads:
        summary = threads.submit(flown, Scripted({100: stop}), stop=stop).result()
    assert (summary.stopped, summary.ticks) == (True, 101)


def test_a_flight_that_was_stopped_beforehand_never_takes_the_vehicle():
    link, stop = Scripted(), flightrt.Stop()
    stop()
    assert flown(link, stop=stop).stopped and not link.events and not link.commands


class HalfAnAuthority(PlantLink):
    def take(self):
        pass


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"link": object()}, r"has read\(\) and send\(command\)"),
        ({"link": PlantLink}, "no Link"),
        ({"link": HalfAnAuthority()}, "only one of take"),
        ({"link": PlantLink()}, "needs airframe="),
        (
            {"link": PlantLink(), "airframe": "x500", "no_fallback": True},
            "no_fallback= belongs to a flight in lockstep",
        ),
        ({"link": PlantLink(), "airframe": "x500", "inject": "hang@1"}, "may reach a real vehicle"),
        ({"link": PlantLink(), "airframe": "x500", "wind": "composite"}, "wind= belongs to the simulator"),
        ({"link": PlantLink(), "airframe": "x500", "arm": True}, "arm= belongs to an autopilot"),
        ({"link": PlantLink(), "airframe": "x500", "figure_eight": True, "period": 2}, "too fast.*Give period="),
        ({"wind": "gale"}, "Choose one of: none, composite"),
        ({"goto": (1, 2)}, "not X,Y,Z"),
        ({"duration": -1}, "Give duration= from"),
        ({"signals": True}, '"defer", "stop" or None'),
        ({"stop": lambda: False}, r"Give a flightrt\.Stop"),
    ],
)
def test_bad_input_is_refused_in_python_s_words(options, words):
    with pytest.raises(InputError, match=words):
        fly(**options)


OWN_LINK = """
import sys, flightrt
class Link:
    def read(self): return flightrt.State([0, 0, 1], [0, 0, 0], [1, 0, 0, 0], [0, 0, 0])
    def send(self, command): pass
assert flightrt.fly(link=Link(), lockstep=True, duration=0.1, log="a.mcap").completed
assert flightrt.Controller().step(Link().read()).ok
import flightrt.flight.offboard
print([name for name in sys.modules if name.startswith(("mujoco", "flightrt.sim_bridge", "flightrt.viewer"))])
"""


def test_no_simulator_is_imported_unless_it_is_flown(tmp_path):
    assert subprocess.check_output([sys.executable, "-c", OWN_LINK], cwd=tmp_path, text=True) == "[]\n"
