"""From logs to an airframe file, and perhaps a report."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from flightrt.config import name_after
from flightrt.errors import InputError
from flightrt.files import check_writable, read_file, write_files
from flightrt.identification.airframe_file import airframe_toml, is_unedited
from flightrt.identification.fit import identify
from flightrt.identification.frame import check_mass
from flightrt.identification.readers import log_kind, read_log
from flightrt.identification.result import Identification, NoAirframe
from flightrt.identification.signals import FlightRecord
from flightrt.reports import page
from flightrt.reports.identification import identification_page
from flightrt.vehicle.airframe import Airframe, find_airframe

_MAX_KEPT_BYTES = 2**24


@dataclass(frozen=True)
class IdentifyOutcome:
    found: Identification
    records: tuple[FlightRecord, ...]
    skipped: tuple[str, ...]
    """Why each of the other logs gave nothing."""
    earlier: Path | None
    """Where the file that was replaced is kept, if a person had written any of it."""


def identify_logs(
    logs: Sequence[Path], output: Path, mass_kg: float | None, start_name: str | None, report: Path | None
) -> IdentifyOutcome:
    """Raises `NoAirframe` where they give none, and then writes nothing."""
    distinct = {Path(os.path.realpath(log)): log for log in logs}  # one given twice is no more evidence
    if output.suffix.lower() != ".toml":
        raise InputError(f"An airframe is a TOML file, and {output} is not named as one", "End its name with .toml")
    check_mass(mass_kg)
    if report:
        page.check_destination(report)
    for path in filter(None, (output, report)):
        if log := distinct.get(check_writable(path)):
            raise InputError(f"{path} would replace {log}, which it is made from", "Give it another name")
    for log in distinct.values():
        log_kind(log)  # so that one which is missing or too large is refused before any is read
    start = find_airframe(start_name) if start_name else None

    records, skipped = _read_all(list(distinct.values()), start)
    found = identify(records, mass_kg, start)
    named = found.airframe.model_copy(update={"name": name_after(output) or found.airframe.name})
    found = replace(found, airframe=named)
    files = {output: airframe_toml(named, [record.name for record in records], start)}
    if report:
        # A file's name that is not UTF-8 reaches the page as lone surrogates.
        files[report] = identification_page(found, records, skipped).encode(errors="backslashreplace")
    kept = _copy_of_edited(output)
    write_files(kept | files)
    return IdentifyOutcome(found, records, skipped, next(iter(kept), None))


def _copy_of_edited(output: Path) -> dict[Path, bytes]:
    """Under the first name that is free."""
    if not (output.exists() and output.stat().st_size):
        return {}
    if is_unedited(content := read_file(output, "airframe", _MAX_KEPT_BYTES)):
        return {}
    names = (output.with_stem(f"{output.stem}.earlier-{number}") for number in count(1))
    return {next(name for name in names if not os.path.lexists(name)): content}


def _read_all(logs: Sequence[Path], start: Airframe | None) -> tuple[tuple[FlightRecord, ...], tuple[str, ...]]:
    records, refusals = [], []
    for log in logs:
        try:
            records.append(read_log(log, start))
        except NoAirframe as refusal:
            refusals.append(refusal.with_traceback(None))  # which would keep the whole log in memory
    if not records:
        raise NoAirframe(". ".join(refusal.cause for refusal in refusals), refusals[0].remedy)
    return tuple(records), tuple(f"{refusal.cause}." for refusal in refusals)
