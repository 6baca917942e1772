"""With real worker processes."""

import gc
import itertools
import os
import select
import signal
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import numpy as np
import psutil
import pytest

from flightrt.control.faults import Fault
from flightrt.control.timing import MILLISECOND, SECOND, Timing
from flightrt.errors import InputError
from flightrt.evaluation.episodes import fly_lockstep
from flightrt.flight.config import FlightConfig
from flightrt.flight.flight import Flight
from flightrt.runtime import actor as actor_module
from flightrt.runtime.backends.backend import make_backend
from flightrt.runtime.clock import MonotonicClock, VirtualClock
from flightrt.runtime.injection import Injection
from flightrt.runtime.realtime import realtime
from flightrt.runtime.runner import InProcess
from flightrt.runtime.worker import Worker
from flightrt.sim_bridge.scenario import Scenario, Wind
from tests.compiler.models import Sketch


@pytest.fixture
def windy(sac, crazyflie):
    return FlightConfig(sac, crazyflie, Scenario(Wind.COMPOSITE))


def injected(config, *texts):
    outcome = fly_lockstep(replace(config, injections=tuple(map(Injection.parse, texts))))
    assert outcome.completed
    assert (outcome.statistics.ticks, outcome.statistics.deadline_misses) == (10_000, 0)
    return outcome.statistics, [(round(s.time_s, 1), s.cause, s.latched) for s in outcome.statistics.switches]


def test_with_the_actor_hung_from_second_2_a_command_goes_out_on_every_tick(windy):
    statistics, switches = injected(windy, "hang@2")
    assert switches == [(2.0, Fault.LATE, False), (3.0, Fault.LOST, True)]
    assert (statistics.fallback_ticks, statistics.longest_gap_ns) == (9000, 3.5 * MILLISECOND)


def test_the_actor_comes_back_from_a_stall_and_from_nan_but_not_from_a_crash(windy):
    _, switches = injected(windy, "stall@1", "nan@4", "crash@8")
    assert [switch[1:] for switch in switches] == [
        (Fault.LATE, False),
        (Fault.NONE, False),
        (Fault.NOT_FINITE, False),
        (Fault.NONE, False),
        (Fault.LOST, True),
    ]
    assert [switch[0] for switch in switches[::2]] == [1, 4, 8]
    assert switches[1][0] >= 1.7 and switches[3][0] >= 4.7


def test_a_worker_flies_exactly_as_the_process_itself_does(windy):
    short = replace(windy, duration_s=2)
    after_the_last_tick = (Injection.parse("nan@1.999"),)
    assert fly_lockstep(replace(short, injections=after_the_last_tick)).score == fly_lockstep(short).score


@pytest.mark.parametrize("trouble", ["hang@0", "frozen", "killed"])
def test_in_real_time_no_worker_can_block_the_loop(sac, trouble, monkeypatch):
    """The worker never answers, so each call can only have returned by giving up on it."""
    clock, buffers = MonotonicClock(), (np.zeros(sac.contract.observation_size, np.float32), np.zeros(3, np.float32))
    injections = (Injection.parse(trouble),) if "@" in trouble else ()
    others = set(psutil.Process().children())
    with closing(Worker(sac.model, "native", *buffers, clock, Timing(100), injections)) as worker:
        (child,) = set(psutil.Process().children()) - others
        if not injections:
            child.send_signal(signal.SIGSTOP if trouble == "frozen" else signal.SIGKILL)
        while injections and worker._mailbox.started_ns <= 0:
            worker.act(clock.now() + SECOND // 5, False)
        timeouts_s, wait = [], select.select
        monkeypatch.setattr(select, "select", lambda *given: timeouts_s.append(given[3]) or wait(*given))
        verdicts = [worker.act(clock.now() + 3 * MILLISECOND, False) for _ in range(150)]
        assert max(timeouts_s) <= 0.003
        assert Fault.NONE not in verdicts
        assert trouble == "killed" or verdicts[-1] is Fault.LOST
    assert set(psutil.Process().children()) <= others


class Scripted(VirtualClock):
    """A worker's reply is withheld while `withhold` is set, and each such wait overruns by `overrun_ns`."""

    withhold, overrun_ns = True, 0

    def wait_readable(self, descriptor, until_ns):
        super().wait_readable(descriptor, self.now_ns + 1)  # the worker has now really taken the request up
        if self.withhold:
            self.now_ns = max(self.now_ns, until_ns) + self.overrun_ns
        return not self.withhold


def test_a_late_worker_is_blamed_and_demoted_only_for_time_in_which_the_host_ran(sac, monkeypatch):
    priorities, clock, timing = [], Scripted(), Timing(500)
    monkeypatch.setattr("flightrt.runtime.worker.set_priority", lambda _, priority: priorities.append(priority))
    with closing(
        Worker(
            sac.model,
            "native",
            np.zeros(sac.contract.observation_size, np.float32),
            np.zeros(3, np.float32),
            clock,
            timing,
        )
    ) as worker:
        worker._realtime = True

        def tick(at_ms, **script):
            vars(clock).update(script, now_ns=round(at_ms * MILLISECOND))
            return worker.act(int(at_ms) // 2 * 2 * MILLISECOND + timing.cutoff_ns, False)

        assert tick(0, overrun_ns=10 * MILLISECOND) is Fault.HOST_STALL
        assert tick(12, overrun_ns=0) is Fault.HOST_STALL
        assert tick(40) is Fault.HOST_STALL
        assert priorities == []
        assert [tick(42), tick(44)] == [Fault.LATE] * 2 and priorities == [0]
        assert tick(46, withhold=False) is Fault.NONE and priorities == [0, 48]
        assert tick(49.2, withhold=True) is Fault.HOST_STALL  # the tick began too late to be fair


def summing():
    sketch = Sketch()
    total = sketch("Add", sketch.input("obs", 1, 1), sketch.input("h_in", 1, 1))
    return sketch.model(action=(total, (1, 1)), h_out=(total, (1, 1)))


@pytest.fixture
def spinning(monkeypatch):
    """A worker on `summing` that takes its core for a spare one, with ticks so long that a busy machine keeps up."""
    buffers, timing = np.zeros((2, 1), np.float32), SimpleNamespace(period_ns=20 * SECOND, cutoff_ns=SECOND // 2)
    monkeypatch.setattr("flightrt.runtime.worker.current_core", lambda: -1)
    monkeypatch.setattr("flightrt.runtime.worker.set_priority", lambda *_: False)
    monkeypatch.setattr("flightrt.runtime.worker.HUNG_AFTER_NS", 100 * timing.period_ns)

    def start(*injections):
        worker = Worker(
            summing(), "native", *buffers, MonotonicClock(), timing, tuple(map(Injection.parse, injections))
        )
        stack.callback(worker.close)
        if not worker.warm_up_ns:
            pytest.skip("a worker spins only on Linux, with two cores or more")
        return worker, *buffers

    with ExitStack() as stack:
        yield start


def rouse(worker):
    worker.warm_up()
    until_s = time.monotonic() + 10
    while worker._mailbox.awaited != worker._asked + 1:
        assert time.monotonic() < until_s
        time.sleep(0.001)


def test_a_roused_worker_answers_without_the_pipes_and_keeps_its_state_right(spinning):
    (worker, observation, action), actions = spinning(), []
    for tick, (is_roused, advance) in enumerate([(1, 0), (1, 1), (0, 1), (1, 0), (1, 1), (0, 0), (1, 1)]):
        observation[0] = 2**tick
        if is_roused:
            rouse(worker)
        with mock.patch.object(os, "write", wraps=os.write) as write:
            assert worker.act(time.monotonic_ns() + 20 * SECOND, advance) is Fault.NONE
        assert write.call_count == 1 - is_roused
        actions.append(action[0])
    assert actions == [1, 3, 7, 11, 27, 43, 107]


@pytest.mark.parametrize(("trouble", "faults"), [("hang", (Fault.LATE, Fault.HOST_STALL)), ("crash", (Fault.LOST,))])
def test_a_roused_worker_that_hangs_or_dies_is_given_up_in_the_same_tick(spinning, trouble, faults):
    worker, *_ = spinning(f"{trouble}@0")
    rouse(worker)
    assert worker.act(time.monotonic_ns() + (SECOND // 2 if trouble == "hang" else 2 * SECOND), False) in faults


def test_the_loop_spins_for_one_period_at_most_however_far_off_the_cut_off_is(spinning):
    worker, *_ = spinning("crash@0")
    rouse(worker)
    times_ns = itertools.count(start_ns := time.monotonic_ns(), SECOND)
    worker._now = times_ns.__next__
    assert worker.act(start_ns + 1000 * SECOND, False) is Fault.LOST
    assert next(times_ns) - start_ns < 25 * SECOND


def test_rousing_a_frozen_worker_for_ever_cannot_fill_its_pipe(spinning):
    worker, *_ = spinning()
    os.kill(worker._child.pid, signal.SIGSTOP)
    with mock.patch.object(os, "write", wraps=os.write) as write:
        for tick in range(20):
            worker.warm_up()
            assert tick < 10 or worker.act(time.monotonic_ns(), False) is not Fault.NONE
    assert write.call_count == 2


def test_a_worker_on_the_loop_s_own_core_does_not_spin(spinning, monkeypatch):
    (worker, *_), core = spinning(), min(os.sched_getaffinity(0))
    os.sched_setaffinity(worker._child.pid, {core})
    monkeypatch.setattr("flightrt.runtime.worker.current_core", lambda: core)
    worker.warm_up()
    time.sleep(0.05)
    assert worker.act(time.monotonic_ns() + 20 * SECOND, False) is Fault.NONE and not worker._mailbox.awaited


def test_recurrent_state_advances_only_when_told_on_either_runner():
    model, clock = summing(), VirtualClock()
    buffers = np.ones(1, np.float32), np.zeros(1, np.float32)
    for runner in (
        InProcess(make_backend(model, "native"), *buffers, clock, 1),
        Worker(model, "onnxruntime", *buffers, clock, Timing(500)),
    ):
        with closing(runner):
            actions = []
            for advance in (False, False, True, False, True):
                runner.warm_up()
                assert runner.act(MILLISECOND, advance) is Fault.NONE
                actions.append(buffers[1][0])
        assert actions == [1, 1, 2, 2, 3]


def test_an_in_process_actor_that_ends_late_is_the_host_s_fault(sac):
    runner = InProcess(
        sac.backend, np.zeros(sac.contract.observation_size, np.float32), np.zeros(3, np.float32), VirtualClock(10), 0
    )
    assert (runner.act(10, False), runner.act(9, False)) == (Fault.NONE, Fault.HOST_STALL)


@pytest.mark.parametrize(
    ("backend", "worst_us", "runner"), [("native", 300, InProcess), ("native", 400, Worker), ("onnxruntime", 1, Worker)]
)
def test_only_native_code_that_fits_well_inside_the_cut_off_runs_in_process(
    windy, monkeypatch, backend, worst_us, runner
):
    monkeypatch.setattr(actor_module, "measure_worst_case", lambda _: worst_us * 1000)
    actor = replace(windy.actor, backend=make_backend(windy.actor.model, backend))
    with closing(Flight(replace(windy, actor=actor), MonotonicClock())) as flight:
        assert type(flight.runner) is runner


@pytest.mark.parametrize("text", ["hang", "hang@", "hang@-1", "hang@nan", "hang@inf", "explode@2", "@2"])
def test_an_injection_that_is_not_understood_is_refused(text):
    with pytest.raises(InputError, match="as in hang@2"):
        Injection.parse(text)


def test_real_time_treatment_is_undone_afterwards():
    def settings():
        linux = hasattr(os, "sched_getaffinity")
        return gc.isenabled(), linux and (os.sched_getaffinity(0), os.sched_getparam(0))

    before = settings()
    with realtime() as features:
        assert not gc.isenabled()
        assert not features["pinned core"] or len(os.sched_getaffinity(0)) == 1
        assert not features["FIFO priority"] or os.sched_getparam(0).sched_priority == 49
    assert settings() == before
