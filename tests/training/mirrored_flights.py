import numpy as np

from flightrt.sim_bridge import plant
from flightrt.sim_bridge.scenario import Spawn
from flightrt.training.envs import batched
from flightrt.training.envs.reward import HINT_KINDS, STATE_KINDS
from flightrt.training.envs.vehicles import Drawn
from flightrt.training.envs.waves import draw_waves
from flightrt.training.learner.normalizer import Normalizer
from flightrt.training.learner.symmetry import KINDS, action_mirrors, joined, mirrors_of, observation_mirrors
from flightrt.vehicle.geometry import Quat, Vec3


def assert_flights_mirror(vehicles, symmetries, monkeypatch):
    """Four `vehicles` fly one flight and its three images, in the simulator."""
    contract = vehicles.contract
    for index, (x, y) in enumerate([(1, 1), (-1, 1), (1, -1), (-1, -1)]):
        spawn = Spawn(
            Vec3(0.3 * x, 0.2 * y, 1.4), Vec3(0.1 * x, -0.2 * y, 0.1), Quat(1.0, 0.05 * y, 0.02 * x).normalized()
        )
        monkeypatch.setattr(batched, "draw_spawn", lambda *_, spawn=spawn: spawn)
        monkeypatch.setattr(plant, "wind_spells", lambda *_, x=x, y=y: iter([(0.1 * x, 0.3 * y, np.inf)]))
        waves = draw_waves(np.random.default_rng(0), Drawn(contract.airframe), contract.ahead_s)
        for wave, signs in zip([*waves.waves, waves.swing], [Vec3(x, y, 1)] * 3 + [Vec3(1, 1, x * y)], strict=True):
            wave.reach_w = wave.reach_w.times(signs)
        monkeypatch.setattr(batched, "draw_waves", lambda *_, waves=waves: waves)
        vehicles.restart(index)
    for chosen in np.random.default_rng(0).uniform(0, 0.5, (8, contract.action_size)):
        rewards, _, _ = vehicles.step(action_mirrors(contract) @ chosen)
    mirrors = joined([observation_mirrors(contract), *(KINDS[kind] for kind in HINT_KINDS)])
    seen = Normalizer.of(contract).apply(vehicles.observations())
    np.testing.assert_allclose(seen[symmetries], mirrors[symmetries] @ seen[0], atol=1e-4)
    np.testing.assert_allclose(rewards[symmetries], rewards[0], atol=1e-6)
    for name in vehicles.states.dtype.names:
        values = vehicles.states[name].reshape(4, -1).astype(float)
        images = mirrors_of(contract, STATE_KINDS.get(name, "scalar"), values.shape[1]) @ values[0]
        np.testing.assert_allclose(values[symmetries], images[symmetries], atol=1e-4, err_msg=name)
