import errno
import hashlib
import json
import os
import re
import subprocess
import sys
import time
import tracemalloc
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pytest
from mcap.reader import make_reader

from flightrt import InputError, load_actor
from flightrt.control.faults import Fault
from flightrt.control.law import LawShape
from flightrt.flight.config import FlightConfig
from flightrt.flight.recording import flight_metadata
from flightrt.policies.bundled import BUNDLED
from flightrt.runtime.clock import VirtualClock
from flightrt.runtime.log_reader import read_log
from flightrt.runtime.logs import recorder
from flightrt.runtime.ring import CAPACITY, NOTES, Ring
from tests.fakes import Rig


@pytest.fixture
def metadata(sac, crazyflie):
    return flight_metadata(FlightConfig(sac, crazyflie), True, None)


def read(path):
    """With the stock library, and only what the file says of itself."""
    with Path(path).open("rb") as stream:
        reader = make_reader(stream, validate_crcs=True)
        facts = {key: value for record in reader.iter_metadata() for key, value in record.metadata.items()}
        records = list(reader.iter_messages("/tick"))
    fields = re.findall(r"(\w+)(?:\[(\d+)\])? (\w+)", records[0][0].data.decode())
    dtype = [(name, kind, (int(count),) if count else ()) for kind, count, name in fields]
    return facts, np.frombuffer(b"".join(message.data for *_, message in records), dtype)


def test_a_log_holds_every_tick_and_its_actions_can_be_computed_again(cli):
    arguments = "--lockstep", "--wind", "composite", "--inject", "nan@1", "--log", "flight.mcap", "--json"
    result = json.loads(cli("run", *arguments)[1])
    facts, ticks = read("flight.mcap")
    assert result["log"] == {"path": "flight.mcap", "ticks": 10_000, "dropped": 0, "error": None}
    assert (facts["format"], json.loads(facts["contract"])["rate_hz"]) == ("3", 50)
    assert facts["policy_sha256"] == hashlib.sha256((BUNDLED / "sac.onnx").read_bytes()).hexdigest()
    np.testing.assert_array_equal(ticks["flown_ns"], np.arange(10_000) * 2_000_000)
    flown = ticks["cause"] == Fault.NONE
    assert (~flown).sum() == result["fallback_ticks"] and set(ticks["cause"][~flown]) == {Fault.NOT_FINITE}
    np.testing.assert_array_equal(load_actor("sac.onnx")(ticks["observation"][flown]), ticks["action"][flown])
    np.testing.assert_array_equal(
        ticks["command_rates_b"], np.where(flown[:, None], ticks["actor_rates_b"], ticks["pid_rates_b"])
    )
    error = np.linalg.norm(ticks["position_w"][5000:] - [0, 0, 1.5], axis=1)
    assert np.sqrt(np.mean(error**2)) == pytest.approx(result["rmse_m"], rel=0.01)
    events = [(event.flown_ns // 1_000_000, event.kind) for event in read_log(Path("flight.mcap")).events]
    assert events == [(1000, "takeover"), (1000 + 2 * result["fallback_ticks"], "handback"), (20_000, "end")]


def test_after_kill_9_the_log_holds_all_that_had_reached_it_and_has_its_report(cli):
    command = [sys.executable, "-m", "flightrt", "run", "--duration", "1000", "--log", "flight.mcap"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        seen = 0
        while not seen and process.poll() is None:
            time.sleep(0.05)
            with suppress(InputError):
                seen = len(read_log(Path("flight.mcap")).ticks)
        process.kill()
    status, out, _ = cli("report", "flight.mcap", "--json")
    found = json.loads(out)
    assert (status, found["closed"], found["failed"]) == (0, False, None) and found["ticks"] >= seen > 0


def test_an_existing_log_is_never_replaced(cli):
    Path("flight.mcap").write_text("precious")
    assert cli("run", "--lockstep", "--log", "flight.mcap")[0] == 2 and Path("flight.mcap").read_text() == "precious"


def fill(ring, law, count):
    for tick in range(count):
        ring.write((tick, 0, 0, 0), 0, law.memory, law.exchange)


def test_a_reader_that_falls_behind_loses_the_oldest_ticks_and_holds_nothing_up(sac):
    with closing(Ring(LawShape(sac.contract, 4))) as ring:
        fill(ring, Rig(contract=sac.contract).law, CAPACITY + 100)
        ring.shared.finished = True
        assert ring.take()["flown_ns"].tolist() == list(range(101, CAPACITY + 100))


def test_ticks_and_notes_leave_nothing_on_the_heap(sac):
    law = Rig(contract=sac.contract).law
    with closing(Ring(LawShape(sac.contract, 4))) as ring:
        tracemalloc.start()
        try:
            fill(ring, law, 1000)
            for number in range(1000):
                ring.note(number, 2, "autopilot", f"{number} \udcff")
            kept = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, "*/ring.py")])
        finally:
            tracemalloc.stop()
    assert len(kept.traces) < 10


def test_a_flood_of_events_loses_the_oldest_and_says_so(sac):
    with closing(Ring(LawShape(sac.contract, 4))) as ring:
        for number in range(NOTES + 10):
            ring.note(number, 2, "autopilot", f"{number}\0" + "é" * 1000)
        lost, first, *rest = recorder._noted_events(ring)
        assert (lost.kind, lost.text[:9], len(rest)) == ("dropped", "11 events", NOTES - 2)
        assert first.text == "11 " + "é" * 248 and recorder._noted_events(ring) == []


needs_full_disk = pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full here")


@needs_full_disk
def test_a_full_disk_is_reported(sac, metadata):
    with closing(Ring(LawShape(sac.contract, 4))) as ring:
        fill(ring, Rig(contract=sac.contract).law, 10)
        ring.shared.finished = True
        recorder._record(os.open("/dev/full", os.O_WRONLY), Path(), ring.descriptor, metadata)
        assert (ring.shared.recorded, os.strerror(ring.shared.error_number)) == (0, "No space left on device")


@needs_full_disk
def test_a_disk_that_is_full_from_the_start_is_refused_before_the_flight(sac, metadata, tmp_path, monkeypatch):
    (tmp_path / "a.mcap").symlink_to("/dev/full")
    monkeypatch.setattr(os, "O_EXCL", 0)
    with closing(Ring(LawShape(sac.contract, 4))) as ring:
        started = recorder.Recorder(tmp_path / "a.mcap", ring, VirtualClock(), metadata)
        with closing(started), pytest.raises(InputError, match=r"a\.mcap: No space left"):
            started.await_ready()


def test_a_recorder_that_dies_holds_nothing_up_and_is_reported(sac, metadata, tmp_path):
    with closing(Ring(LawShape(sac.contract, 4))) as ring:
        with closing(recorder.Recorder(tmp_path / "a.mcap", ring, VirtualClock(), metadata)) as dead:
            dead._child.kill()
            with pytest.raises(InputError, match="recorder died"):
                dead.await_ready()
            fill(ring, Rig(contract=sac.contract).law, CAPACITY + 1)
        assert dead.log() == recorder.Log(str(tmp_path / "a.mcap"), 0, CAPACITY + 1, "its recorder died or hung")


@pytest.mark.parametrize(("raised", "reported"), [(errno.EIO, errno.EIO), (errno.EINVAL, 0)])
def test_a_card_that_loses_what_it_was_given_is_reported(sac, metadata, tmp_path, monkeypatch, raised, reported):
    def fail(_):
        raise OSError(raised, "")

    monkeypatch.setattr(os, "fsync", fail)
    with closing(Ring(LawShape(sac.contract, 4))) as ring:
        ring.shared.finished = True
        recorder._record(os.open(tmp_path / "a.mcap", os.O_WRONLY | os.O_CREAT), Path(), ring.descriptor, metadata)
        assert ring.shared.error_number == reported


def test_a_ring_serves_a_second_recorder_after_one_that_saw_no_tick(sac, metadata, tmp_path):
    with closing(Ring(LawShape(sac.contract, 4))) as ring:
        recorder.Recorder(tmp_path / "a.mcap", ring, VirtualClock(), metadata).close()
        with closing(recorder.Recorder(tmp_path / "a.mcap", ring, VirtualClock(), metadata)) as second:
            second.await_ready()
            assert not ring.shared.finished
            fill(ring, Rig(contract=sac.contract).law, 10)
        assert second.log().ticks == 10
