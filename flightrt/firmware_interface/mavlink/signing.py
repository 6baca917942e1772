"""MAVLink 2 message signing."""

import hashlib
import hmac
import re
import time
from pathlib import Path

from flightrt.errors import InputError
from flightrt.files import read_file

SIGNATURE_BYTES = 13
_EPOCH_S = 1_420_070_400  # 2015-01-01
_TICKS_PER_S = 100_000


def read_key(path: Path) -> bytes:
    """The file holds 64 hex digits, or the passphrase that the ground station hashed into the key."""
    try:
        text = read_file(path, "signing key", 4096).decode("utf-8-sig").strip("\r\n")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text", "Put the passphrase in it, or the key as 64 hex digits") from None
    return bytes.fromhex(text) if re.fullmatch(r"[0-9a-fA-F]{64}\s*", text) else hashlib.sha256(text.encode()).digest()


class Signer:
    def __init__(self, key: bytes, link: int = 0) -> None:
        """An autopilot keeps the stamps of each `link` apart, so two processes that take turns need one each."""
        self._key, self._link = key, bytes([link])
        self._stamp = 0
        self._newest: dict[tuple[int, int, int], int] = {}

    def _now(self) -> int:
        return max(self._stamp, int((time.time() - _EPOCH_S) * _TICKS_PER_S))

    def _digest(self, signed: bytes) -> bytes:
        return hashlib.sha256(self._key + signed).digest()[:6]

    def sign(self, frame: bytes) -> bytes:
        self._stamp = self._now() + 1
        frame += self._link + self._stamp.to_bytes(6, "little")
        return frame + self._digest(frame)

    def accepts(self, frame: bytes, system: int, component: int) -> bool:
        """Whether `frame` was signed with our key, and is no replay."""
        stream, stamp = (system, component, frame[-SIGNATURE_BYTES]), int.from_bytes(frame[-12:-6], "little")
        oldest = self._newest.get(stream) or self._now() - 60 * _TICKS_PER_S
        if stamp <= oldest or not hmac.compare_digest(frame[-6:], self._digest(frame[:-6])):
            return False
        self._newest[stream] = stamp
        self._stamp = max(self._stamp, stamp)
        return True
