"""Stand-ins for an actor, a runner and a link, each doing as a test's script says."""

from collections import namedtuple

import numpy as np

from flightrt.control.compiled import CompiledLaw
from flightrt.control.faults import Fault
from flightrt.control.law import Settings
from flightrt.control.supervisor import Rules
from flightrt.control.timing import Timing
from flightrt.policies.contract import pid_contract
from flightrt.runtime.actor import Actor
from flightrt.runtime.clock import VirtualClock
from flightrt.runtime.loop import Loop
from flightrt.runtime.tick_statistics import TickStatistics
from flightrt.tracing.records import allocate, load, store
from flightrt.vehicle.geometry import Vec3
from flightrt.vehicle.state import Command, State, Translation

Sent = namedtuple("Sent", "time_ns command is_pids cause")


class Meddler:
    """A backend that is `backend` until `from_tick`, and then gives `action` whatever it sees."""

    name, precision, bounded, recurrent = "native", "fp32", True, False

    def __init__(self, backend, action, from_tick):
        self._backend, self._action, self._from_tick = backend, action, from_tick

    def reset(self):
        self._tick = 0

    def bind(self, observation, action):
        evaluate = self._backend.bind(observation, action)

        def meddle():
            evaluate()
            self._tick += 1
            if self._tick > self._from_tick:
                action[:] = self._action

        return meddle


def turning_bad(actor, action, from_tick):
    return Actor(actor.model, actor.contract, Meddler(actor.backend, np.array(action), from_tick))


class ScriptedRunner:
    """`script(tick)` gives an action, or the fault to report."""

    place, warm_up_ns = "in a test", 0

    def __init__(self, law, clock, script):
        self._law, self._clock, self._script = law, clock, script
        self.observations, self.advances = [], []

    def act(self, cutoff_ns, advance):
        answer = self._script(len(self.observations))
        self.observations.append(self._law.observation.copy())
        self.advances.append(advance)
        if not isinstance(answer, Fault):
            self._law.action[:] = answer
            return Fault.NONE
        if answer is Fault.LATE:
            self._clock.spin_until(cutoff_ns)
        return answer


class ScriptedLink:
    """`script(tick)` gives the state, which is at rest on the target unless it says otherwise."""

    TARGET, warm_up_ns = Vec3(0.0, 0.0, 1.5), 0

    def __init__(self, script, on_send):
        self.state, self.command = allocate(State()), allocate(Command())
        self._script, self._on_send = script, on_send
        self._tick = 0

    def start(self, now_ns):
        self.start_ns = now_ns

    def read(self, now_ns):
        store(self.state, self._script(self._tick) or State(Translation(self.TARGET)))
        self._tick += 1
        return True

    def send(self, now_ns):
        self._on_send(now_ns - self.start_ns)


class Rig:
    """The real loop and flight law on a virtual clock, between a scripted link and a scripted actor."""

    def __init__(self, actor=None, state=None, stalls=None, contract=None, rate_hz=500, rules=None):
        """`stalls` maps a tick to how many nanoseconds the host loses after sending its command."""
        contract, timing = contract or pid_contract(), Timing(rate_hz)
        self.clock, self._stalls, self.sent = VirtualClock(), stalls or {}, []
        self.clock.doze_until = self._doze
        self.link = ScriptedLink(state or (lambda _: None), self._note)
        settings = Settings(contract.airframe.vehicle(), ScriptedLink.TARGET, 1 / rate_hz, rules=rules or Rules())
        self.law = CompiledLaw(contract, settings, self.link.state, self.link.command)
        self.runner = ScriptedRunner(self.law, self.clock, actor or (lambda _: 0.5))
        self.statistics = TickStatistics(self.law, timing)
        self.loop = Loop(self.clock, timing, self.link, self.law, self.runner, self.statistics)
        self.status = self.law.memory.status

    def _note(self, time_ns):
        command, standby = (load(struct, Command()) for struct in (self.link.command, self.law.memory.standby))
        self.sent.append(Sent(time_ns, command, command == standby, Fault(self.status.cause)))

    def _doze(self, _):
        self.clock.now_ns += self._stalls.get(len(self.sent) - 1, 0)

    def fly(self, ticks):
        self.ending = self.loop.fly(ticks)
        return self

    @property
    def pid_ticks(self):
        return [tick for tick, sent in enumerate(self.sent) if sent.is_pids]

    @property
    def switches(self):
        return [(round(switch.time_s, 4), switch.cause, switch.latched) for switch in self.statistics.switches]
