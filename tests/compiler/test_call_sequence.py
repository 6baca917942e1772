import ctypes
import os
import select
import threading

from flightrt.compiler.call_sequence import CallSequence, Halt
from flightrt.compiler.calls import Call, python_function
from flightrt.tracing.records import allocate


def c_call(name, *words):
    return Call(((python_function(name), *words, *[0] * (8 - len(words))),), None)


def test_a_stretch_runs_unless_it_is_halted():
    marks, halt = (ctypes.c_uint8 * 4)(), allocate(Halt())
    sequence = CallSequence([c_call("memset", ctypes.addressof(marks) + n, 1, 1) for n in range(4)], halt)
    sequence.run(1, 2)
    halt.raised = True
    sequence.run(0, 4)
    assert list(marks) == [0, 1, 1, 0]


def test_other_threads_may_run_meanwhile():
    """The sequence tells a thread to go on, and then polls for that thread's answer, which needs the interpreter."""
    (asked, ask), (answered, answer) = os.pipe(), os.pipe()
    waited = (ctypes.c_int * 2)(answered, select.POLLIN)  # a pollfd, whose last half gets the events
    before = waited[1]
    thread = threading.Thread(target=lambda: os.write(answer, os.read(asked, 1)))
    calls = [c_call("write", ask, ctypes.addressof(waited), 1), c_call("poll", ctypes.addressof(waited), 1, 10_000)]
    sequence = CallSequence(calls, allocate(Halt()))
    thread.start()
    sequence.run(0, 2)
    thread.join()
    for descriptor in (asked, ask, answered, answer):
        os.close(descriptor)
    assert waited[1] != before
