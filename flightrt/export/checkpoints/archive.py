"""The zip that stable-baselines3 and SBX save, read within limits."""

import base64
import io
import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

from flightrt.errors import InputError
from flightrt.export.checkpoints.pickles import load_pickle
from flightrt.files import read_file

MAX_FILE_BYTES = 512 * 2**20
MAX_UNPACKED_BYTES = 512 * 2**20

_ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError)
_SAVE_AGAIN = "Give the zip that the trainer's `model.save` wrote"


class Zip:
    """A zip in memory, whose members unpack on demand. `label` is what messages call it."""

    def __init__(self, content: bytes, label: str) -> None:
        self._label = label
        if not content.startswith(b"PK"):
            raise InputError(
                f"{label} is not a zip", f"{_SAVE_AGAIN}, or pass a torch module to `flightrt.export_actor`"
            )
        try:
            self._zip = zipfile.ZipFile(io.BytesIO(content))
        except _ZIP_FAULTS:
            raise InputError(f"{label} is a cut-off or damaged zip", "Copy or download it again") from None
        self.names = self._zip.namelist()
        unpacked = sum(member.file_size for member in self._zip.infolist())
        if unpacked > MAX_UNPACKED_BYTES:
            raise InputError(
                f"{label} unpacks to {unpacked / 2**20:,.0f} MiB, past the limit of {MAX_UNPACKED_BYTES / 2**20:g} MiB",
                "Save the model without its replay buffer",
            )

    def read(self, name: str) -> bytes:
        """The member's bytes, never more than the zip's directory declares."""
        member = self._zip.getinfo(name)
        try:
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                # zipfile inflates the other methods without a bound.
                raise InputError(f"{self._label} compresses {name} by an unusual method", _SAVE_AGAIN)
            with self._zip.open(member) as stream:
                return stream.read(member.file_size)
        except _ZIP_FAULTS as error:
            raise InputError(
                f"Cannot unpack {name} from {self._label} ({error})", "Copy or download it again"
            ) from None


class Archive:
    """A saved model: its attributes, which the member `data` holds, and its other members."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._zip = Zip(read_file(path, "checkpoint", MAX_FILE_BYTES), str(path))
        self._folder = self._find_folder()
        self._attributes = json.loads(self.read("data"))
        if "policy_class" not in self._attributes:
            raise InputError(f"{path} names no policy class, so it is no checkpoint that we know", _SAVE_AGAIN)

    def read(self, member: str) -> bytes:
        if self._folder + member not in self._zip.names:
            raise InputError(f"{self.path} has no member {member}", _SAVE_AGAIN)
        return self._zip.read(self._folder + member)

    def has(self, attribute: str) -> bool:
        """Whether the model had this attribute, set to something other than None."""
        return self._attributes.get(attribute) is not None

    @property
    def joins_goals(self) -> bool:
        """Until 1.1, HER was an algorithm of its own, whose policy saw two keys of a Dict as one Box."""
        return self.has("model_class") and self.has("n_sampled_goal")

    def attribute(self, name: str) -> Any:
        """The model's attribute, as plain data and stand-ins; None if it had none."""
        value = self._attributes.get(name)
        if isinstance(value, dict) and ":serialized:" in value:
            return load_pickle(io.BytesIO(base64.b64decode(value[":serialized:"])))
        return value

    def _find_folder(self) -> str:
        """Where `data` lies: a browser that unpacks downloads leads people to zip the folder again."""
        names = self._zip.names
        if any(name.endswith("/data.pkl") for name in names):
            raise InputError(
                f"{self.path} was written by `torch.save`, and is no zip of stable-baselines3 or SBX",
                "Convert it with `flightrt export`",
            )
        folders = [name.removesuffix("data") for name in names if name.rpartition("/")[2] == "data"]
        if len(folders) != 1:
            raise InputError(f"{self.path} is not a stable-baselines3 or SBX checkpoint", _SAVE_AGAIN)
        return folders[0]
