"""An actor in another process, which may be slow, hang or die without delaying the loop.

Observation and action pass through shared memory. A byte through a pipe asks for the action, and a byte back says that
it is there. At most one request is open at a time, so neither pipe can fill.

Waking a process takes longer than most actors do. So the worker is roused just before each tick, and on a core of its
own it spins, and both sides watch the memory. Whenever that brings no quick answer, the pipes take over.
"""

import ctypes
import gc
import os
import select
import sys
import time
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto

from flightrt.control.faults import Fault
from flightrt.control.timing import MICROSECOND, SECOND, Timing
from flightrt.errors import InputError
from flightrt.runtime.backends.backend import Backend, make_backend
from flightrt.runtime.child import Child, mapped, shared_memory
from flightrt.runtime.clock import Clock, VirtualClock
from flightrt.runtime.injection import FaultInjector, Injection
from flightrt.runtime.mailbox import mailbox_type, ordered_copy, watch
from flightrt.runtime.realtime import WORKER_PRIORITY, current_core, set_priority

HUNG_AFTER_NS = SECOND
_START_UP_S = 120
_ROUSING_NS = 200 * MICROSECOND
_ASK, _ROUSE = b"?", b"~"
_ON_TIME = Fault.NONE  # an enum member is slow to look up


class Worker:
    place = "in a worker process"

    def __init__(
        self,
        model: ModelProto,
        backend: str,
        observation: NDArray[np.float32],
        action: NDArray[np.float32],
        clock: Clock,
        timing: Timing,
        injections: tuple[Injection, ...] = (),
    ) -> None:
        self._clock, self._now = clock, clock.now
        self._period_ns, self._allowance_ns = timing.period_ns, timing.cutoff_ns
        self._hung_after_ticks = HUNG_AFTER_NS // timing.period_ns
        self._overdue_ticks = self._blamed_ns = self._stall_ended_ns = self._asked = self._roused_for = 0
        self._lost = False

        layout = mailbox_type(observation.size, action.size)
        memory = shared_memory(ctypes.sizeof(layout))
        self._mailbox = mapped(memory, layout)
        self._send = ordered_copy(self._mailbox.observation, observation)
        self._receive = ordered_copy(action, self._mailbox.action)
        self._watch = watch(self._mailbox, for_answer=True)
        requests, self._requests = os.pipe()
        self._replies, replies = os.pipe()
        theirs = (memory, requests, replies)
        virtual_time = isinstance(clock, VirtualClock)
        can_spin = not virtual_time and sys.platform == "linux" and (os.cpu_count() or 1) > 1
        self.warm_up_ns = min(_ROUSING_NS, timing.period_ns // 8) if can_spin else 0
        settings = model.SerializeToString(), backend, injections, virtual_time, timing.period_ns
        self._child = Child(_serve, *settings, *theirs, descriptors=theirs)
        for descriptor in theirs:
            os.close(descriptor)
        try:
            if not (select.select([self._replies], [], [], _START_UP_S)[0] and os.read(self._replies, 1)):
                raise InputError("The actor's worker process did not start", "See its error above")
        except BaseException:
            self.close()
            raise
        self._priority = WORKER_PRIORITY
        self._realtime = not virtual_time and set_priority(self._child.pid, self._priority)

    def warm_up(self) -> None:
        # Once for each request at most, so that a frozen worker's pipe stays nearly empty.
        if self.warm_up_ns and self._roused_for <= self._asked and self._is_well:
            self._roused_for, self._mailbox.loop_core = self._asked + 1, current_core()
            self._tell(_ROUSE)

    def act(self, cutoff_ns: int, advance: bool) -> Fault:
        if self._lost:
            return Fault.LOST
        mailbox, now = self._mailbox, self._now
        # Waiting again would only delay the PID's command. The late answer itself is of no use.
        if self._overdue_ticks and not self._answered(now()):
            return self._overdue(cutoff_ns)

        mailbox.asked_ns = now_ns = now()
        mailbox.advance = advance
        self._send()
        mailbox.asked = self._asked = asked = self._asked + 1
        if mailbox.awaited == asked:
            until_ns = min((now_ns + cutoff_ns) // 2, now_ns + self._period_ns)
            while (now_ns := now()) < until_ns:
                if mailbox.answered == asked:
                    self._receive()
                    return _ON_TIME
                self._watch()

        self._tell(_ASK)
        if not self._answered(cutoff_ns):
            return self._overdue(cutoff_ns)
        if now() > cutoff_ns:
            return self._blame(cutoff_ns, mailbox.finished_ns)
        self._receive()
        return _ON_TIME

    @property
    def _is_well(self) -> bool:
        """One that has lost its priority stays with the pipes, by which it also earns it back."""
        return not (self._overdue_ticks or self._lost) and self._priority == WORKER_PRIORITY

    def _tell(self, byte: bytes) -> None:
        with suppress(BrokenPipeError):  # a dead worker shows as the end of its replies
            os.write(self._requests, byte)

    def _answered(self, until_ns: int) -> bool:
        if not self._clock.wait_readable(self._replies, until_ns):
            return False
        # In virtual time an answer can be here already, and yet belong to the future.
        finished_ns = self._mailbox.finished_ns
        if self._clock.spin_until(min(finished_ns, until_ns)) < finished_ns:
            return False
        self._lost = not os.read(self._replies, 1)
        self._overdue_ticks = 0
        if not self._lost and finished_ns - self._mailbox.started_ns <= self._allowance_ns:
            self._prioritise(WORKER_PRIORITY)
        return not self._lost

    def _overdue(self, cutoff_ns: int) -> Fault:
        self._overdue_ticks += 1
        if self._lost or self._overdue_ticks > self._hung_after_ticks:
            self._lost = True
            self._child.kill()
            return Fault.LOST
        fault = self._blame(cutoff_ns, self._clock.now())
        if fault is Fault.LATE:
            # A runaway at real-time priority would use up the real-time share of the loop's core too.
            self._prioritise(0)
        return fault

    def _blame(self, cutoff_ns: int, worked_until_ns: int) -> Fault:
        """The actor is at fault only if it had a fair share of its time, with the host running throughout."""
        now_ns, mailbox = self._clock.now(), self._mailbox
        started_ns = mailbox.started_ns if mailbox.started == self._asked else -1
        if mailbox.warming_ns and self._overdue_ticks > 1:  # it has hung while warming up
            started_ns = mailbox.warming_ns
        looked_away = self._overdue_ticks > 1 and now_ns - self._blamed_ns > 2 * self._period_ns
        if looked_away or now_ns - cutoff_ns > self._allowance_ns // 3:
            self._stall_ended_ns = now_ns
        self._blamed_ns = now_ns
        worked_ns = worked_until_ns - max(started_ns, self._stall_ended_ns)
        return Fault.LATE if started_ns >= 0 and worked_ns > self._allowance_ns // 2 else Fault.HOST_STALL

    def _prioritise(self, priority: int) -> None:
        if self._realtime and priority != self._priority:
            self._priority = priority
            set_priority(self._child.pid, priority)

    def close(self) -> None:
        self._child.close()
        os.close(self._requests)
        os.close(self._replies)


def _serve(
    model: bytes,
    backend_name: str,
    injections: tuple[Injection, ...],
    virtual_time: bool,
    period_ns: int,
    memory: int,
    requests: int,
    replies: int,
) -> None:
    backend = make_backend(ModelProto.FromString(model), backend_name)
    server = _Server(backend, memory, injections, virtual_time)
    gc.disable()
    with suppress(BrokenPipeError):
        os.write(replies, b"!")
        while order := os.read(requests, 1):
            if order == _ROUSE:
                server.stand_by(period_ns)
            else:
                server.answer()
                os.write(replies, b"!")


class _Server:
    """The backend has buffers of its own, so that the loop may post a request while it warms up on the last one."""

    def __init__(self, backend: Backend, memory: int, injections: tuple[Injection, ...], virtual_time: bool) -> None:
        self._mailbox = mailbox = mapped(memory, mailbox_type(backend.observation_size, backend.action_size))
        observation = np.zeros(backend.observation_size, np.float32)
        self._action = np.zeros(backend.action_size, np.float32)
        self._receive = ordered_copy(observation, mailbox.observation)
        self._send = ordered_copy(mailbox.action, self._action)
        self._watch = watch(mailbox, for_answer=False)
        self._evaluate = backend.bind(observation, self._action)
        self._advance = backend.advance if backend.recurrent else None
        self._evaluate()
        self._injector = FaultInjector(injections, virtual_time) if injections else None
        self._virtual_time = virtual_time
        self._answered = self._first_ns = 0

    def stand_by(self, patience_ns: int) -> None:
        mailbox, now, answered = self._mailbox, time.monotonic_ns, self._answered
        # On the loop's core it would keep the loop from the very tick that it waits for.
        if mailbox.asked != answered or current_core() == mailbox.loop_core:
            return
        mailbox.awaited, until_ns = answered + 1, now() + patience_ns
        if mailbox.finished_ns - mailbox.started_ns < _ROUSING_NS:
            mailbox.warming_ns = now()
            self._evaluate()  # the same observation and state as last time, so the same results
            mailbox.warming_ns = 0
        while now() < until_ns and current_core() != mailbox.loop_core:
            self._watch()
            if mailbox.asked != answered:
                self.answer()
                return
        mailbox.awaited = 0

    def answer(self) -> None:
        mailbox = self._mailbox
        if (asked := mailbox.asked) == self._answered:
            return
        self._receive()
        asked_ns, virtual_time, lost_ns = mailbox.asked_ns, self._virtual_time, 0
        mailbox.started_ns = asked_ns if virtual_time else time.monotonic_ns()
        mailbox.started = asked
        if self._advance and mailbox.advance:
            self._advance()
        self._evaluate()
        if self._injector:
            self._first_ns = asked_ns if asked == 1 else self._first_ns
            lost_ns = self._injector.strike(asked_ns - self._first_ns, self._action)
        mailbox.finished_ns = asked_ns + lost_ns if virtual_time else time.monotonic_ns()
        self._send()
        mailbox.answered = self._answered = asked
