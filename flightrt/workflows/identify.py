"""From logs to an airframe file, and perhaps a report."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from flightrt.config import name_after
from flightrt.errors import InputError
from flightrt.files import check_writable, write_files
from flightrt.identification.airframe_file import airframe_toml
from flightrt.identification.fit import identify
from flightrt.identification.readers import log_kind, read_log
from flightrt.identification.result import Identification, NoAirframe
from flightrt.identification.signals import FlightRecord
from flightrt.reports import page
from flightrt.reports.identification import identification_page
from flightrt.vehicle.airframe import Airframe, find_airframe


@dataclass(frozen=True)
class IdentifyOutcome:
    found: Identification
    records: tuple[FlightRecord, ...]
    skipped: tuple[str, ...]
    """Why each of the other logs gave nothing."""


def identify_logs(
    logs: Sequence[Path], output: Path, mass_kg: float | None, start_name: str | None, report: Path | None
) -> IdentifyOutcome:
    """Raises `NoAirframe` where they give none, and then writes nothing."""
    distinct = {Path(os.path.realpath(log)): log for log in logs}  # one given twice is no more evidence
    if output.suffix.lower() != ".toml":
        raise InputError(f"An airframe is a TOML file, and {output} is not named as one", "End its name with .toml")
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
    files = {output: airframe_toml(named, [record.name for record in records])}
    if report:
        files[report] = identification_page(found, records, skipped)
    # A file's name that is not UTF-8 reaches the page as lone surrogates.
    write_files({path: text.encode(errors="backslashreplace") for path, text in files.items()})
    return IdentifyOutcome(found, records, skipped)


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
