"""Train a plain stable-baselines3 model on flightrt's hover task, and save it with its contract.

python train_with_sb3.py [STEPS]
"""

import sys

import gymnasium
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

steps = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
torch.set_num_threads(1)  # a network this small only loses time to more

env = make_vec_env(lambda: gymnasium.make("flightrt.training:flightrt/Hover-v1"), n_envs=32, seed=0)
model = PPO(
    "MlpPolicy",
    env,
    n_steps=128,
    batch_size=512,
    n_epochs=8,
    gamma=0.97,
    learning_rate=lambda left: 2e-3 * max(left, 0),
    policy_kwargs={"log_std_init": -1},
    seed=0,
    device="cpu",
    verbose=1,
)
model.learn(steps, log_interval=25)

# The contract says what the actor's inputs and outputs mean. Saved with the model, it is found by `flightrt export`.
model.flightrt_contract = env.envs[0].unwrapped.contract.model_dump_json()
model.save("hover.zip")
