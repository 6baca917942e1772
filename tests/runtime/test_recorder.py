import hashlib
import json
import os
import re
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from mcap.reader import make_reader

from flightrt import load_actor
from flightrt.policies.bundled import BUNDLED
from flightrt.policies.faults import Fault
from flightrt.runtime import recorder
from flightrt.runtime.ring import CAPACITY, Ring
from tests.fakes import Rig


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
    assert (facts["format"], json.loads(facts["contract"])["rate_hz"]) == ("2", 50)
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


def test_an_existing_log_is_never_replaced(cli):
    Path("flight.mcap").write_text("precious")
    assert cli("run", "--lockstep", "--log", "flight.mcap")[0] == 2 and Path("flight.mcap").read_text() == "precious"


def fill(ring, controller, count):
    for tick in range(count):
        ring.write((tick, 0, 0, 0), 0, controller.memory, controller.exchange)


def test_a_reader_that_falls_behind_loses_the_oldest_ticks_and_holds_nothing_up(sac):
    with closing(Ring(sac.contract)) as ring:
        fill(ring, Rig(contract=sac.contract).controller, CAPACITY + 100)
        ring.shared.finished = True
        assert ring.take()["flown_ns"].tolist() == list(range(101, CAPACITY + 100))


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full here")
def test_a_full_disk_is_reported(sac):
    with closing(Ring(sac.contract)) as ring:
        fill(ring, Rig(contract=sac.contract).controller, 10)
        ring.shared.finished = True
        recorder._record(os.open("/dev/full", os.O_WRONLY), ring.descriptor, sac.contract, {})
        assert (ring.shared.recorded, os.strerror(ring.shared.error_number)) == (0, "No space left on device")
