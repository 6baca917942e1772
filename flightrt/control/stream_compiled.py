"""The producer of references from streamed set-points, as machine code beside a compiled law."""

import ctypes
from dataclasses import dataclass
from functools import cache, partial

from flightrt.compiler.calls import Function, chain
from flightrt.compiler.routines import compile_routines
from flightrt.control.compiled import CompiledLaw
from flightrt.control.estimator import Estimate
from flightrt.control.reference import Reference
from flightrt.control.route import Progress, Route
from flightrt.control.setpoint import Setpoint
from flightrt.control.stream import Stream, follow_stream, listen
from flightrt.control.stream_request import Request
from flightrt.tracing.records import allocate, overwrite, struct_type
from flightrt.tracing.routine import trace
from flightrt.tracing.scalar import Scalar


@dataclass
class _Step:
    """A view of the law's own `dt_s`, so that one compilation serves many contracts."""

    dt_s: Scalar = 0.0


def _listen(stream: Stream, estimate: Estimate, step: _Step, request: Request) -> None:
    listen(stream, request, estimate, step.dt_s)


def _follow(
    ahead_s: tuple[float, ...],
    stream: Stream,
    estimate: Estimate,
    step: _Step,
    route: Route,
    setpoint: Setpoint,
    progress: Progress,
    reference: Reference,
) -> None:
    overwrite(reference, follow_stream(stream, route.halted, progress, estimate, setpoint, step.dt_s, ahead_s))


@cache
def _compiled(rotors: int, ahead_s: tuple[float, ...]) -> list[Function]:
    shared = {"stream": Stream(), "estimate": Estimate(rotors_g=[1.0] * rotors), "step": _Step()}
    setpoint, reference = Setpoint.blank(len(ahead_s)), Reference.blank(len(ahead_s))
    own = {"route": Route(), "setpoint": setpoint, "progress": Progress(), "reference": reference}
    return compile_routines(
        trace("listen", _listen, real=ctypes.c_float, **shared, request=Request()),
        trace("follow_stream", partial(_follow, ahead_s), real=ctypes.c_float, **shared, **own),
    )


class CompiledStream:
    """Give `producer` to the law, and copy each set-point's bytes into `inbox`. The route's `halted` stops it."""

    def __init__(self, law: CompiledLaw, stream: Stream) -> None:
        memory, request = law.memory, allocate(Request())
        self.memory = allocate(stream)
        self.status, self.inbox = self.memory.status, memoryview(request).cast("B")
        self._fresh = bytes(self.memory)
        step = struct_type(_Step()).from_buffer(law.exchange, type(law.exchange).dt_s.offset)
        listening, following = _compiled(law.shape.rotors, law.shape.contract.ahead_s)
        shared = self.memory, memory.estimate, step
        self.listen = listening.bind(*shared, request)
        """The first half of `producer`. It keeps up with the set-points while another producer has the reference."""
        own = law.settings.route, memory.setpoint, law.progress, law.reference
        self.producer = chain([self.listen, following.bind(*shared, *own)])

    def forget(self) -> None:
        """Start a new stream, in the same fence."""
        fence = bytes(self.memory.fence)
        self.reset()
        memoryview(self.memory.fence).cast("B")[:] = fence

    def reset(self) -> None:
        ctypes.memmove(ctypes.addressof(self.memory), self._fresh, len(self._fresh))
        self.inbox[:] = bytes(len(self.inbox))
