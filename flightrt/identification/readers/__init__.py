"""Each kind of flight log, as a `FlightRecord`."""

from importlib import import_module
from pathlib import Path

from flightrt.files import read_file
from flightrt.identification.signals import FlightRecord
from flightrt.vehicle.airframe import Airframe

MAX_BYTES = 2**30
_SIGNATURES = {b"ULog\x01\x12\x35": "ulog", b"\xa3\x95\x80": "dataflash", b"\x89MCAP": "mcap"}


def read_log(path: Path, start: Airframe | None = None) -> FlightRecord:
    """Its kind is told by its content. With a `start`, the rotors come in the order of that airframe's."""
    head = read_file(path, "log", MAX_BYTES, count=256)
    kind = next((kind for signature, kind in _SIGNATURES.items() if signature in head), "csv_file")
    record: FlightRecord = import_module(f"{__name__}.{kind}").read_log(path, start)
    return record
