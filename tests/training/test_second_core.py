import ctypes
import threading
import time

import numpy as np

from flightrt.compiler.calls import Function, chain
from flightrt.training.learner.kernels import each, flat
from flightrt.training.second_core import beside, second_core


def add_one(value):
    return [value + 1]


def test_each_half_runs_exactly_once_with_or_without_a_second_thread():
    own, other = flat(4096), flat(4096)
    run = beside(each(add_one, [own], own), each(add_one, [other], other)).run
    threads = threading.active_count()
    run()
    with second_core():
        for _ in range(5000):
            run()
    assert (own == 5001).all() and (other == 5001).all() and threading.active_count() == threads


def test_the_second_thread_does_its_half_while_the_first_is_held_up():
    """The first half waits on a semaphore that only the other half posts."""
    libc, semaphore = ctypes.CDLL(None), np.zeros(8, np.uint64)
    libc.sem_init(ctypes.c_void_p(semaphore.ctypes.data), 0, 0)
    deadline = np.array([time.time() + 20, 0], np.int64)
    wait, post = (Function(ctypes.cast(f, ctypes.c_void_p).value, libc) for f in (libc.sem_timedwait, libc.sem_post))
    with second_core():
        time.sleep(0.01)
        beside(wait.bind(semaphore, deadline), chain([post.bind(semaphore)])).run()
    assert libc.sem_trywait(ctypes.c_void_p(semaphore.ctypes.data)) == -1
