"""The loop that people write by hand: `time.sleep` to each deadline, and ONNX Runtime for the actor.

It borrows flightrt's compiled observation, PID and guard, which is in its favour.
"""

import time
from dataclasses import asdict, replace

from flightrt.compiler.reference import open_session
from flightrt.control.supervisor import Rules
from flightrt.control.timing import Timing
from flightrt.evaluation.episodes import solo_config
from flightrt.flight.flight import Flight
from flightrt.policies.policy import load_policy
from flightrt.runtime.actor import Actor
from flightrt.runtime.clock import MonotonicClock
from flightrt.sim_bridge.scenario import Scenario, Wind

_COUNTS = ("ticks", "skipped_ticks", "deadline_misses", "fallback_ticks", "achieved_rate_hz")


class SleepingClock(MonotonicClock):
    def doze_until(self, when_ns):
        pass

    def spin_until(self, when_ns):
        time.sleep(max(when_ns - self.now(), 0) / 1e9)
        return max(self.now(), when_ns)


class PlainOnnxRuntime:
    name, precision, bounded, recurrent = "onnxruntime", "fp32", True, False

    def __init__(self, actor):
        self._session = open_session(actor.model)
        self.observation_size, self.action_size = actor.backend.observation_size, actor.backend.action_size

    def reset(self):
        pass

    def bind(self, observation, action):
        feed, run = {"observation": observation[None]}, self._session.run

        def evaluate():
            action[:] = run(None, feed)[0][0]

        return evaluate


def plain_actor():
    actor = Actor.load(load_policy("sac.onnx"), "native")
    return replace(actor, backend=PlainOnnxRuntime(actor))


def plain_flight(rate_hz, duration_s):
    conditions = {"scenario": Scenario(Wind.COMPOSITE), "timing": Timing(rate_hz), "duration_s": duration_s}
    flight = Flight(replace(solo_config(plain_actor()), rules=Rules(), **conditions), SleepingClock())
    assert flight.runner.place == "in-process"
    flight.runner.warm_up_ns = 0
    return flight


def backend_flight(backend, in_process, duration_s):
    """flightrt's own loop on one of its backends, which is let into the control process if `in_process`."""
    actor = Actor.load(load_policy("sac.onnx"), backend)
    actor.backend.bounded = in_process
    config = replace(solo_config(actor), rules=Rules(), scenario=Scenario(Wind.COMPOSITE), duration_s=duration_s)
    flight = Flight(config, MonotonicClock())
    assert (flight.runner.place == "in-process") == in_process
    return flight


def figures(statistics):
    """Under the names that `flightrt run --json` gives them."""
    counts = {name: getattr(statistics, name) for name in _COUNTS}
    times = {
        "tick_us": asdict(statistics.tick_time.percentiles()),
        "wake_us": asdict(statistics.wake_error.percentiles()),
    }
    return counts | times | {"longest_gap_ms": statistics.longest_gap_ns / 1e6}


def fly_plainly(rate_hz, duration_s):
    return figures(plain_flight(rate_hz, duration_s).fly().statistics)
