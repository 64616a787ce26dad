"""2,000 linear flows through `simulate`, against the scripts that a researcher would write."""

import functools
import time

import numpy as np
from scipy.integrate import solve_ivp
from scipy.special import expit

import dirconv_xr as dc

from .measure import best_times, show, use_one_core

DEPTH, UNTIL, PULL = 4, 30.0, 1 / np.pi
ANGLES = np.linspace(0.5, 2.5, 2000)
STARTS = np.column_stack([-np.log(np.tan(ANGLES / 2)), 0 * ANGLES])
# The fewest nodes, and the loosest tolerance, with which the peers get nine digits of the angle.
NODES, WEIGHTS = np.polynomial.legendre.leggauss(24)
ACCURACY = {"rtol": 1e-11, "atol": 1e-12}
X1 = np.sin(np.pi / 4 * (NODES + 1))
SOME = slice(None, None, 100)


def velocity(y, xp, logistic):
    """Return the reduced flow in (u, ln r) on the unit circle."""
    growth = (WEIGHTS * X1 / 2) @ logistic(-xp.exp(y[1]) * X1)
    speed = xp.exp((1 - 2 / DEPTH) * y[1])
    return xp.array([PULL * speed, DEPTH * speed * (growth - PULL * (1 - xp.tanh(y[0])))])


def to_angle(u):
    return 2 * np.arctan(np.exp(-np.asarray(u)))


def ours(threads=1):
    """Compute every variable, where the peers compute only the angle and the norm."""
    runs = dc.simulate(dc.Linear(DEPTH), dc.Flow(UNTIL), initialization=dc.Polar(ANGLES))
    return runs.compute(scheduler="threads" if threads > 1 else "synchronous", num_workers=threads)


def with_scipy(records):
    def solve(y):
        return solve_ivp(
            lambda t, y: velocity(y, np, expit), (0, UNTIL), y, "DOP853", records, **ACCURACY
        )

    return to_angle([solve(y).y[0] for y in STARTS[SOME]])


def jax_peers(records):
    import diffrax
    import jax
    from jax.experimental.ode import odeint

    jax.config.update("jax_enable_x64", True)
    field = functools.partial(velocity, xp=jax.numpy, logistic=jax.nn.sigmoid)

    def with_diffrax(solver, y):
        term, steps = diffrax.ODETerm(lambda t, y, _: field(y)), diffrax.PIDController(**ACCURACY)
        options = {"saveat": diffrax.SaveAt(ts=records), "adjoint": diffrax.ForwardMode()}
        return diffrax.diffeqsolve(
            term, solver, 0, UNTIL, None, y, stepsize_controller=steps, **options
        ).ys

    def batched(solve):
        compiled = jax.jit(jax.vmap(solve))
        return lambda: to_angle(np.asarray(compiled(STARTS))[..., 0])

    return {
        "odeint": batched(lambda y: odeint(lambda y, t: field(y), y, records, **ACCURACY)),
        "diffrax Tsit5": batched(functools.partial(with_diffrax, diffrax.Tsit5())),
        "diffrax Dopri8": batched(functools.partial(with_diffrax, diffrax.Dopri8())),
    }


def main():
    one, two = best_times(ours, functools.partial(ours, 2), repeats=5, clock=time.perf_counter)
    show("flows, two threads against one", one / two, f"{one:.2f} s and {two:.2f} s", at_least=1.7)

    use_one_core()
    angle = ours().angle
    scipy, peers = functools.partial(with_scipy, angle.time.values), jax_peers(angle.time.values)
    own, slow, *others = 1e3 * np.array(best_times(ours, scipy, *peers.values())) / ANGLES.size
    costs = {"solve_ivp": slow * SOME.step} | dict(zip(peers, others, strict=True))
    for name, cost in costs.items():
        ratio = peers[name]() / angle.values if name in peers else scipy() / angle.values[SOME]
        error = np.abs(ratio - 1).max()
        assert error < 1e-6
        detail = f"{own:.3f} ms and {cost:.3f} ms a run; the angles agree to {error:.0e}"
        target = 4 if cost == min(others) else None
        show(f"flows at depth 4, against {name}", cost / own, detail, at_least=target)


if __name__ == "__main__":
    main()
