"""Parse, call, print. Each command imports its work when it runs, so that `--help` stays quick."""

import atexit
import gc
import os
import sys

from flightrt.cli.process import guarded_streams, quiet_interrupts


def main() -> None:
    # numpy's thread pool has no work here, and spins on every core while it starts.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Loading the libraries makes many objects and no garbage, and at the end there is no point in looking for any.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    with quiet_interrupts(), guarded_streams() as stdout:
        from flightrt.cli.app import refuse, run_command

        status = run_command(sys.argv[1:] or ["--help"])
        stdout.flush()
        # A reader that has left, as `head` does, has all that it wanted.
        if stdout.error and not isinstance(stdout.error, BrokenPipeError):
            lost = refuse(f"Cannot write to standard output: {stdout.error.strerror}.", "Send it to another place.")
            status = status or lost
    sys.exit(status)
