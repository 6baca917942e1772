"""The bytes of a policy and of its external weights. Each file is read once, and onnx is not needed."""

import os
from pathlib import Path

from flightrt.compiler import limits
from flightrt.errors import InputError
from flightrt.files import read_file


class PolicyBytes:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.content = read_file(path, "policy", limits.FILE_BYTES)
        self.external: dict[str, bytes] = {}
        """What `weights` has read so far."""

    def weights(self, location: str) -> bytes:
        if location not in self.external:
            self.external[location] = _read_weights(self.path, location)
        return self.external[location]


def _read_weights(path: Path, location: str) -> bytes:
    # Download caches hold both files as links into one store, so the folder of the link's target counts too.
    folders = (path.parent.resolve(), path.resolve().parent)
    places = [] if "\0" in location else [folder / location for folder in folders]
    found = next((place for place in places if place.exists()), None)
    if not places or not any(Path(os.path.realpath(found or places[0])).is_relative_to(folder) for folder in folders):
        raise InputError(
            f"{path} takes weights from {location!r}, outside its own folder",
            "Export it again as one file, or with its weights beside it",
        )
    if found is None:
        raise InputError(
            f"{path} keeps its weights in {path.parent / location}, which does not exist",
            f"Copy {location} into the same folder",
        )
    return read_file(found, "weights", limits.FILE_BYTES)
