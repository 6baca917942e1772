"""Spreading jobs over local cores, or over a Dask or Ray cluster that is already running.

    with connect(address, jobs) as cluster:
        for seed, result in cluster.map(fly, seeds):
            ...

The function, its jobs and their results are pickled. They carry content, never a path: a worker may be on another
machine.
"""

import logging
import os
import pickle
import signal
import socket
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from importlib.util import find_spec
from itertools import chain, islice
from typing import Any
from urllib.parse import urlsplit

from flightrt.errors import InputError, one_line
from flightrt.packages import import_failure
from flightrt.version import __version__

CONNECT_S = 10
MAX_JOBS = 10_000
THIS_RAY_NODE = "ray://auto"

_ONE_THREAD = {f"{pool}_NUM_THREADS": "1" for pool in ("OMP", "OPENBLAS", "MKL", "NUMBA")} | {
    "VECLIB_MAXIMUM_THREADS": "1"
}
_alone = threading.Lock()

_Submit = Callable[[bytes], "Future[bytes]"]


@dataclass(frozen=True)
class Cluster:
    """`Cluster()` runs every job in this process. `connect` makes the other kinds."""

    workers: int = 1
    address: str | None = None
    _submit: _Submit | None = None

    def map[Job, Result](self, function: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[tuple[Job, Result]]:
        """Each job with its result, in the order that they finish. A job is drawn only when a worker is free."""
        waiting = iter(jobs)
        first = list(islice(waiting, min(2, self.workers)))
        waiting = chain(first, waiting)
        if self._submit is None or (self.address is None and len(first) < 2):
            for job in waiting:
                yield job, function(job)
            return
        running: dict[Future[bytes], Job] = {}
        while True:
            for job in islice(waiting, self.workers - len(running)):
                parcel = pickle.dumps((function, job))
                with self._watching():
                    running[self._submit(parcel)] = job
            if not running:
                return
            done = wait(running, return_when=FIRST_COMPLETED).done
            for future in [future for future in running if future in done]:
                with self._watching():
                    reply = future.result()
                result, error = pickle.loads(reply)
                if error:
                    raise error
                yield running.pop(future), result

    @contextmanager
    def _watching(self) -> Iterator[None]:
        """A job's own errors come back as replies, so whatever is raised here is the fault of the workers."""
        try:
            yield
        except Exception as error:
            if self.address is None:
                raise InputError("A worker process died, perhaps for lack of memory", "Try a lower --jobs") from error
            raise InputError(
                f"The cluster at {self.address} could not run a job: {one_line(error)[-300:] or type(error).__name__}",
                f"Check that it is up, and that its workers have flightrt {_release()}",
            ) from error


@contextmanager
def connect(address: str | None = None, jobs: int | None = None) -> Iterator[Cluster]:
    """The cluster at `address`, or else this machine's cores, running at most `jobs` at once."""
    if jobs is not None and not 1 <= jobs <= MAX_JOBS:
        raise InputError(f"--jobs is {jobs}", f"Give a number from 1 to {MAX_JOBS:,}")
    with ExitStack() as undo:
        if address is None:
            workers, submit = _local(jobs, undo)
        else:
            workers, submit = _remote(address, undo)
            workers = jobs or workers
        if not workers:
            raise InputError(
                f"The cluster at {address} has no workers", "Start some, or give --jobs if it grows on demand"
            )
        yield Cluster(workers, address, submit)


def _local(jobs: int | None, undo: ExitStack) -> tuple[int, _Submit | None]:
    if jobs == 1:
        return 1, None
    from multiprocessing import resource_tracker

    from joblib.externals import loky

    cores = loky.cpu_count()  # heeds affinity and a container's quota
    workers = min(jobs or cores, max(cores, 2))

    @cache
    def pool() -> Any:
        started = loky.ProcessPoolExecutor(workers, initializer=_follow, initargs=(os.getpid(),), env=_ONE_THREAD)
        undo.callback(started.shutdown, kill_workers=True)
        resource_tracker.ensure_running()  # loky would do so later, and that unblocks Ctrl-C
        return started

    def submit(parcel: bytes) -> Any:
        started = pool()
        # A new worker inherits the mask, which keeps Ctrl-C from its imports until `_follow` ignores it.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            return started.submit(_run, parcel, _release())
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)

    return workers, submit


def _remote(address: str, undo: ExitStack) -> tuple[int, _Submit]:
    try:
        parts = urlsplit(address)
        host, port = parts.hostname, parts.port
        join, package, install = _KINDS[parts.scheme]
        if not (host and port) and address != THIS_RAY_NODE:
            raise ValueError
    except KeyError, ValueError:
        raise InputError(
            f"{address} is not a cluster's address", f"Write dask://HOST:PORT, ray://HOST:PORT or {THIS_RAY_NODE}"
        ) from None
    if not find_spec(package):
        raise InputError(f"{address} needs the package `{package}`", f"Run `pip install '{install}'`")

    def enter(parcel: bytes, release: str) -> bytes:
        # A local function travels by value, so a scheduler needs no flightrt, and a worker without one can say so.
        from flightrt.cluster import _run

        return _run(parcel, release)

    try:
        if host and port:  # Ray would keep trying for a minute
            socket.create_connection((host, port), CONNECT_S).close()
        workers, submit = join(parts.netloc, enter, undo)
    except Exception as error:
        raise import_failure(error) or InputError(
            f"Cannot join the cluster at {address}: {one_line(error)[-300:] or 'it does not answer'}",
            "Check that it is running, and give the port of Dask's scheduler (8786) or Ray's client server (10001)",
        ) from error
    return workers, lambda parcel: submit(parcel, _release())


def _dask(place: str, function: Callable[..., bytes], undo: ExitStack) -> tuple[int, Callable[..., Any]]:
    import asyncio

    import dask
    from distributed import Client, Security, comm

    address = f"{dask.config.get('distributed.comm.default-scheme')}://{place}"

    async def greet() -> None:
        """A client would wait for ever on a port that is open but silent."""
        greeting = comm.connect(address, **Security().get_connection_args("client"))
        await (await asyncio.wait_for(greeting, CONNECT_S)).close()

    asyncio.run(greet())
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # its errors reach us through the jobs
    client = undo.enter_context(Client(address, timeout=CONNECT_S, set_as_default=False))

    def settle(reply: Future[bytes], task: Any) -> None:
        try:
            reply.set_result(task.result())
        except Exception as error:
            reply.set_exception(error)

    def submit(*arguments: object) -> Future[bytes]:
        # Dask's own executor prints a traceback for each job that is abandoned.
        reply: Future[bytes] = Future()
        client.submit(function, *arguments, pure=False).add_done_callback(partial(settle, reply))
        return reply

    return len(client.nthreads()), submit


def _ray(place: str, function: Callable[..., bytes], undo: ExitStack) -> tuple[int, Callable[..., Any]]:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    import ray

    # What workers print would otherwise be copied to our standard output.
    ray.init(place if place == "auto" else f"ray://{place}", log_to_driver=False, logging_level=logging.ERROR)
    undo.callback(ray.shutdown)
    task = ray.remote(num_cpus=1)(function)
    return int(ray.cluster_resources().get("CPU", 0)), lambda *arguments: task.remote(*arguments).future()


_KINDS = {"dask": (_dask, "distributed", "distributed"), "ray": (_ray, "ray", "ray[client]")}


def _release() -> str:
    """A function, so that a worker gives its own."""
    return __version__


def _follow(parent: int) -> None:
    """Leave Ctrl-C to the command, and end when it does, however it dies."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def _run(parcel: bytes, release: str) -> bytes:
    """One job, on a worker. The reply holds its result or its error."""
    os.environ.update(_ONE_THREAD)  # before the job imports its libraries
    try:
        if release != _release():
            raise InputError(f"A worker has flightrt {_release()}", f"Install {release} on every worker")
        with _alone:  # a Dask worker's threads would share torch's and numpy's random states
            function, job = pickle.loads(parcel)
            return pickle.dumps((function(job), None))
    except InputError as error:
        return pickle.dumps((None, error))
    except Exception as error:
        if failure := import_failure(error):
            remedy = "Install the same extras, at the same versions, on every worker"
            return pickle.dumps((None, InputError(f"A worker cannot run the job. {failure.cause}", remedy)))
        return pickle.dumps((None, RuntimeError(f"A job failed on {socket.gethostname()}:\n{traceback.format_exc()}")))
