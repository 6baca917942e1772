"""A checkpoint taken apart, so that each damaged copy differs from it deep inside, with every checksum right."""

import base64
import io
import json
import warnings
import zipfile

import numpy as np
from onnx import numpy_helper

from flightrt import InputError
from flightrt.export.checkpoints.conversion import convert_checkpoint
from flightrt.export.writing import stamp
from tests.mutation import instructions, mutate_bytes, mutate_pickle, mutate_tree

_READ = ("policy_class", "policy_kwargs", "observation_space", "action_space", "policy")


def zipped(members, method=zipfile.ZIP_DEFLATED):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", method) as packed:
        for name, content in members.items():
            packed.writestr(name, content)
    return stream.getvalue()


def members_of(content):
    with zipfile.ZipFile(io.BytesIO(content)) as packed:
        return {name: packed.read(name) for name in packed.namelist()}


class Specimen:
    def __init__(self, checkpoint, statistics=None):
        members = members_of(checkpoint.read_bytes())
        self._data = {
            name: {":serialized:": value[":serialized:"] * (name in _READ)} if ":serialized:" in str(value) else value
            for name, value in json.loads(members["data"]).items()
        }
        self._weights = members.get("policy.pth", b"")
        self._inner = members_of(self._weights) if self._weights.startswith(b"PK") else {}
        self._statistics = statistics and statistics.read_bytes()
        pickles = {
            name: base64.b64decode(value[":serialized:"])
            for name, value in self._data.items()
            if name in _READ and isinstance(value, dict) and ":serialized:" in value
        }
        pickles |= {name: content for name, content in self._inner.items() if name.endswith("data.pkl")}
        self._preamble = b""
        if self._weights and not self._inner:  # torch's old format, whose fourth pickle is the state dict
            pickles["policy.pth"] = self._weights
            for _ in range(3):
                steps, pickles["policy.pth"] = instructions(pickles["policy.pth"])
                self._preamble += b"".join(steps)
        pickles |= {"statistics": self._statistics} if statistics else {}
        self._pickles = {name: instructions(content) for name, content in pickles.items()}

    def damaged(self, random):
        """The bytes of a checkpoint and of its statistics."""
        data, weights, statistics = self._data, self._weights, self._statistics
        name = random.choice([*self._pickles, *self._pickles, *self._pickles, "json", "weights", "storage", "zip"])
        if name in self._pickles:
            steps, rest = self._pickles[name]
            content = mutate_pickle(steps, random) + rest
            if name == "statistics":
                statistics = content
            elif name == "policy.pth":
                weights = self._preamble + content
            elif name in self._inner:
                weights = zipped(self._inner | {name: content}, zipfile.ZIP_STORED)
            else:
                data = data | {name: {":serialized:": base64.b64encode(content).decode()}}
        elif name == "json":
            data = mutate_tree(data, random)
        elif name == "weights":
            weights = mutate_bytes(weights, random)
        elif name == "storage" and self._inner:
            member = random.choice(list(self._inner))
            weights = zipped(self._inner | {member: mutate_bytes(self._inner[member], random)}, zipfile.ZIP_STORED)
        method = zipfile.ZIP_DEFLATED if name == "zip" else zipfile.ZIP_STORED
        content = zipped({"data": json.dumps(data), "policy.pth": weights}, method)
        return mutate_bytes(content, random) if name == "zip" else content, statistics


def exports_or_is_refused(checkpoint, statistics, folder):
    """True if it gave a graph that runs and is finite, and False for an InputError. Anything else is raised."""
    (folder / "damaged.zip").write_bytes(checkpoint)
    (folder / "damaged.bin").write_bytes(statistics or b"")
    try:
        with warnings.catch_warnings(action="error", category=RuntimeWarning):
            model = convert_checkpoint(folder / "damaged.zip", statistics and folder / "damaged.bin").model
            stamp(model, None)
    except InputError as error:
        assert len(str(error)) < 2000
        return False
    assert all(np.isfinite(numpy_helper.to_array(tensor)).all() for tensor in model.graph.initializer)
    return True
