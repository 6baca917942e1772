"""How an actor from `flightrt train` was made, as its ONNX file records it."""

from typing import Literal

from onnx import ModelProto
from pydantic import ValidationError

from flightrt.config import Config
from flightrt.errors import InputError

KEY = "flightrt.training"


class Point(Config):
    """One checkpoint, on the contract's airframe in validation winds."""

    steps: int
    success: float
    completion: float
    rmse_m: float | None = None


class Provenance(Config):
    format: Literal[1] = 1
    command: str
    algo: str
    recipe: str
    """A digest of every setting but the seed. Actors that share it are repeats of one experiment."""
    seed: int
    steps: int
    """Of the checkpoint that this actor is."""
    curve: tuple[Point, ...] = ()


def stored_provenance(model: ModelProto, source: str) -> Provenance | None:
    text = next((entry.value for entry in model.metadata_props if entry.key == KEY), None)
    try:
        return None if text is None else Provenance.model_validate_json(text)
    except ValidationError:
        raise InputError(
            f"The training record in {source} is damaged, or from a later flightrt", "Upgrade, or train it again"
        ) from None


def store_provenance(model: ModelProto, provenance: Provenance) -> None:
    model.metadata_props.add(key=KEY, value=provenance.model_dump_json())
