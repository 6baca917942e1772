"""Each kind of flight log, as a `FlightRecord`."""

from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from importlib import import_module
from pathlib import Path

from flightrt.errors import InputError
from flightrt.files import read_file
from flightrt.identification.signals import FlightRecord
from flightrt.vehicle.airframe import Airframe

MAX_BYTES = 2**30
_SIGNATURES = {b"ULog\x01\x12\x35": "ulog", b"\xa3\x95\x80": "dataflash", b"\x89MCAP": "mcap"}


def log_kind(path: Path) -> str:
    """Told by its content, and named as the module that reads it."""
    head = read_file(path, "log", MAX_BYTES, count=256)
    if kind := next((kind for signature, kind in _SIGNATURES.items() if signature in head), None):
        return kind
    if head.startswith(b"FMT,") or (b"\0" in head and not head.startswith((BOM_UTF16_LE, BOM_UTF16_BE))):
        raise InputError(
            f"{path} is not a kind of log that flightrt reads",
            "Give a .ulg from PX4, a .BIN from ArduCopter, an .mcap from flightrt, or a CSV file",
        )
    return "csv_file"


def read_log(path: Path, start: Airframe | None = None) -> FlightRecord:
    """With a `start`, the rotors come in the order of that airframe's."""
    # Each reader's library takes a while to load, and a command seldom needs two.
    record: FlightRecord = import_module(f"{__name__}.{log_kind(path)}").read(path, start)
    return record
