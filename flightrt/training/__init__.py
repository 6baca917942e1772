"""Training actors. Importing this registers the task with Gymnasium."""

from flightrt.packages import require_extra

require_extra("Training", "train", "gymnasium")

import gymnasium  # noqa: E402

for _name, _version in (("flightrt/Hover-v0", 1), ("flightrt/Hover-v1", 2)):
    gymnasium.register(
        _name,
        "flightrt.training.envs.gym:Hover",
        vector_entry_point="flightrt.training.envs.gym:HoverVector",
        kwargs={"version": _version},
    )
