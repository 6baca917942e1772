"""The autopilot releases that flightrt commands, and all that differs between them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from flightrt.errors import InputError


class Autopilot(StrEnum):
    PX4 = "px4"
    ARDUPILOT = "ardupilot"


@dataclass(frozen=True)
class Version:
    major: int
    minor: int
    patch: int
    is_development: bool = False

    @staticmethod
    def unpack(packed: int) -> Version:
        """From AUTOPILOT_VERSION's `flight_sw_version`."""
        major, minor, patch, stage = packed.to_bytes(4, "big")
        return Version(major, minor, patch, is_development=stage < 64)

    @staticmethod
    def parse(text: str) -> Version:
        if not (match := re.fullmatch(r"(\d\d?)\.(\d\d?)(?:\.(\d\d?))?(-dev)?", text, re.ASCII)):
            raise InputError(f"{text} is no version", "Write it as 4.6, 4.6.2 or 4.8.0-dev")
        # With no patch, any line's is one that is commanded.
        return Version(int(match[1]), int(match[2]), int(match[3] or 2), bool(match[4]))

    def pack(self) -> int:
        return int.from_bytes(bytes([self.major, self.minor, self.patch, 0 if self.is_development else 255]), "big")

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}.{self.patch}{'-dev' * self.is_development}"


@dataclass(frozen=True)
class Release:
    autopilot: Autopilot
    first: Version
    """The oldest of its line that is commanded."""
    renamed: Mapping[str, str] = field(default_factory=dict)
    """Its own name for each parameter that PX4 1.18 or ArduCopter 4.6 calls otherwise."""
    sends_current_mode: bool = False
    """On every board. Otherwise the heartbeat tells the mode."""
    reads_environment: bool = False
    """Its SITL program takes parameters from PX4_PARAM_ variables."""
    always_limits_turning: bool = False
    """Its limits on angular acceleration and lean are in degrees, not centidegrees, and 0 does not lift the first."""
    has_station_range: bool = False
    """MAV_GCS_SYSID_HI can make several systems its ground station."""

    @property
    def name(self) -> str:
        return f"{self.first.major}.{self.first.minor}"

    def parameter(self, name: str) -> str:
        return self.renamed.get(name, name)


_OLD_GPS_DELAY = {"SENS_GPS0_DELAY": "EKF2_GPS_DELAY"}
_NEW_UNITS = {"ANGLE_MAX": "ATC_ANGLE_MAX"} | {f"ATC_ACCEL_{axis}_MAX": f"ATC_ACC_{axis}_MAX" for axis in "RPY"}

RELEASES = (
    Release(Autopilot.PX4, Version(1, 14, 0), _OLD_GPS_DELAY),
    Release(Autopilot.PX4, Version(1, 15, 0), _OLD_GPS_DELAY),
    Release(Autopilot.PX4, Version(1, 16, 0), _OLD_GPS_DELAY, sends_current_mode=True, reads_environment=True),
    Release(Autopilot.PX4, Version(1, 17, 0), _OLD_GPS_DELAY, sends_current_mode=True, reads_environment=True),
    Release(Autopilot.PX4, Version(1, 18, 0), sends_current_mode=True, reads_environment=True),
    # Before 4.5.0, FS_GCS_ENABLE 7 means RTL. Before 4.5.2, the Guided time-out turns the nose north.
    Release(Autopilot.ARDUPILOT, Version(4, 5, 2), {"GPS1_TYPE": "GPS_TYPE", "GPS1_DELAY_MS": "GPS_DELAY_MS"}),
    Release(Autopilot.ARDUPILOT, Version(4, 6, 0)),
    Release(
        Autopilot.ARDUPILOT,
        Version(4, 7, 0),
        _NEW_UNITS | {"SYSID_MYGCS": "MAV_GCS_SYSID"},
        always_limits_turning=True,
        has_station_range=True,
    ),
)
_USUAL = {Autopilot.PX4: "1.18", Autopilot.ARDUPILOT: "4.6"}


def releases_of(autopilot: Autopilot) -> list[Release]:
    return [release for release in RELEASES if release.autopilot is autopilot]


def find_release(autopilot: Autopilot, name: str | None = None) -> Release:
    """By default, the one that most of our flights were made with."""
    known = {release.name: release for release in releases_of(autopilot)}
    if (name := name or _USUAL[autopilot]) not in known:
        raise InputError(f"flightrt knows no release {name} of {autopilot}", f"Give --release {' or '.join(known)}")
    return known[name]


def nearest_release(autopilot: Autopilot, version: Version) -> Release:
    releases = releases_of(autopilot)
    older = [release for release in releases if _line(release.first) <= _line(version)]
    return older[-1] if older else releases[0]


def is_too_old(autopilot: Autopilot, version: Version) -> bool:
    first = releases_of(autopilot)[0].first
    return (*_line(version), version.patch) < (*_line(first), first.patch)


def is_checked(autopilot: Autopilot, version: Version) -> bool:
    """ArduPilot numbers its development branch for the release to come, and PX4 for the tag that it has passed."""
    is_between = version.is_development and autopilot is Autopilot.ARDUPILOT
    has_line = _line(nearest_release(autopilot, version).first) == _line(version)
    return has_line and not is_between and not is_too_old(autopilot, version)


def _line(version: Version) -> tuple[int, int]:
    return version.major, version.minor
