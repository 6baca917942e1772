"""An actor in another process, which may be slow, hang or die without delaying the loop.

Observation and action pass through shared memory, and a byte through a pipe says whose turn it is. At most one
request is open at a time, so neither pipe can fill.
"""

import ctypes
import gc
import os
import select
import time
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto

from flightrt.control.faults import Fault
from flightrt.control.timing import SECOND, Timing
from flightrt.errors import InputError
from flightrt.runtime.backends.backend import make_backend
from flightrt.runtime.child import Child, mapped, shared_memory
from flightrt.runtime.clock import Clock, VirtualClock
from flightrt.runtime.injection import FaultInjector, Injection
from flightrt.runtime.realtime import WORKER_PRIORITY, set_priority

HUNG_AFTER_NS = SECOND
_START_UP_S = 120


def _mailbox_type(observation_size: int, action_size: int) -> Any:
    class Mailbox(ctypes.Structure):
        _fields_ = (
            ("asked_ns", ctypes.c_int64),
            ("started_ns", ctypes.c_int64),  # when the worker took the request up, or -1 until then
            ("finished_ns", ctypes.c_int64),
            ("advance", ctypes.c_bool),
            ("observation", ctypes.c_float * observation_size),
            ("action", ctypes.c_float * action_size),
        )

    return Mailbox


class Worker:
    place = "in a worker process"
    warm_up_ns = 0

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
        self._observation, self._action, self._clock = observation, action, clock
        self._period_ns, self._allowance_ns = timing.period_ns, timing.cutoff_ns
        self._hung_after_ticks = HUNG_AFTER_NS // timing.period_ns
        self._overdue_ticks = self._blamed_ns = self._stall_ended_ns = 0
        self._lost = False

        mailbox_type = _mailbox_type(observation.size, action.size)
        memory = shared_memory(ctypes.sizeof(mailbox_type))
        self._mailbox = mapped(memory, mailbox_type)
        self._outgoing = np.frombuffer(self._mailbox.observation, np.float32)
        self._incoming = np.frombuffer(self._mailbox.action, np.float32)
        requests, self._requests = os.pipe()
        self._replies, replies = os.pipe()
        theirs = (memory, requests, replies)
        virtual_time = isinstance(clock, VirtualClock)
        self._child = Child(
            _serve, model.SerializeToString(), backend, injections, virtual_time, *theirs, descriptors=theirs
        )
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
        pass

    def act(self, cutoff_ns: int, advance: bool) -> Fault:
        if self._lost:
            return Fault.LOST
        # Waiting again would only delay the PID's command. The late answer itself is of no use.
        if self._overdue_ticks and not self._answered(self._clock.now()):
            return self._overdue(cutoff_ns)

        mailbox = self._mailbox
        self._outgoing[:] = self._observation
        mailbox.asked_ns, mailbox.started_ns, mailbox.finished_ns = self._clock.now(), -1, 0
        mailbox.advance = advance
        with suppress(BrokenPipeError):  # a dead worker shows as the end of its replies
            os.write(self._requests, b"?")
        if not self._answered(cutoff_ns):
            return self._overdue(cutoff_ns)
        if self._clock.now() > cutoff_ns:
            return self._blame(cutoff_ns, mailbox.finished_ns)
        self._action[:] = self._incoming
        return Fault.NONE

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
        now_ns, started_ns = self._clock.now(), self._mailbox.started_ns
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
    memory: int,
    requests: int,
    replies: int,
) -> None:
    backend = make_backend(ModelProto.FromString(model), backend_name)
    mailbox = mapped(memory, _mailbox_type(backend.observation_size, backend.action_size))
    action = np.frombuffer(mailbox.action, np.float32)
    evaluate = backend.bind(np.frombuffer(mailbox.observation, np.float32), action)
    evaluate()
    injector = FaultInjector(injections, virtual_time)
    gc.disable()
    first_ns = None
    with suppress(BrokenPipeError):
        while os.write(replies, b"!") and os.read(requests, 1):
            asked_ns = mailbox.asked_ns
            first_ns = asked_ns if first_ns is None else first_ns
            mailbox.started_ns = asked_ns if virtual_time else time.monotonic_ns()
            if mailbox.advance:
                backend.advance()
            evaluate()
            lost_ns = injector.strike(asked_ns - first_ns, action)
            mailbox.finished_ns = asked_ns + lost_ns if virtual_time else time.monotonic_ns()
