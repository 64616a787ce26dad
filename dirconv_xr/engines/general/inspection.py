"""What only a network's layers can tell: their imbalance, and a nonlinear net's loss and error."""

import itertools
from typing import Any

import numpy as np

from ...compiling.jit import kernel
from ...problem.activations import Activation
from ...problem.losses import LossFunction, evaluate
from ...problem.setting import Setting
from ...values.rules import Array
from ...values.streams import stream
from .. import batches
from .backprop import TILE, Scratch, forward, scratch_for
from .samples import Axes
from .stack import Stack, unflatten

FEWEST_HELD_OUT = 2**10
# Then measuring at the default records costs about half as much as the training.
_TRAINING_SAMPLES_PER_HELD_OUT = 256

HeldOut = tuple[Array, Array, Array]  # Inputs as rows, sgn(v·x), and the chances of a wrong label.


def held_out_size(setting: Setting) -> int:
    """Return the number of inputs on which a nonlinear network is measured."""
    trained_on = int(setting.end * (setting.batch_size or setting.distribution.sample_size))
    size = trained_on // _TRAINING_SAMPLES_PER_HELD_OUT
    return min(max(size, FEWEST_HELD_OUT), batches.HELD_OUT_SIZE)


def draw_held_out(setting: Setting, seed: int | None) -> HeldOut:
    """Draw anew for each seed, so that intervals over seeds include this sample's error."""
    assert seed is not None
    population, dimension = setting.distribution.population, setting.dimension
    rng = np.random.default_rng(stream(seed, "held out for layers", population, dimension))
    axes, size = Axes.of(setting), held_out_size(setting)
    rows = batches.draw_columns(population, dimension, axes.from_user, rng, size).T.copy()
    along = rows @ axes.target(dimension)
    flips = batches.flip_probabilities(setting.teacher.record, along)
    return rows, np.where(along >= 0, 1.0, -1.0), flips


def _pair_imbalance(lower: Array, upper: Array) -> Array:
    """Return the Frobenius norm of upperᵀ·upper - lower·lowerᵀ, for stacks of matrices."""
    if upper.shape[1] + lower.shape[2] < lower.shape[1]:
        # Both act within a few directions of a wide layer, and QR finds a basis of those.
        both: Any = np.linalg.qr(np.concatenate([upper.mT, lower], axis=2), mode="r")
        upper, lower = both[..., : upper.shape[1]].mT, both[..., upper.shape[1] :]
    return np.linalg.norm(upper.mT @ upper - lower @ lower.mT, axis=(1, 2))


def imbalance(stack: Stack, snapshots: Array) -> Array:
    """Return the largest imbalance between neighbouring layers, for each row of flat weights."""
    pairs = itertools.pairwise(unflatten(stack, snapshots))
    with np.errstate(over="ignore"):
        return np.max([np.zeros(len(snapshots)), *(_pair_imbalance(*p) for p in pairs)], axis=0)


@kernel
def _assess(
    stack: Stack,
    activation: Activation,
    loss_function: LossFunction,
    scratch: Scratch,
    snapshots: Array,
    held_out: HeldOut,
) -> Array:
    """Return the mean loss, in expectation over wrong labels, and the share of wrong signs."""
    (rows, signs, flips), totals = held_out, np.zeros((2, len(snapshots), TILE))
    for first in range(0, len(rows), TILE):
        tile, sign, flip = rows[first : first + TILE], signs[first:], flips[first:]
        for n in range(len(snapshots)):
            forward(stack, activation, scratch, snapshots[n], tile)
            outputs, losses, errors = scratch.values[-1], totals[0, n], totals[1, n]
            for i in range(len(tile)):
                margin = sign[i] * outputs[i]
                losses[i] += (1.0 - flip[i]) * evaluate(loss_function, margin)[0]
                losses[i] += flip[i] * evaluate(loss_function, -margin)[0] if flip[i] else 0.0
                errors[i] += margin <= 0.0
    return totals.sum(axis=2) / len(rows)


class Inspector:
    """Reads one run's snapshots in order, a few at a time, and keeps the series that they give."""

    def __init__(
        self, setting: Setting, stack: Stack, records: int, held_out: HeldOut | None = None
    ) -> None:
        self._setting, self._stack, self._count = setting, stack, 0
        self._held_out = None if setting.model.linear else held_out
        names = ["imbalance", "loss", "error"] if self._held_out else ["imbalance"]
        self.series = {name: np.full(records, np.nan) for name in names}

    def read(self, snapshots: Array) -> None:
        """Measure the flat weights at the next records."""
        stack, records = self._stack, slice(self._count, self._count + len(snapshots))
        self._count = records.stop
        self.series["imbalance"][records] = imbalance(stack, snapshots)
        if self._held_out:
            parts = self._setting.model.nonlinearity.record, self._setting.loss_function.record
            found = _assess(stack, *parts, scratch_for(stack), snapshots, self._held_out)
            self.series["loss"][records], self.series["error"][records] = found
