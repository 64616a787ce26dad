"""The flow through `simulate`, against the scripts that a researcher would write instead."""

import numpy as np
from scipy.integrate import solve_ivp
from scipy.special import expit

import dirconv_xr as dc

from .measure import best_times, show, use_one_core

DEPTH, UNTIL, PULL = 4, 30.0, 1 / np.pi
ANGLES = np.linspace(0.5, 2.5, 200)
NODES, WEIGHTS = np.polynomial.legendre.leggauss(48)
X1 = np.sin(np.pi / 4 * (NODES + 1))


def velocity(y, xp, logistic):
    """Return the reduced flow in (u, ln r) on the unit circle."""
    growth = (WEIGHTS * X1 / 2) @ logistic(-xp.exp(y[1]) * X1)
    speed = xp.exp((1 - 2 / DEPTH) * y[1])
    return xp.array([PULL * speed, DEPTH * speed * (growth - PULL * (1 - xp.tanh(y[0])))])


def main():
    import jax
    from jax.experimental.ode import odeint

    jax.config.update("jax_enable_x64", True)
    runs = dc.simulate(dc.Linear(DEPTH), dc.Flow(UNTIL), initialization=dc.Polar(ANGLES))
    time, starts = runs.time.values, np.column_stack([-np.log(np.tan(ANGLES / 2)), 0 * ANGLES])
    accuracy = {"rtol": 1e-11, "atol": 1e-12}

    def ours():
        return runs.angle.compute(scheduler="synchronous").values

    def scipy():
        def solve(y):
            def field(t, y):
                return velocity(y, np, expit)

            return solve_ivp(field, (0, UNTIL), y, "DOP853", time, **accuracy).y[0]

        return 2 * np.arctan(np.exp(-np.array([solve(y) for y in starts])))

    @jax.jit
    @jax.vmap
    def batched(y):
        return odeint(lambda y, t: velocity(y, jax.numpy, jax.nn.sigmoid), y, time, **accuracy)

    def with_jax():
        return 2 * np.arctan(np.exp(-np.asarray(batched(starts))[..., 0]))

    own, *others = 1e3 * np.array(best_times(ours, scipy, with_jax)) / ANGLES.size
    for name, peer, cost in zip(
        ("solve_ivp", "JAX odeint + vmap"), (scipy, with_jax), others, strict=True
    ):
        np.testing.assert_allclose(peer(), ours(), rtol=1e-6)
        show(
            f"flow at depth 4, against {name}", cost / own, f"{own:.2f} ms and {cost:.2f} ms a run"
        )


if __name__ == "__main__":
    use_one_core()
    main()
