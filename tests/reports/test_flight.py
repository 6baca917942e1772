import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from flightrt.control.faults import Fault
from flightrt.control.timing import MILLISECOND
from flightrt.flight.config import FlightConfig
from flightrt.policies.policy import load_policy
from flightrt.reports.flight_plots import FlightPlots
from flightrt.runtime.clock import VirtualClock
from flightrt.runtime.log_reader import read_log
from flightrt.runtime.logs.events import Event, Level
from tests.fakes import turning_bad
from tests.frames import FRAMES
from tests.logs import flown
from tests.pages import Parsed


@pytest.fixture(scope="module")
def upset(sac, crazyflie):
    """From 1 s, the actor asks for its least thrust."""
    bad = turning_bad(sac, np.zeros(sac.contract.action_size) - np.eye(sac.contract.action_size)[0], 500)
    return flown(FlightConfig(bad, crazyflie, duration_s=8))


def report(cli, *arguments):
    status, out, error = cli("report", *arguments, "-o", "page.html", "--json")
    assert (status, error) == (0, "")
    return json.loads(out), Parsed(Path("page.html").read_text()).text


def test_it_says_when_and_why_the_pid_took_over_and_by_how_much(cli, upset):
    found, page = report(cli, upset.write("a.mcap"))
    first = upset.ticks[upset.ticks["cause"] != 0][0]
    spell = found["spells"][0]
    assert (spell["start_s"], spell["cause"]) == (first["flown_ns"] / 1e9, "height")
    assert f"{first['reached'][2]:.4g} m" in spell["why"] and "limit of 0.6" in spell["why"] and spell["why"] in page
    assert found["spells"][-1]["latched"] and found["fallback_ticks"] == np.count_nonzero(upset.ticks["cause"])
    assert all(words in page for words in ("close up", "The path flown", "attitude, deg", "PID: the actor failed"))


def test_a_part_of_the_flight_can_be_chosen(cli, upset):
    found, _ = report(cli, upset.write("a.mcap"), "--from", 0.5, "--to", 0.9)
    assert (found["start_s"], found["ticks"], found["spells"], found["events"]) == (0.5, 201, [], [])
    assert cli("report", "a.mcap", "--from", 50)[0] == cli("report", "a.mcap", "--from", 2, "--to", 1)[0] == 2


def test_a_stall_counts_in_full_against_the_deadline(cli, sac, crazyflie):
    class Stalling(VirtualClock):
        def doze_until(self, when_ns):
            self.now_ns += 11 * MILLISECOND * (100 * MILLISECOND <= self.now_ns < 102 * MILLISECOND)

    found, page = report(
        cli, flown(FlightConfig(sac, crazyflie, duration_s=0.3), Stalling()).write("a.mcap", lockstep="false")
    )
    assert (found["latency_us"]["max"], found["deadline_misses"], found["dropped"]) == (9000, 4, 0)
    assert "Latency against the deadline" in page
    assert [plot["x_limits"] for plot in Parsed(Path("page.html").read_text()).data if "x_limits" in plot] == [
        [["deadline, 2 ms", 2000]]
    ]


def test_users_text_stays_text(cli, upset):
    text = "<script>alert(1)</script>\x1b[2J[bold]"
    events = [Event(0, Level.ERROR, kind, text) for kind in ("autopilot", "end")]
    upset.write(
        "<img src=x>.mcap", upset.ticks[:50], events, policy=text, link=text, role=text, wind=text, injections=text
    )
    status, out, _ = cli("report", "<img src=x>.mcap")
    page = Parsed(Path("<img src=x>.html").read_text())
    assert status == 0 and "\x1b" not in out and "[bold]" in out
    assert not page.all("img") and len(page.scripts) == 3 and page.text.count("<script>alert(1)</script>") >= 6


def test_thousands_of_stalls_do_not_hide_the_one_fault(cli, upset):
    ticks = upset.ticks.copy()
    ticks["cause"], ticks["latched"] = np.arange(len(ticks)) % 2 * Fault.HOST_STALL, False
    ticks["cause"][3900] = Fault.LATE
    found, page = report(cli, upset.write("a.mcap", ticks))
    assert found["takeovers"] == {"host_stall": 2000, "late": 1}
    assert page.count("The PID flies: the host stalled") == 5 and "The PID flies: the actor missed" in page


def test_dropped_ticks_are_shown(cli, upset):
    _, page = report(cli, upset.write("a.mcap", np.delete(upset.ticks[:400], slice(100, 300))))
    assert "200 ticks were flown but are not in the log" in page and "not logged" in page


def test_logs_of_the_pid_and_logs_of_one_tick_or_none_have_pages(cli, upset, crazyflie):
    found, page = report(cli, flown(FlightConfig(None, crazyflie, duration_s=0.1)).write("pid.mcap"))
    assert found["spells"] == [] and "the PID alone" in page
    for count in (0, 1):
        found, page = report(cli, upset.write("a.mcap", upset.ticks[:count], [Event(0, Level.ERROR, "end", "Refused")]))
        assert (found["ticks"], found["failed"]) == (count, True) and "Refused" in page


def test_the_path_is_coloured_by_who_flew_and_the_colours_meet(upset, tmp_path):
    log = read_log(upset.write(tmp_path / "a.mcap", upset.ticks[:2000]))
    above = Parsed(FlightPlots(log).path()).data[0]
    lines = {glyph["style"]["name"]: glyph["columns"] for glyph in above["glyphs"] if glyph["method"] == "line"}
    takeover = np.flatnonzero(log.ticks["cause"])[0]
    for columns, at in ((lines["actor"], takeover), (lines["PID"], 0)):
        assert [columns["x"][at], columns["y"][at]] == log.ticks["position_w"][takeover, :2].tolist()
    assert np.isnan(lines["actor"]["x"][takeover + 1])
    assert [glyph["columns"]["text"] for glyph in above["glyphs"] if glyph["method"] == "text"] == [
        ["start"],
        ["end"],
        ["goal"],
    ]


def test_each_rotor_in_the_ticks_has_a_plot(upset, tmp_path):
    log = read_log(upset.write(tmp_path / "a.mcap", upset.ticks[:10]))
    fields = [
        (name, "f4", 6) if name.endswith("_rotors") else (name, log.ticks.dtype[name]) for name in log.ticks.dtype.names
    ]
    ticks = np.zeros(10, fields)
    ticks["command_rotors"] = np.arange(6)
    facts = log.facts.model_copy(
        update={"contract": load_policy("sac-rotors.onnx").contract, "airframe": FRAMES["hexa"]}
    )
    _, *rotors = Parsed("".join(FlightPlots(replace(log, facts=facts, ticks=ticks)).commands())).data
    assert [plot["curves"][-1]["low"][0] for plot in rotors] == [0, 1, 2, 3, 4, 5]


def test_a_report_does_not_import_bokeh(upset, tmp_path):
    log = upset.write(tmp_path / "a.mcap", upset.ticks[:5])
    ran = subprocess.run([sys.executable, "-X", "importtime", "-m", "flightrt", "report", log], capture_output=True)
    assert ran.returncode == 0 and b"flightrt.reports.plots" in ran.stderr and b"bokeh" not in ran.stderr


def test_a_report_never_replaces_its_log(cli, upset):
    content = Path(upset.write("a.html", upset.ticks[:5])).read_bytes()
    assert cli("report", "a.html")[0] == 2 and Path("a.html").read_bytes() == content
