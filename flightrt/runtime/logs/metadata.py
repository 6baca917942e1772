"""What a flight log says of the flight as a whole. MCAP metadata is text, so a value that is no string is JSON."""

import json
from typing import Annotated

from pydantic import BeforeValidator, ConfigDict, Field
from pydantic_core import from_json

from flightrt.config import Config, validate
from flightrt.control.law import LawShape
from flightrt.control.timing import MAX_RATE_HZ, MIN_RATE_HZ, Timing
from flightrt.errors import InputError
from flightrt.policies.contract import Contract
from flightrt.runtime.logs.tick_format import FORMAT, OLDEST_FORMAT
from flightrt.vehicle.airframe import Airframe

type _Json[T] = Annotated[T, BeforeValidator(lambda value: from_json(value) if isinstance(value, str) else value)]
_Envelope = _Json[tuple[float, float, float, float]]
"""Tilt, rate, height and distance."""


class FlightStart(Config):
    """What only the first tick tells. It has a record of its own, which a log with no tick lacks."""

    started_ns: int = Field(default=0, ge=0, lt=2**62)
    """Since 1970."""
    rate_half_rise_s: float | None = None
    delay_s: float | None = None
    """These two are the airframe's, with what the link adds."""
    envelope: _Envelope | None = None
    hand_back_envelope: _Envelope | None = None
    outer_envelope: _Envelope | None = None
    """Through an autopilot, these three are fitted to the height and the space that the vehicle has."""
    gains: _Json[dict[str, float]] | None = None
    """By name, and not as `Gains`, so that a log outlives the PID that flew it. An autopilot may change some."""


class LogMetadata(FlightStart):
    """Both written and read through this model. Those with defaults are not in every log."""

    model_config = ConfigDict(extra="ignore")

    format: int = Field(default=FORMAT, ge=OLDEST_FORMAT)
    version: str
    processor: str

    policy: str
    policy_sha256: str
    """Empty when the PID flew alone."""
    backend: str
    precision: str
    contract: _Json[Contract]

    airframe: _Json[Airframe]
    link: str
    role: str
    rate_hz: float = Field(ge=MIN_RATE_HZ, le=MAX_RATE_HZ)
    deadline_ns: int
    duration_s: float
    part: int | None = None
    """A flight with no set end is logged in numbered parts, each of which counts its ticks and its time from 0."""
    lockstep: bool
    injections: str
    goto: _Json[tuple[float, float, float]] | None = None
    figure: _Json[tuple[float, float]] | None = None
    """The figure-eight's length in metres, and its period in seconds."""
    trajectory: str | None = None
    """Its name. `goto` is then its end, if it has one."""
    excite: bool = False

    fallback: bool
    envelope: _Envelope
    """The actor's."""

    wind: str = ""
    seed: int | None = None
    degraded: bool = False
    realistic: bool = False

    @property
    def shape(self) -> LawShape:
        return LawShape(self.contract, self.airframe.rotor_count)

    @property
    def timing(self) -> Timing:
        return Timing(self.rate_hz)


def encode_metadata(metadata: FlightStart) -> dict[str, str]:
    """The keys that were given a value."""
    return {key: _encode(value) for key, value in metadata if key in metadata.model_fields_set and value is not None}


def _encode(value: object) -> str:
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()  # a file's name that is not UTF-8 has lone surrogates
    return value.model_dump_json(exclude_none=True) if isinstance(value, Config) else json.dumps(value)


def parse_metadata(metadata: dict[str, str], source: str) -> LogMetadata:
    written = metadata.get("format", "")
    content = {**metadata, "format": int(written) if written.isdecimal() and len(written) < 10 else written}
    if content["format"] == 1:
        raise InputError(
            f"{source} is in log format 1, which only development versions of flightrt wrote",
            "Record the flight again, or open the file in another MCAP tool",
        )
    try:
        return validate(LogMetadata, content, source, "docs/logs.md")
    except InputError as error:
        if isinstance(content["format"], int) and content["format"] > FORMAT:
            raise
        raise InputError(f"The metadata is damaged in {error.cause}", "Copy the log again") from None
