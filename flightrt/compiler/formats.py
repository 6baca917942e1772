"""What kind of file a network comes in, told by its content, since people give files every kind of name."""

import io
import zipfile
from contextlib import suppress
from enum import StrEnum


class Format(StrEnum):
    """Each value completes "The file is ..."."""

    ONNX = "an ONNX file"
    ZIP = "a zip checkpoint"
    TORCH = "a `torch.save` checkpoint"
    TORCHSCRIPT = "a TorchScript file"
    TFLITE = "a TFLite model"
    HDF5 = "an HDF5 file"
    TORCH_PROGRAM = "a `torch.export` program"
    KERAS = "a Keras model"
    SAFETENSORS = "a safetensors file"
    NUMPY = "a file of numpy arrays"
    PICKLE = "a plain pickle"
    ORT = "a model in ONNX Runtime's own format"
    UNKNOWN = "in no format that flightrt knows"


_TORCH_STREAM_MAGIC = 0x1950A86A20F9469CFC6C.to_bytes(10, "little")
# The first row that any member's name ends with decides. TorchScript has a data.pkl too.
_ZIP_MEMBERS = {
    "/constants.pkl": Format.TORCHSCRIPT,
    "/archive_format": Format.TORCH_PROGRAM,
    "serialized_exported_program.json": Format.TORCH_PROGRAM,
    "/data.pkl": Format.TORCH,
    "model.weights.h5": Format.KERAS,
    ".npy": Format.NUMPY,
}
_FLATBUFFERS = {b"TFL3": Format.TFLITE, b"ORTM": Format.ORT}
_STARTS = {b"\x89HDF\r\n\x1a\n": Format.HDF5, b"\x93NUMPY": Format.NUMPY}


def identify(content: bytes) -> Format:
    if content.startswith(b"PK"):
        names = []
        with suppress(zipfile.BadZipFile, ValueError, OSError, RuntimeError):  # the zip's reader names the damage
            names = zipfile.ZipFile(io.BytesIO(content)).namelist()
        found = (kind for end, kind in _ZIP_MEMBERS.items() if any(name.endswith(end) for name in names))
        return next(found, Format.ZIP)
    if content[4:8] in _FLATBUFFERS:
        return _FLATBUFFERS[content[4:8]]
    if content[4:10] == b'\0\0\0\0{"':
        return Format.SAFETENSORS
    if content.startswith(b"\x80"):
        return Format.TORCH if _TORCH_STREAM_MAGIC in content[:32] else Format.PICKLE
    # ONNX has no magic number, but begins with the tag of its ir_version.
    starts = (kind for start, kind in _STARTS.items() if content.startswith(start))
    return next(starts, Format.ONNX if content.startswith(b"\x08") else Format.UNKNOWN)
