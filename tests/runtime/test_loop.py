"""Deadlines, on a virtual clock."""

import pytest

from flightrt.control.faults import Fault
from flightrt.control.timing import MICROSECOND, MILLISECOND, SECOND, Timing
from flightrt.errors import InputError
from flightrt.runtime.loop import Ending
from tests.fakes import Rig


@pytest.mark.parametrize("rate_hz", [50, 250, 333, 500, 1000])
def test_ticks_fall_on_absolute_times(rate_hz):
    rig = Rig(rate_hz=rate_hz).fly(200)
    assert [sent.time_ns for sent in rig.sent] == [tick * round(SECOND / rate_hz) for tick in range(200)]
    assert (rig.ending, rig.statistics.deadline_misses, rig.pid_ticks) == (Ending.FINISHED, 0, [])
    assert rig.statistics.achieved_rate_hz == pytest.approx(rate_hz, rel=1e-6)


@pytest.mark.parametrize(("rate_hz", "deadline_us"), [(50, 4000), (250, 4000), (500, 2000), (1000, 1000)])
def test_the_deadline_is_the_period_or_the_budget(rate_hz, deadline_us):
    timing = Timing(rate_hz)
    assert timing.cutoff_ns < timing.deadline_ns == deadline_us * MICROSECOND


@pytest.mark.parametrize("rate_hz", [0, -500, 49, 2001, float("nan"), float("inf")])
def test_a_silly_rate_is_refused(rate_hz):
    with pytest.raises(InputError, match="from 50 to 2000"):
        Timing(rate_hz)


def test_the_pid_s_command_goes_out_in_the_tick_that_the_actor_misses():
    rig = Rig(lambda tick: Fault.LATE if tick == 10 else 0.5).fly(12)
    assert rig.pid_ticks == [10, 11]
    assert rig.sent[10].time_ns == 20 * MILLISECOND + Timing(500).cutoff_ns
    assert rig.sent[10].command != rig.sent[9].command
    assert (rig.statistics.ticks, rig.statistics.deadline_misses) == (12, 0)


def test_missed_ticks_are_skipped_and_counted_and_the_rate_holds():
    rig = Rig(stalls={100: 20 * MILLISECOND + 300 * MICROSECOND}).fly(1000)
    times_us = [sent.time_ns // MICROSECOND for sent in rig.sent]
    assert times_us[100:104] == [200_000, 220_300, 222_000, 224_000]
    assert times_us[-1] == 999 * 2000
    statistics = rig.statistics
    assert (statistics.ticks, statistics.skipped_ticks, statistics.deadline_misses) == (991, 9, 9)
    assert statistics.longest_gap_ns == 20_300 * MICROSECOND
    assert statistics.wake_error.percentiles().max == 18_300


def test_a_stall_past_the_end_counts_only_the_flight_s_own_ticks():
    rig = Rig(stalls={7: SECOND}).fly(10)
    assert (rig.ending, rig.statistics.ticks, rig.statistics.skipped_ticks) == (Ending.FINISHED, 8, 2)
    assert rig.statistics.longest_gap_ns == 6 * MILLISECOND


def test_a_stall_that_loses_the_vehicle_is_on_the_record():
    rig = Rig(stalls={7: SECOND})
    rig.link.read = lambda now_ns: now_ns < SECOND
    assert (rig.fly(1000).ending, rig.statistics.deadline_misses, rig.statistics.longest_gap_ns) == (
        Ending.LINK,
        499,
        SECOND,
    )


def test_a_command_after_its_deadline_is_a_miss():
    rig = Rig(rate_hz=100, stalls={3: 15 * MILLISECOND}).fly(10)
    assert (rig.statistics.skipped_ticks, rig.statistics.deadline_misses) == (0, 1)


def test_stop_ends_the_flight_before_the_next_tick():
    def actor(tick):
        if tick == 4:
            rig.loop.stop()
        return 0.0

    rig = Rig(actor)
    assert (rig.fly(100).ending, rig.statistics.ticks) == (Ending.STOPPED, 5)


def test_warming_the_law_before_each_tick_changes_no_command():
    cold, warmed = Rig(), Rig()
    warmed.runner.warm_up_ns = 10 * MICROSECOND
    warmed.link.warm_up = warmed.runner.warm_up = lambda *_: None
    assert warmed.fly(50).sent == cold.fly(50).sent
