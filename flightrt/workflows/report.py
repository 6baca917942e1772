"""From a flight log to its page."""

from pathlib import Path

from flightrt.errors import InputError
from flightrt.reports.flight import flight_page
from flightrt.reports.flight_plots import FIELDS
from flightrt.reports.page import check_destination, write_page
from flightrt.runtime.log_reader import FlightLog, read_log
from flightrt.runtime.logs.analysis import FlightAnalysis, analyze


def report_flight(path: Path, output: Path, start_s: float, end_s: float) -> tuple[FlightLog, FlightAnalysis]:
    check_destination(output, path)
    log = read_log(path, FIELDS, start_s, end_s)
    if log.is_part and not len(log.ticks):
        raise InputError(f"{path} has no tick from {start_s:g} s to {end_s:g} s", "Give other times, or none")
    found = analyze(log)
    write_page(output, flight_page(log, found))
    return log, found
