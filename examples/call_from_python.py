"""Call an actor's network from your own code.

python call_from_python.py [FILE.onnx]
"""

import sys

import numpy as np

import flightrt

actor = flightrt.load_actor(sys.argv[1] if len(sys.argv) > 1 else "sac.onnx")  # compiled for this computer

# `flightrt inspect` lists what each value of the observation and of the action means.
observation = np.zeros(actor.observation_size)
print("One action:", actor(observation))

actor.reset()  # a recurrent actor otherwise carries its state from call to call
observations = np.random.default_rng(0).normal(0, 0.3, (10_000, actor.observation_size))
print("A row for each sample:", actor(observations).shape)
