"""VecNormalize's statistics: finding them, reading them and freezing them into the graph."""

import io
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from flightrt.errors import InputError
from flightrt.export.checkpoints.archive import Archive
from flightrt.export.checkpoints.pickles import as_array, as_mapping, load_pickle, name_of, refusing_damage
from flightrt.export.checkpoints.spaces import WHOLE, Layout, read_layout
from flightrt.export.network import Network, require_finite
from flightrt.files import read_file

MAX_STATISTICS_BYTES = 64 * 2**20

_KIND = "VecNormalize file"
_STEM = r"vec_?norm(ali[sz]e)?"


@dataclass(frozen=True)
class Normalizer:
    """clip((observation - mean) * gain, -limit, limit), for each channel of the flat observation."""

    mean: NDArray[np.float64]
    gain: NDArray[np.float64]
    limit: NDArray[np.float64]

    def __call__(self, observation: NDArray[np.float32]) -> NDArray[np.float64]:
        return np.clip((observation - self.mean) * self.gain, -self.limit, self.limit)

    def append_to(self, network: Network) -> None:
        network.standardise(self.mean, self.gain)
        network.clip(-self.limit, self.limit)
        network.mention(f"VecNormalize (clipped at {self.limit.min():g})")


def read_normalizer(path: Path, layout: Layout) -> Normalizer | None:
    """What the VecNormalize saved at `path` does to observations; None if it leaves them alone."""
    with refusing_damage(path, _KIND):
        saved = load_pickle(io.BytesIO(read_file(path, "VecNormalize", MAX_STATISTICS_BYTES)))
        if name_of(saved) != "stable_baselines3.common.vec_env.vec_normalize.VecNormalize":
            raise InputError(
                f"{path} holds a {name_of(saved)}, not stable-baselines3's own VecNormalize",
                "Give the file that `VecNormalize.save` wrote",
            )
        fields = saved.state
        if not fields["norm_obs"]:
            return None
        seen = read_layout(fields["observation_space"])
        if set(seen.parts) != set(layout.parts):
            raise InputError(
                f"{path} normalises {seen}, and the policy observes {layout}",
                "Give the statistics of this training run; frames stacked after VecNormalize do not export",
            )
        if fields["observation_space"].kind == "Dict":
            moments = {str(key): value for key, value in as_mapping(fields["obs_rms"]).items()}
            keys = [str(key) for key in fields.get("norm_obs_keys", moments)]
        else:
            moments, keys = {WHOLE: fields["obs_rms"]}, [WHOLE]

        mean, gain, limit = np.zeros(layout.size), np.ones(layout.size), np.full(layout.size, np.inf)
        for part, span in layout.spans():
            if part.name in keys:
                state = moments[part.name].state
                mean[span] = as_array(state["mean"]).ravel()
                with np.errstate(all="ignore"):
                    gain[span] = 1 / np.sqrt(as_array(state["var"]).ravel() + as_array(fields["epsilon"]))
                limit[span] = np.broadcast_to(as_array(fields["clip_obs"]), part.shape).ravel()
        return Normalizer(require_finite(str(path), mean), require_finite(str(path), gain), limit)


def choose_normalizer(
    archive: Archive, given: Path | None, layout: Layout
) -> tuple[Normalizer | None, tuple[str, ...]]:
    """The normaliser that the checkpoint was trained behind, and what the user must be told about it."""
    # Off-policy trainers set _last_original_obs with or without VecNormalize. On-policy ones, only with it.
    on_policy = archive.has("n_steps") and not archive.has("buffer_size")
    surely_had = on_policy and archive.has("_last_original_obs")
    # flightrt's own trainer, which has no normaliser, saves a contract and no observation. Anyone may add a contract.
    surely_lacked = on_policy if archive.has("_last_obs") else archive.has("flightrt_contract")
    surely_lacked &= not surely_had

    notes = []
    if given is None:
        own, nearby = _find_statistics(archive.path)
        if surely_lacked:
            unused = (f"{path} was not applied: this model trained without VecNormalize." for path in own + nearby)
            return None, tuple(unused)
        if len(own) == 1:
            given = own[0]
            notes.append(f"Took the normaliser from {given}, which is named after the checkpoint.")
        elif own or nearby:
            candidates = ", ".join(map(str, (own or nearby)[:3]))
            raise InputError(
                f"VecNormalize statistics that may be this model's lie beside it: {candidates}",
                "Pass the right file with --vecnormalize, or move the checkpoint away if it trained without",
            )
        elif surely_had:
            raise InputError(
                f"{archive.path} was trained behind VecNormalize, whose statistics are not in the zip",
                "Pass the file that `VecNormalize.save` wrote with --vecnormalize",
            )
        else:
            return None, (
                "No normaliser was applied. The checkpoint does not show whether it trained behind "
                "VecNormalize; if it did, export again with --vecnormalize.",
            )
    elif surely_lacked:
        notes.append(f"{given} is used as asked, though this model seems to have trained without VecNormalize.")

    normalizer = read_normalizer(given, layout)
    if normalizer is None:
        notes.append(f"No normaliser was applied: {given} leaves observations alone (norm_obs=False).")
    return normalizer, tuple(notes)


def _find_statistics(checkpoint: Path) -> tuple[list[Path], list[Path]]:
    """VecNormalize files named after `checkpoint`, and those near it that are named after no checkpoint."""
    folder = checkpoint.parent
    # The RL Zoo keeps them one folder down, under the environment's name.
    found = sorted({*filter(_holds_statistics, folder.glob("*")), *folder.glob("*/vecnormalize.pkl")})
    own = [path for path in found if _owner(path, folder) == checkpoint.stem]
    has_rivals = any(other.stem != checkpoint.stem for other in folder.glob("*.zip"))
    nearby = []
    for path in found:
        owner = _owner(path, folder)
        if path.parent != folder:
            # A zoo run's best_model.zip shares the statistics that lie under the final model's name.
            if checkpoint.stem == "best_model" or not (has_rivals or any(path.parent.glob("*.zip"))):
                nearby.append(path)
        elif not (folder / f"{owner}.zip").exists():
            nearby.append(path)
    return own, nearby


def _owner(statistics: Path, folder: Path) -> str:
    """The NAME in NAME.vecnormalize.pkl, NAME/vecnormalize.pkl or NAME_vecnormalize_9_steps.pkl."""
    if statistics.parent != folder:
        return statistics.parent.name
    return re.sub(rf"[._-]{_STEM}|^{_STEM}[._-]", "", statistics.stem, flags=re.IGNORECASE)


def _holds_statistics(path: Path) -> bool:
    """Whether the file begins as a pickled VecNormalize does. People give them every kind of name."""
    try:
        if not path.is_file():
            return False
        if path.suffix == ".pkl" and re.search(_STEM, path.stem, re.IGNORECASE):
            return True
        with path.open("rb") as stream:
            start = stream.read(128)
    except OSError:
        return False
    return start.startswith(b"\x80") and b"VecNormalize" in start
