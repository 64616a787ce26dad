"""Figure 2's sweep with xyzpy and NumPy: the angles and norms alone, with no analysis."""

import numpy as np
import xyzpy

STEPS, BATCH, RATE, EVERY = 30_000, 1000, 1e-3, 60


def train(depth, seed):
    rng, outer, inner = np.random.default_rng(seed), 1.0, np.array([-0.8, 0.6])
    path = []
    for step in range(STEPS + 1):
        weights = outer ** (depth - 1) * inner
        if step % EVERY == 0:
            path.append(weights)
        angle = rng.uniform(-np.pi / 2, np.pi / 2, BATCH)
        x = np.array([np.cos(angle), np.sin(angle)])
        force = RATE / BATCH * (x @ (1 / (1 + np.exp(weights @ x))))
        change = outer ** (depth - 2) * (inner @ force) if depth > 1 else 0.0
        outer, inner = outer + change, inner + outer ** (depth - 1) * force
    along, across = np.transpose(path)
    return np.abs(np.arctan2(across, along)), np.hypot(along, across)


if __name__ == "__main__":
    time = {"time": np.arange(0, STEPS + 1, EVERY)}
    runner = xyzpy.Runner(train, ["angle", "norm"], var_dims=["time", "time"], var_coords=time)
    runs = runner.run_combos({"depth": [1, 4], "seed": range(32)}, parallel=True, verbosity=0)
    runs.to_netcdf("xyzpy.nc")
