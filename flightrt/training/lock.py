"""One command at a time in a folder."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from flightrt.errors import InputError


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Makes the folder if need be. The lock goes with the process, however that ends."""
    remedy = "Give -o another folder"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise InputError(f"Cannot use the folder {folder}: {error.strerror}", remedy) from None
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"Another command is training in {folder}", remedy) from None
        yield
    finally:
        os.close(descriptor)
