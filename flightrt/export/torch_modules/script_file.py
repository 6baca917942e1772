"""A file that `torch.jit.save` wrote. It is a program, and converting it runs it."""

import io
import warnings
from pathlib import Path
from typing import Any

import torch

from flightrt.compiler.signature import find_signature
from flightrt.errors import InputError
from flightrt.export.checkpoints.archive import Zip
from flightrt.export.checkpoints.conversion import Conversion
from flightrt.export.torch_modules.conversion import convert_module, refusing

_BY_HAND = "Load it with `torch.jit.load`, and pass it to `flightrt.export_actor` with an example"


def convert_torchscript(content: bytes, path: Path, observation_size: int | None) -> Conversion:
    """`observation_size` is the contract's, if there is one."""
    Zip(content, str(path))  # for its limit on the unpacked size
    with refusing(f"torch cannot load {path}", "Save it again"), warnings.catch_warnings(action="ignore"):
        script = torch.jit.load(io.BytesIO(content), map_location="cpu").float().eval()
        arguments = [
            argument.name for argument in script.forward.schema.arguments[1:] if not argument.has_default_value()
        ]
    if len(arguments) != 1:
        raise InputError(f"The module in {path} takes {arguments}, whose shapes the file does not record", _BY_HAND)
    size = _find_observation_size(script, observation_size)
    model, notes = convert_module(script, torch.zeros(1, size), method=None, output=0, vecnormalize=None)
    summary = f"TorchScript module {script.original_name}, of {size} inputs"
    if states := find_signature(model).state_size:
        summary += f", with {states} values of memory"
    return Conversion(model, summary, notes, None)


def _find_observation_size(script: Any, stated: int | None) -> int:
    """The file does not record it, but most modules run on one size alone, which is that of some weights."""

    def runs_on(size: int) -> bool:
        try:
            with torch.no_grad():
                script.__deepcopy__({})(torch.zeros(1, size))
        except RuntimeError, torch.jit.Error:
            return False
        return True

    if stated is not None and runs_on(stated):
        return stated
    constants = script.code_with_constants[1].const_mapping.values()  # where a frozen module keeps its weights
    tensors = [value for value in (*script.state_dict().values(), *constants) if isinstance(value, torch.Tensor)]
    # A single value would be broadcast against a normaliser.
    sizes = [size for size in {size for tensor in tensors for size in tensor.shape} if size > 1 and runs_on(size)]
    if len(sizes) != 1 or runs_on(sizes[0] + 1):
        raise InputError(
            "The size of the module's observation does not show in its weights", "Give --contract, which states it"
        )
    return sizes[0]
