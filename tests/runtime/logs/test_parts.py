import math
from types import SimpleNamespace

import numpy as np

import flightrt
from flightrt.runtime.assessment import STOPPED
from flightrt.runtime.log_reader import read_log
from flightrt.runtime.logs import recorder
from flightrt.runtime.logs.analysis import analyze


def test_a_flight_with_no_end_is_logged_in_parts_that_lose_no_tick(tmp_path):
    class Still:
        ticks = 0

        def read(self):
            return flightrt.State([0, 0, 1], [0, 0, 0], [1, 0, 0, 0], [0, 0, 0])

        def send(self, _):
            self.ticks += 1
            if self.ticks == 100 * (recorder.PART_S + 100):
                stop()

    stop = flightrt.Stop()
    summary = flightrt.fly(
        "pid", link=Still(), rate=100, duration=math.inf, lockstep=True, log=tmp_path / "a.mcap", stop=stop
    )
    first, second = (read_log(tmp_path / name) for name in ("a.mcap", "a.part2.mcap"))
    assert summary.ok and summary.log.ticks == summary.ticks == len(first.ticks) + len(second.ticks)
    assert [(log.facts.part, log.dropped, log.closed) for log in (first, second)] == [(1, 0, True), (2, 0, True)]
    times_ns = np.concatenate([log.facts.started_ns + log.ticks["flown_ns"] for log in (first, second)])
    assert set(np.diff(times_ns)) == {10_000_000}
    assert [analyze(log).ending for log in (first, second)] == ["This is a part of the flight", STOPPED]


def test_only_a_full_disk_costs_the_oldest_parts(tmp_path, monkeypatch):
    parts = [tmp_path / f"{number}.mcap" for number in range(4)]
    for path in parts:
        path.write_bytes(bytes(100))
    kept = parts.copy()
    for size, removed in ((600, []), (550, parts[:1]), (0, parts[1:3])):
        free = lambda _, size=size: SimpleNamespace(free=size - 100 * len([*tmp_path.iterdir()]))  # noqa: E731
        monkeypatch.setattr(recorder.shutil, "disk_usage", free)
        assert recorder._make_room(kept) == removed
    assert kept == list(tmp_path.iterdir()) == parts[-1:]
