"""A first small run in a new process with an empty cache, against the same job in JAX.

Each is a script, timed by the processor from its start to its end, imports and compiling included.
"""

import re
import resource
import subprocess
import sys
import tempfile

from .measure import ROOT, show

OURS = """
import numpy as np
import dirconv_xr as dc
{}
options = dict(distribution=dc.Gaussian(), dimension=10, seed=range(4))
print(dc.simulate({}, **options).angle.values[:, -1])
"""
LION = """
class Lion(dc.extend.Optimizer):
    slots = 1

    def transform(self, gradient, state, step):
        for i in range(gradient.size):
            mean, latest = state[0, i], gradient[i]
            gradient[i] = np.sign(0.9 * mean + 0.1 * latest)
            state[0, i] = 0.99 * mean + 0.01 * latest
"""
JAX = """
import jax
import jax.numpy as jnp
jax.config.update("jax_enable_x64", True)
{}
print(jax.jit(jax.vmap(train))(jax.random.split(jax.random.key(0), 4))[:, -1])
"""
DESCENT = """
import optax
rule, widths = optax.{}, {}

def loss(layers, x):
    labels = jnp.sign(x[:, 0])
    for layer in layers[:-1]:
        x = jax.nn.relu(x @ layer.T)
    return jax.nn.softplus(-labels * (x @ layers[-1][0])).mean()

def step(carry, key):
    gradient = jax.grad(loss)(carry[0], jax.random.normal(key, (32, 10)))
    updates, state = rule.update(gradient, carry[1], carry[0])
    layers = optax.apply_updates(carry[0], updates)
    w = (layers[0] if len(layers) == 1 else layers[1] @ layers[0])[0]
    return (layers, state), jnp.arccos(w[0] / jnp.linalg.norm(w))

def train(key):
    layers = [jax.random.normal(key, (b, a)) for a, b in zip(widths, widths[1:])]
    return jax.lax.scan(step, (layers, rule.init(layers)), jax.random.split(key, 1000))[1]
"""
FLOW = """
import diffrax
import numpy as np
x, masses = np.polynomial.laguerre.laggauss(32)

def velocity(t, w, _):
    r = jnp.linalg.norm(w)
    growth = masses @ jax.nn.sigmoid(-r * np.sqrt(2 * x)) * np.sqrt(2 / np.pi)
    return (jnp.eye(10)[0] - w / r) / np.sqrt(2 * np.pi) + growth * w / r

def train(key):
    w = diffrax.diffeqsolve(
        diffrax.ODETerm(velocity), diffrax.Dopri8(), 0, 10, None, jax.random.normal(key, (10,)),
        stepsize_controller=diffrax.PIDController(1e-11, 1e-12),
        saveat=diffrax.SaveAt(ts=jnp.linspace(0, 10, 500)), adjoint=diffrax.ForwardMode(),
    ).ys
    return jnp.arccos(w[:, 0] / jnp.linalg.norm(w, axis=1))
"""
SGD = "dc.SGD(0.01, 32, 1000, optimizer={})"
JOBS = {
    "linear SGD": ("", "dc.Linear(), " + SGD.format("dc.Plain()"), "sgd(0.01)", [10, 1]),
    "a flow": ("", "dc.Linear(), dc.Flow(10)", None, None),
    "Adam": ("", "dc.Linear(), " + SGD.format("dc.Adam()"), "adam(0.01)", [10, 1]),
    "an MLP": ("", "dc.MLP(), " + SGD.format("dc.Plain()"), "sgd(0.01)", [10, 16, 1]),
    "a user's optimizer": (LION, "dc.Linear(), " + SGD.format("Lion()"), "lion(0.01)", [10, 1]),
}


def seconds(script):
    def spent():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    with tempfile.TemporaryDirectory() as folder:
        before, setup = spent(), f"import os; os.environ['NUMBA_CACHE_DIR'] = {folder!r}\n"
        command = [sys.executable, "-c", setup + script]
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return spent() - before


if __name__ == "__main__":
    for name, (definitions, arguments, rule, widths) in JOBS.items():
        own = seconds(OURS.format(definitions, arguments))
        peer = seconds(JAX.format(DESCENT.format(rule, widths) if rule else FLOW))
        show(f"first run: {name}", own / peer, f"{own:.1f} s; JAX {peer:.1f} s", at_most=3)
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    example = re.search(r"^```python\n(.*?)^```", readme, re.MULTILINE | re.DOTALL)[1]
    show("the README's first example", seconds(example), unit="s")
