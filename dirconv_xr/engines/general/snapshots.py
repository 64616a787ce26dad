"""A run's parameters at recorded times, and what a pass over the data tells of them."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from ...compiling.binding import Bound, Pinned
from ...compiling.jit import kernel
from ...compiling.matrices import Matrices
from ...problem.angles import UNDERFLOWING
from ...problem.losses import NO_TAIL
from ...problem.setting import Setting
from ...values.caching import cached_property
from ...values.rules import Array
from ..gradients.loss_properties import evaluate_all, tail_of
from .data import Data, Samples
from .gradient import HARD, SOFT, Objective, add_tile, backpropagation, bind_predictor

_MARGINS_AT_ONCE = 2**19
# Within this share of a minimum, the gradient's direction is that of the parameters' errors: a
# descent's rounding, or a flow's solver's.
_NEAR_IN_DESCENT, _NEAR_IN_FLOW = 1e-9, 1e-6


@kernel
def _pass_through(
    objective: Objective, found: Array, flats: Array, samples: Samples, margins: Array, out: Array
) -> None:
    """Fill each snapshot's margins, and its gradient's direction unless ``out`` has no columns."""
    for first in range(0, len(samples.rows), objective.tile):
        count = add_tile(objective, flats, samples, first, out)
        for kind in range(len(found)):
            for n in range(len(flats)):
                for i in range(count):
                    margins[kind, n, first + i] = found[kind, n * count + i]


@kernel
def _predict(predictor: Bound, flats: Array, out: Array) -> None:
    for n in range(len(flats)):
        predictor(flats[n], out[n])


def predictors(setting: Setting, params: Matrices, flats: Array, dimension: int) -> Array:
    """Return the weights, along (row, vector, coordinate), of rows laid out as ``params``."""
    out = np.empty((len(flats), setting.neurons * setting.outputs, dimension))
    record = setting.model.record_for(dimension, setting.outputs, 1)
    _predict(bind_predictor(record, params.layout), np.ascontiguousarray(flats), out)
    return out


class Training(NamedTuple):
    """How some parameters do on the training set, along the recorded times."""

    log_loss: Array
    least_margin: Array
    error: Array
    alignment: Array  # The cosine between the parameters and minus the gradient.


def _normalize(rows: Array) -> tuple[Array, Array]:
    """Return unit rows and the logarithms of their lengths, even where squares would underflow."""
    scaled = rows / (largest := np.abs(rows).max(axis=1))[:, None]
    lengths = np.linalg.norm(scaled, axis=1)
    return scaled / lengths[:, None], np.log(largest) + np.log(lengths)


class Snapshots:
    """One run's parameters at some recorded times, in the user's axes, with its data.

    ``flats`` has a row of all the parameters for each time.
    """

    def __init__(self, setting: Setting, data: Data, flats: Array) -> None:
        self.setting, self.data, self.flats = setting, data, np.ascontiguousarray(flats)

    @cached_property
    def _template(self) -> Matrices:
        return Matrices.zeros(self.setting.shapes)

    @cached_property
    def params(self) -> list[Array]:
        """The parameter arrays, each with a first axis of times."""
        parts = np.split(self.flats, self._template.layout[1:, 0], axis=1)
        return [p.reshape(len(p), *s) for p, s in zip(parts, self.setting.shapes, strict=True)]

    @cached_property
    def predictor(self) -> Array:
        """The weight vectors, along (time, vector, coordinate)."""
        return predictors(self.setting, self._template, self.flats, self.setting.dimension)

    def _underflows(self, flats: Array) -> Array:
        """Tell where a deep model has sunk so near the origin that its outputs lose their signs."""
        degree = self.setting.model.degree or 1
        return (degree > 1) & (np.linalg.norm(flats, axis=1) ** degree < 1e15 * UNDERFLOWING)

    def _reduce_margins(
        self, samples: Samples, reduce: Callable[..., list[Array]], gradients: bool = False
    ) -> Array:
        """Return ``reduce(flats, soft margins, margins, gradients, log scales)``, in chunks."""
        tail = tail_of(self.setting.loss_function) if gradients else NO_TAIL
        size, count, found = self.flats.shape[1] * gradients, len(samples.rows), []
        at_once = _MARGINS_AT_ONCE // count + 1
        for first in range(0, max(len(self.flats), 1), at_once):
            flats = self.flats[first : first + at_once]
            source = backpropagation(self.setting, self._template.layout, tail, count, len(flats))
            objective = Objective.of(source, source.tile, (len(flats), size))
            margins = np.empty((len(source.margins), len(flats), count))
            out = np.empty((len(flats), size))
            _pass_through(Pinned(objective), source.margins, flats, samples, margins, out)  # type: ignore[arg-type]
            soft, hard, scales = margins[SOFT], margins[HARD], objective.scales + np.log(count)
            with np.errstate(all="ignore"):
                found.append(reduce(flats, soft, hard, out, scales))
        return np.concatenate(found, axis=1)

    @cached_property
    def training(self) -> Training:
        """The loss, the least margin, the error and the alignment on the training set."""
        loss = self.setting.loss_function
        tail = tail_of(loss)
        log_near = np.log(_NEAR_IN_FLOW if self.setting.continuous else _NEAR_IN_DESCENT)

        def reduce(
            flats: Array, soft: Array, hard: Array, gradients: Array, scales: Array
        ) -> list[Array]:
            inside = soft.clip(tail.low, tail.high)
            beyond = np.where(soft == inside, 0.0, -tail.rate * (soft - inside))
            # Past a tail of unknown rate a loss is nothing beside any other, and alone unknown.
            known = np.nan_to_num(beyond, nan=-np.inf)
            total = logsumexp(known, b=evaluate_all(loss, inside)[0], axis=1)
            log_loss = np.where(np.isnan(beyond).all(axis=1), np.nan, total - np.log(soft.shape[1]))
            (params, log_norm), (ascent, log_slope) = _normalize(flats), _normalize(gradients)
            cosine = -(params * ascent).sum(axis=1)
            # ‖θ‖·‖∇L‖/L is about a margin, unless the samples' terms cancel, or all of them are
            # about to vanish. In an exponential tail they never do.
            log_ratio = log_norm + log_slope + scales - total
            cosine[log_ratio < log_near + np.log(np.abs(hard).mean(axis=1))] = np.nan
            if tail == NO_TAIL:
                cosine[log_ratio > -log_near] = np.nan
            found = np.array([hard.min(axis=1), (hard <= 0).mean(axis=1), cosine.clip(-1, 1)])
            return [log_loss, *np.where(self._underflows(flats), np.nan, found)]

        return Training(*self._reduce_margins(self.data.training_set, reduce, gradients=True))

    @cached_property
    def held_out(self) -> Array:
        """Rows of the loss, in expectation over wrong labels, and of the error, on fresh inputs."""
        samples, flips = self.data.held_out(self.setting)
        loss = self.setting.loss_function

        def reduce(flats: Array, margins: Array, *_: Array) -> list[Array]:
            losses = evaluate_all(loss, margins)[0]
            if flips.any():  # The other label's loss may overflow, even where it has no chance.
                losses += np.where(flips, flips * (evaluate_all(loss, -margins)[0] - losses), 0)
            error = np.where(self._underflows(flats), np.nan, (margins <= 0).mean(axis=1))
            return [losses.mean(axis=1), error]

        return self._reduce_margins(samples, reduce)


def join_series(parts: list[Mapping[str, Array]], records: int) -> dict[str, Array]:
    """Join the series of successive snapshots. Records that a run did not reach are NaN."""
    series = {}
    for name in parts[0] if parts else ():
        found = np.concatenate([part[name] for part in parts])
        series[name] = np.full((records, *found.shape[1:]), np.nan)
        series[name][: len(found)] = found
    return series
