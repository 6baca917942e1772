import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from itertools import count, islice

import psutil
import pytest

from flightrt import cluster as module
from flightrt.cluster import connect
from flightrt.errors import InputError
from tests import clusters


@pytest.fixture(
    scope="module", params=["local", *(pytest.param(kind, marks=pytest.mark.heavy) for kind in ("dask", "ray"))]
)
def cluster(request):
    if request.param == "local":
        with connect(jobs=2) as joined:
            yield joined
        return
    pytest.importorskip({"dask": "distributed", "ray": "ray"}[request.param])
    with pytest.MonkeyPatch.context() as patch, clusters.running(request.param) as address:
        for name, value in clusters.ENVIRONMENT.items():
            patch.setenv(name, value)
        with connect(address) as joined:
            yield joined


def test_every_job_comes_back_with_its_result(cluster):
    assert cluster.workers == 2
    assert sorted(cluster.map(clusters.square, [3, 1, 2, 2])) == [(1, 1), (2, 4), (2, 4), (3, 9)]


def test_a_quick_job_does_not_wait_for_a_slow_one(cluster, tmp_path):
    results = cluster.map(clusters.wait_for, [tmp_path / "go", None])
    first = next(results)
    (tmp_path / "go").touch()
    assert [first, *results] == [(None, None), (tmp_path / "go", None)]


def test_jobs_are_drawn_only_as_workers_come_free(cluster):
    endless = count()
    assert len(list(islice(cluster.map(clusters.square, endless), 5))) == 5
    assert next(endless) <= 5 + cluster.workers


def test_workers_use_one_thread(cluster):
    assert {threads for _, threads in cluster.map(clusters.threads, range(2))} == {("1", "1")}


def test_bad_input_in_a_worker_reaches_the_caller_as_bad_input(cluster):
    with pytest.raises(InputError, match=r"^Job 7 is bad\. Mend it\.$"):
        list(cluster.map(clusters.refuse, [7, 7]))


def test_a_fault_in_a_job_keeps_its_traceback(cluster):
    with pytest.raises(RuntimeError, match=r"(?s)in square.*TypeError"):
        list(cluster.map(clusters.square, "ab"))


def test_a_package_that_a_worker_lacks_is_named(cluster):
    with pytest.raises(InputError, match=r"A worker .* `not_installed` is not installed"):
        list(cluster.map(__import__, ["not_installed"] * 2))


def test_a_worker_of_another_release_is_refused(cluster, monkeypatch):
    monkeypatch.setattr(module, "_release", lambda: "99.0")
    with pytest.raises(InputError, match=r"Install 99\.0 on every worker"):
        list(cluster.map(clusters.square, range(2)))


@pytest.mark.parametrize(("workers", "jobs"), [(1, 3), (2, 1)])
def test_one_worker_or_one_job_runs_in_this_process(workers, jobs):
    with connect(jobs=workers) as local:
        assert [process for _, process in local.map(clusters.process, range(jobs))] == [os.getpid()] * jobs


def test_a_worker_is_deaf_to_ctrl_c_from_its_first_import():
    script = (
        "import functools, signal; from flightrt.cluster import connect\n"
        "with connect(jobs=2) as cores:\n"
        "    masks = cores.map(functools.partial(signal.pthread_sigmask, signal.SIG_BLOCK), [(), ()])\n"
        "    assert all(signal.SIGINT in mask for _, mask in masks)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_worker_that_dies_is_reported():
    with connect(jobs=2) as local, pytest.raises(InputError, match="A worker process died"):
        list(local.map(os._exit, [1, 1]))


@pytest.mark.parametrize("address", ["", "dask", "dask://127.0.0.1", "ray://:1", "dask://127.0.0.1:x", "spark://a:1"])
def test_a_malformed_address_is_refused(address):
    with pytest.raises(InputError, match="Write dask://HOST:PORT"), connect(address):
        pass


@pytest.mark.parametrize("jobs", [0, -1, 10**9])
def test_a_senseless_number_of_jobs_is_refused(jobs):
    with pytest.raises(InputError, match="--jobs"), connect(jobs=jobs):
        pass


@pytest.mark.heavy
@pytest.mark.parametrize(("kind", "package"), [("dask", "distributed"), ("ray", "ray")])
def test_a_missing_package_or_a_closed_port_is_named(kind, package, monkeypatch):
    pytest.importorskip(package)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"{kind}://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(InputError, match=r"Cannot join the cluster .* refused"), connect(address):
            pass
        monkeypatch.setitem(sys.modules, package, None)
        with pytest.raises(InputError, match=f"pip install '{package}"), connect(address):
            pass


@pytest.mark.heavy
def test_a_dask_port_that_never_answers_is_given_up(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(module, "CONNECT_S", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"dask://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(InputError, match="Cannot join the cluster"), connect(address):
            pass


SPINNING = """
import pathlib, signal, sys
from flightrt.cluster import connect
from tests.clusters import spin
signal.signal(signal.SIGINT, signal.default_int_handler)
with connect(jobs=2) as cluster:
    list(cluster.map(spin, [pathlib.Path(sys.argv[1])] * 2))
"""


def _alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.parametrize(("send", "number"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGKILL)])
def test_no_worker_outlives_the_command(send, number, tmp_path):
    command = subprocess.Popen([sys.executable, "-c", SPINNING, tmp_path], cwd=clusters.ROOT, start_new_session=True)
    while len(list(tmp_path.iterdir())) < 2:
        assert command.poll() is None
        time.sleep(0.02)
    children = psutil.Process(command.pid).children(recursive=True)
    send(command.pid, number)
    command.wait(30)
    give_up = time.monotonic() + 30
    while any(map(_alive, children)) and time.monotonic() < give_up:
        time.sleep(0.02)
    assert len(children) >= 2
    assert not any(map(_alive, children))
