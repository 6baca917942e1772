"""A normaliser's saved statistics: finding them, reading them and freezing them into the graph."""

import io
import re
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from flightrt.errors import InputError
from flightrt.export.checkpoints.archive import Archive, Zip
from flightrt.export.checkpoints.pickles import StandIn, as_array, as_mapping, load_pickle, name_of, refusing_damage
from flightrt.export.checkpoints.spaces import WHOLE, Layout, Part, read_layout
from flightrt.export.network import Network, require_finite
from flightrt.files import read_file

MAX_STATISTICS_BYTES = 64 * 2**20

_KIND = "VecNormalize file"
_STEM = r"vec_?norm(ali[sz]e)?"
# A running variance begins as that of this many samples from a standard normal, in Gymnasium and stable-baselines3.
_PRIOR_COUNT = 1e-4
_STILL_VARIANCE = 1e-8
_EPSILON = 1e-8  # the default of both
_MOST_LISTED = 12
_GOAL_KEYS = ("observation", "desired_goal")


@dataclass(frozen=True)
class Normalizer:
    """clip((observation - mean) * gain, -limit, limit), for each channel of the flat observation."""

    mean: NDArray[np.float64]
    gain: NDArray[np.float64]
    limit: NDArray[np.float64]
    name: str
    notes: tuple[str, ...]

    def __call__(self, observation: NDArray[np.float32]) -> NDArray[np.float64]:
        return np.clip((observation - self.mean) * self.gain, -self.limit, self.limit)

    def append_to(self, network: Network) -> None:
        network.standardise(self.mean, self.gain)
        if is_clipped := np.isfinite(self.limit).any():
            network.clip(-self.limit, self.limit)
        network.mention(f"{self.name} ({f'clipped at {self.limit.min():g}' if is_clipped else 'not clipped'})")


@dataclass(frozen=True)
class _Moments:
    """The statistics of one part of the observation."""

    mean: NDArray[Any]
    variance: NDArray[Any]
    count: NDArray[Any]
    epsilon: NDArray[Any]
    limit: NDArray[Any]


def note_constant_channels(mean: ArrayLike, variance: ArrayLike, count: ArrayLike = np.inf) -> tuple[str, ...]:
    """A normaliser multiplies such a channel by thousands, so the least change in it in flight swamps the others."""
    mean, variance = np.ravel(mean), np.ravel(variance)
    left_of_prior = _PRIOR_COUNT * (1 + mean**2) / np.maximum(count, 1)
    still = np.flatnonzero((variance <= _STILL_VARIANCE) | np.isclose(variance, left_of_prior, rtol=0.02, atol=0))
    if not still.size:
        return ()
    listed = ", ".join(f"{index} (at {round(mean[index], 9) + 0:.6g})" for index in still[:_MOST_LISTED])
    listed += f" and {still.size - _MOST_LISTED} more" * (still.size > _MOST_LISTED)
    return (
        f"Observation channel{'s' * (still.size > 1)} {listed} never moved in training, and the normaliser magnifies "
        "any change there. Feed exactly that value in flight, as a contract's constant does.",
    )


def read_normalizer(path: Path, layout: Layout, *, joins_goals: bool = False) -> Normalizer | None:
    """What the statistics saved at `path` do to observations; None if they leave them alone."""
    with refusing_damage(path, _KIND):
        content = read_file(path, "VecNormalize", MAX_STATISTICS_BYTES)
        saved: Any = _read_arrays(content, path) if content.startswith(b"PK") else load_pickle(io.BytesIO(content))
        if name_of(saved) == "stable_baselines3.common.vec_env.vec_normalize.VecNormalize":
            if not saved.state["norm_obs"]:
                return None
            name, (layout, moments) = "VecNormalize", _read_vecnormalize(saved.state, path, layout, joins_goals)
        else:
            name, moments = "a normaliser", {WHOLE: _read_moments(saved, path, layout)}
            layout = Layout((Part(WHOLE, (layout.size,)),))

        mean, variance, count, epsilon, limit = (np.full(layout.size, x) for x in (0.0, 1.0, np.inf, 0.0, np.inf))
        for part, span in layout.spans():
            if found := moments.get(part.name):
                mean[span], variance[span] = found.mean.ravel(), found.variance.ravel()
                count[span], epsilon[span] = found.count, found.epsilon
                limit[span] = np.broadcast_to(found.limit, part.shape).ravel()
        if not (limit > 0).all():
            raise ValueError("its clip is not positive")
        gain = require_finite(str(path), 1 / np.sqrt(variance + epsilon))
        notes = note_constant_channels(mean, variance, count)
        return Normalizer(require_finite(str(path), mean), gain, limit, name, notes)


def _read_vecnormalize(
    fields: dict[str, Any], path: Path, layout: Layout, joins_goals: bool
) -> tuple[Layout, dict[str, _Moments]]:
    seen = read_layout(fields["observation_space"])
    goals = Layout(tuple(part for key in _GOAL_KEYS for part in seen.parts if part.name == key))
    if joins_goals and goals.size == layout.size:
        layout = goals
    elif set(seen.parts) != set(layout.parts):
        raise InputError(
            f"{path} normalises {seen}, and the policy observes {layout}",
            "Give the statistics of this training run; frames stacked after VecNormalize do not export",
        )
    is_dict = fields["observation_space"].kind == "Dict"
    running = (
        {str(key): rms for key, rms in as_mapping(fields["obs_rms"]).items()} if is_dict else {WHOLE: fields["obs_rms"]}
    )
    settings = {"epsilon": as_array(fields["epsilon"]), "limit": as_array(fields["clip_obs"])}
    return layout, {
        key: _Moments(*(as_array(running[key].state[field]) for field in ("mean", "var", "count")), **settings)
        for key in (map(str, fields.get("norm_obs_keys", running)) if is_dict else running)
    }


def _read_moments(saved: Any, path: Path, layout: Layout) -> _Moments:
    """From a RunningMeanStd, Gymnasium's NormalizeObservation that holds one, or a dict."""
    kind = name_of(saved).rpartition(".")[2]
    fields = dict(
        saved.state if kind in ("RunningMeanStd", "NormalizeObservation") else saved if kind == "dict" else {}
    )
    if isinstance(running := fields.get("obs_rms"), StandIn) and kind == "NormalizeObservation":
        fields = running.state | {"epsilon": fields["epsilon"]}
    spread = next((key for key in ("var", "variance", "std") if key in fields), None)
    if "mean" not in fields or spread is None:
        raise InputError(
            f"{path} holds a {name_of(saved)}, not stable-baselines3's own VecNormalize, nor a mean and a variance",
            "Give the file that `VecNormalize.save` wrote, a pickled RunningMeanStd, or a .npz of `mean` and `var`",
        )
    if unknown := set(fields) - {"mean", spread, "count", "epsilon", "clip"}:
        raise InputError(
            f"{path} also holds {sorted(map(str, unknown))}, whose effect is unknown",
            "Keep to `mean`, `var` or `std`, and perhaps `count`, `epsilon` and `clip`",
        )
    defaults = {"count": np.inf, "epsilon": 0.0 if spread == "std" else _EPSILON, "clip": np.inf}
    given = {key: x if isinstance(x, np.ndarray) else _as_numbers(x) for key, x in (defaults | fields).items()}
    if not given["mean"].size == given[spread].size == layout.size:
        raise InputError(
            f"{path} normalises {given['mean'].size} values, and the policy observes {layout.size}",
            "Give the statistics of this training run",
        )
    variance, epsilon = given[spread].astype(np.float64), given["epsilon"]
    if spread == "std":  # an epsilon is then added to the deviation
        variance, epsilon = variance**2, ((variance + epsilon) ** 2 - variance**2).ravel()
    return _Moments(given["mean"], variance, given["count"], epsilon, given["clip"])


def _as_numbers(value: Any) -> NDArray[Any]:
    return np.array(value, np.float64) if isinstance(value, list | tuple) else as_array(value)


def _read_arrays(content: bytes, path: Path) -> dict[str, NDArray[Any]]:
    members = Zip(content, str(path))
    try:
        return {
            name.removesuffix(".npy"): np.lib.format.read_array(io.BytesIO(members.read(name)))
            for name in members.names
        }
    except MemoryError, SyntaxError, TokenError:  # a header can claim any size, and is parsed as a literal
        raise ValueError("an array has a damaged header") from None


def choose_normalizer(
    archive: Archive, given: Path | None, layout: Layout
) -> tuple[Normalizer | None, tuple[str, ...]]:
    """The normaliser that the checkpoint was trained behind, and what the user must be told about it."""
    # Off-policy trainers set _last_original_obs with or without VecNormalize. On-policy ones and ARS, only with it.
    on_policy = (archive.has("n_steps") or archive.has("n_delta")) and not archive.has("buffer_size")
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

    normalizer = read_normalizer(given, layout, joins_goals=archive.joins_goals)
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
