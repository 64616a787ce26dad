"""2,000 linear flows through `simulate`, against the scripts that a researcher would write."""

import functools
import time

import dask
import numpy as np
from scipy.integrate import solve_ivp
from scipy.special import expit

import dirconv_xr as dc

from .measure import best_times, show, use_one_core

DEPTH, UNTIL, PULL = 4, 30.0, 1 / np.pi
ANGLES = np.linspace(0.5, 2.5, 2000)
STARTS = np.column_stack([-np.log(np.tan(ANGLES / 2)), 0 * ANGLES])
# With these the peers get between eight and nine digits of the angle, and dirconv_xr gets eleven.
NODES, WEIGHTS = np.polynomial.legendre.leggauss(24)
ACCURACY = {"rtol": 1e-11, "atol": 1e-12}
LOOSEST = {"rtol": 1e-9, "atol": 1e-10}  # With which diffrax's angles still agree to 1e-8.
X1 = np.sin(np.pi / 4 * (NODES + 1))
SOME = slice(None, None, 100)


def velocity(y, xp, logistic):
    """Return the reduced flow in (u, ln r) on the unit circle."""
    growth = (WEIGHTS * X1 / 2) @ logistic(-xp.exp(y[1]) * X1)
    speed = xp.exp((1 - 2 / DEPTH) * y[1])
    return xp.array([PULL * speed, DEPTH * speed * (growth - PULL * (1 - xp.tanh(y[0])))])


def to_angle(u):
    return 2 * np.arctan(np.exp(-np.asarray(u)))


def linear(**task):
    return dc.simulate(dc.Linear(DEPTH), dc.Flow(UNTIL), initialization=dc.Polar(ANGLES), **task)


def pairs(distribution):
    start = dc.Pair(dc.Polar(ANGLES), dc.Polar(2.8))
    return dc.simulate(
        dc.TwoNeuron(), dc.Flow(UNTIL), initialization=start, distribution=distribution
    )


def ours(variables=None):
    runs = linear()
    return (runs[variables] if variables else runs).compute(scheduler="synchronous")


def with_scipy(records):
    def solve(y):
        return solve_ivp(
            lambda t, y: velocity(y, np, expit), (0, UNTIL), y, "DOP853", records, **ACCURACY
        )

    return to_angle([solve(y).y[0] for y in STARTS[SOME]])


def jax_peers(records):
    import diffrax
    import jax
    import jax.numpy as jnp
    from jax.experimental.ode import odeint

    jax.config.update("jax_enable_x64", True)
    field = functools.partial(velocity, xp=jnp, logistic=jax.nn.sigmoid)

    def with_diffrax(solver, accuracy, y):
        term, steps = diffrax.ODETerm(lambda t, y, _: field(y)), diffrax.PIDController(**accuracy)
        options = {"saveat": diffrax.SaveAt(ts=records), "adjoint": diffrax.ForwardMode()}
        return diffrax.diffeqsolve(
            term, solver, 0, UNTIL, None, y, stepsize_controller=steps, **options
        ).ys

    def series(path):
        """Return those of the Dataset's variables that change with time."""
        u, norm = path[:, 0], jnp.exp(path[:, 1])
        log_gap = np.log(2) - jax.nn.softplus(2 * u)
        aligned = jax.nn.softplus(-norm[:, None] * X1) @ WEIGHTS / 2
        weight = norm[:, None] * jnp.column_stack([jnp.tanh(u), 1 / jnp.cosh(u)])
        loss = aligned + PULL * norm * jnp.exp(log_gap)
        return {"u": u, "norm": norm, "log_gap": log_gap, "loss": loss, "weight": weight}

    def batched(solve, measure=lambda path: {"u": path[:, 0]}):
        compiled = jax.jit(jax.vmap(lambda y: measure(solve(y))))

        def peer():
            found = jax.device_get(compiled(STARTS))
            return {"angle": to_angle(found.pop("u"))} | found

        return peer

    def by(solver, accuracy):
        return functools.partial(with_diffrax, solver(), accuracy)

    return {
        "odeint, angle": batched(lambda y: odeint(lambda y, t: field(y), y, records, **ACCURACY)),
        "diffrax Tsit5, angle": batched(by(diffrax.Tsit5, ACCURACY)),
        "diffrax Dopri8, angle": batched(by(diffrax.Dopri8, ACCURACY)),
        "diffrax Tsit5 at 1e-9, angle": batched(by(diffrax.Tsit5, LOOSEST)),
        "diffrax Dopri8 at 1e-9, angle": batched(by(diffrax.Dopri8, LOOSEST)),
        "diffrax Dopri8, all series": batched(by(diffrax.Dopri8, ACCURACY), series),
    }


def compare_threads():
    built = linear()
    sweeps = {
        "linear": linear,
        "the same, already built": lambda: built,
        "linear, hinge loss": functools.partial(linear, loss_function="hinge"),
        "two neurons, circle": functools.partial(pairs, dc.Sphere()),
        "two neurons, Gaussian": functools.partial(pairs, dc.Gaussian()),
    }

    def job(sweep, threads):
        with dask.config.set(scheduler="threads", num_workers=threads):
            sweep().compute()

    for name, sweep in sweeps.items():
        jobs = (functools.partial(job, sweep, threads) for threads in (1, 2))
        one, two = best_times(*jobs, clock=time.perf_counter)
        show(f"two threads: {name}", one / two, f"{one:.2f} s and {two:.2f} s", at_least=1.8)


def milliseconds(*jobs):
    return 1e3 * np.array(best_times(*jobs, repeats=7)) / ANGLES.size


def compare_peers():
    """Time each peer beside a call that builds the sweep and computes the same variables."""
    runs = ours()
    scipy = functools.partial(with_scipy, runs.time.values)
    np.testing.assert_allclose(scipy(), runs.angle[SOME], rtol=1e-8)
    own, slow = milliseconds(functools.partial(ours, ["angle"]), scipy)
    slow *= SOME.step
    show("flows against solve_ivp, angle", slow / own, f"{own:.3f} ms and {slow:.3f} ms a run")
    for name, peer in jax_peers(runs.time.values).items():
        for variable, values in (found := peer()).items():
            np.testing.assert_allclose(values, runs[variable], rtol=1e-8, atol=1e-8)
        own, cost, whole, building = milliseconds(
            functools.partial(ours, list(found)), peer, ours, linear
        )
        detail = (
            f"{own:.3f} ms and {cost:.3f} ms a run; {building:.3f} ms to build, "
            f"{whole:.3f} ms with every variable"
        )
        show(f"flows against {name}", cost / own, detail, at_least=4)


if __name__ == "__main__":
    compare_threads()
    use_one_core()
    compare_peers()
