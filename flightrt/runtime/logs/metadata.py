"""What a flight log says of the flight as a whole. MCAP metadata is text, so each fact is parsed on reading."""

from typing import Annotated

from pydantic import ConfigDict, Field, Json

from flightrt.config import Config, validate
from flightrt.control.timing import MAX_RATE_HZ, MIN_RATE_HZ, Timing
from flightrt.errors import InputError
from flightrt.policies.contract import Contract
from flightrt.runtime.logs.tick_format import FORMAT
from flightrt.vehicle.airframe import Airframe

_Limits = Json[tuple[float, float, float, float]]
_Nanoseconds = Annotated[int, Field(ge=0, lt=2**62)]


class LogMetadata(Config):
    """Those with defaults are not in every log."""

    model_config = ConfigDict(extra="ignore")

    format: int = Field(default=FORMAT, ge=1)
    policy_sha256: str
    """Empty when the PID flew alone."""
    backend: str
    contract: Json[Contract]
    airframe: Json[Airframe]
    rate_hz: float = Field(ge=MIN_RATE_HZ, le=MAX_RATE_HZ)
    link: str
    role: str
    policy: str = ""
    precision: str = ""
    processor: str = ""
    version: str = ""
    lockstep: bool
    duration_s: float | None = None
    wind: str = ""
    seed: int | None = None
    degraded: bool = False
    goto: Json[tuple[float, float, float]] | None = None
    figure: Json[tuple[float, float]] | None = None
    """The figure-eight's length in metres, and its period in seconds."""
    injections: str = ""
    fallback: bool = True
    envelope: _Limits | None = None
    """The actor's: tilt, rate, height and distance."""
    started_ns: _Nanoseconds = 0
    """The first tick, since 1970."""
    rate_half_rise_s: float | None = None
    """The airframe's, with the link's delay."""

    @property
    def timing(self) -> Timing:
        return Timing(self.rate_hz)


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
