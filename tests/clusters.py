"""Real Dask and Ray clusters of two workers on loopback, and jobs for them.

`python -m tests.clusters dask|ray FOLDER` prints the address, and serves until its standard input ends.
"""

import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from flightrt.errors import InputError

ROOT = Path(__file__).parent.parent
ENVIRONMENT = {
    "PYTHONPATH": str(ROOT),
    "RAY_USAGE_STATS_ENABLED": "0",
    # With this on, the client server often dies as it forks for a new client.
    "GRPC_ENABLE_FORK_SUPPORT": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
    # Ray then uses loopback, and does not look for its route to a public address.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def running(kind):
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(
            [sys.executable, "-m", __name__, kind, folder],
            env=os.environ | ENVIRONMENT,
            cwd=folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as server,
    ):
        yield next(line for line in server.stdout if line.startswith(f"{kind}://")).strip()


def _serve_dask(folder):
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=2,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        local_directory=folder,
    ) as cluster:
        print(cluster.scheduler_address.replace("tcp:", "dask:"), flush=True)
        sys.stdin.read()


def _serve_ray(folder):
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    class Head(Node):
        def start_api_server(self, **options):
            """Left out. With dashboard and statistics both off, it still asks cloud metadata addresses where it is."""

    port = free_port()
    options = RayParams(
        num_cpus=2,
        num_gpus=0,
        resources={"TPU": 0},
        node_ip_address="127.0.0.1",
        ray_client_server_port=port,
        include_dashboard=False,
        include_log_monitor=False,
        no_monitor=True,
        object_store_memory=80 * 2**20,
        temp_dir=folder,
    )
    head = Head(options, head=True, ray_init_cluster=True)
    while True:
        with socket.socket() as probe:
            if not probe.connect_ex(("127.0.0.1", port)):
                break
        time.sleep(0.05)
    print(f"ray://127.0.0.1:{port}", flush=True)
    sys.stdin.read()
    head.kill_all_processes(check_alive=False, wait=True)


def square(number):
    return number**2


def process(job):
    return os.getpid()


def threads(job):
    return os.environ["OMP_NUM_THREADS"], os.environ["OPENBLAS_NUM_THREADS"]


def refuse(job):
    raise InputError(f"Job {job} is bad", "Mend it")


def wait_for(path):
    while path and not path.exists():
        time.sleep(0.01)


def spin(folder):
    (folder / str(os.getpid())).touch()
    while True:
        pass


if __name__ == "__main__":
    {"dask": _serve_dask, "ray": _serve_ray}[sys.argv[1]](sys.argv[2])
