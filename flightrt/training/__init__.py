"""Training actors with stable-baselines3. Importing this registers the task with Gymnasium."""

import gymnasium

gymnasium.register(
    "flightrt/Hover-v0", "flightrt.training.envs.gym:Hover", vector_entry_point="flightrt.training.envs.gym:HoverVector"
)
