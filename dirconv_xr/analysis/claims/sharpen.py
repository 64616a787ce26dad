"""The sharpest constant for which a family of claims has no counterexample."""

import functools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import xarray as xr

from ...dataset import schema
from ...problem.methods import Method
from ...problem.models import Model
from ...problem.task import Distributions, LossFunctions, Teachers
from ...sweep.progress import ProgressChoice, reporting
from ...theory.claim import FORMS, Claim
from ...theory.run import Run
from ...values import rules
from ...values.errors import BadTypeError, BadValueError
from ...values.rules import Array
from .search import Cell, Search, Witness, least_margin, number_range, one_claim

_FIELDS = {
    "constant": schema.Meaning("sharpest constant with no counterexample found"),
    "refuted": schema.Meaning("nearest constant with a counterexample"),
    "margin": schema.Meaning("margin of the counterexample at the refuted constant"),
}


@dataclass
class _CriticalConstant:
    """Scores each start by the constant at which it begins to break the claim, found by bisection.

    Unlike the margin, that does not shrink at early times, where constants are often decided. No
    run is simulated again for another constant.
    """

    claim_at: Callable[[float], Claim]
    form: str
    bounds: tuple[float, float]
    halvings: int
    false_end: float | None = None
    # The refuted constant that lies furthest from the false end, its neighbour and its witness.
    best: tuple[float, float, Witness] | None = None
    unjudged: Counter[str] = field(default_factory=Counter)

    def _bisect(self, run: Run, false: float, true: float) -> tuple[Array, Array]:
        """Return for each run the last constant that it refutes, and the next."""
        refuted, kept = np.full(run.shape[0], false), np.full(run.shape[0], true)
        for _ in range(self.halvings):
            middles = (refuted + kept) / 2
            for middle in np.unique(middles):
                rows = np.flatnonzero(middles == middle)
                fails = (
                    least_margin(self.claim_at(float(middle)), self.form, run.only(rows)).excess < 0
                )
                refuted[rows[fails]], kept[rows[~fails]] = middle, middle
        return refuted, kept

    def __call__(self, run: Run, polars: Sequence[Array], cell: Cell) -> Array:
        ends = {end: least_margin(self.claim_at(end), self.form, run) for end in self.bounds}
        low, high = (found.unjudged for found in ends.values())
        self.unjudged.update(np.where(low == "", low, high))
        for end in (end for end, found in ends.items() if (found.excess < 0).any()):
            if self.false_end not in (None, end):
                row = int(ends[end].excess.argmin())
                witness = Witness.of(ends[end], row, polars[row], cell)
                raise BadValueError(
                    f"the claim fails at both ends of bounds {self.bounds}: at {self.false_end:g}, "
                    f"and at {end:g} {witness.words}. Widen them, or mend the claim"
                )
            self.false_end = end
        # Until a start refutes any constant, its margin leads the way.
        scores: Array = np.min([found.excess for found in ends.values()], axis=0)
        if self.false_end is None or not (rows := np.flatnonzero(scores < 0)).size:
            return scores
        false, (true,) = self.false_end, set(self.bounds) - {self.false_end}
        refuted, kept = self._bisect(run.only(rows), false, true)
        scores[rows] = -(refuted - false) / (true - false)
        best = int(scores[rows].argmin())
        if self.best is None or abs(refuted[best] - false) > abs(self.best[0] - false):
            found = least_margin(
                self.claim_at(float(refuted[best])), self.form, run.only(rows[[best]])
            )
            self.best = refuted[best], kept[best], Witness.of(found, 0, polars[rows[best]], cell)
        return scores


def sharpen(
    make_claim: Callable[[float], Claim],
    bounds: tuple[float, float],
    model: Model,
    method: Method,
    *,
    precision: float = 1e-4,
    form: str = "printed",
    angle: tuple[float, float] = (-math.pi, math.pi),
    norm: tuple[float, float] = (0.1, 20.0),
    distribution: Distributions | None = None,
    teacher: Teachers | None = None,
    loss_function: LossFunctions | None = None,
    dimension: int | Sequence[int] | None = None,
    seed: int = 0,
    max_starts: int = 1000,
    progress: ProgressChoice = None,
) -> xr.Dataset:
    """Find the sharpest constant for which `falsify`'s search finds no counterexample.

    Bisection gives each start the constant at which it begins to break the claim, and differential
    evolution seeks the start that pushes that constant furthest.

    Parameters
    ----------
    make_claim : callable
        Maps a constant to a `Claim`, which must grow stronger towards one end of ``bounds``.
    bounds : pair of float
        A range of constants, with the claim false at one end, either, and not at the other.
    model, method, form, angle, norm, distribution, teacher, loss_function, dimension, seed
        As for `falsify`. The constant is for all the settings of a sweep together.
    precision : float, default 1e-4
        The most that ``constant`` and ``refuted`` lie apart, as a share of the range.
    max_starts : int, default 1000
        As for `falsify`.
    progress : callable or False, optional
        As for `falsify`.

    Returns
    -------
    xarray.Dataset
        ``constant``, the sharpest value with no counterexample found; ``refuted``, the nearest with
        one; and that counterexample, as from `falsify`. The refutation is certain. The truly
        sharpest constant may be less sharp than ``constant``, if the search missed a worse start.

    Raises
    ------
    ValueError
        If the claim fails at both ends of ``bounds`` or at neither, or no start could be judged.

    Examples
    --------
    At depth 2 on the unit circle, u rises at exactly 1/π.

    >>> def slope(constant):
    ...     return dc.Claim("slope", lambda run: run.u0 + constant * run.t)
    >>> result = dc.sharpen(slope, (0, 1), dc.Linear(2), dc.Flow(10), max_starts=32)
    >>> round(result.constant.item(), 3)
    0.318
    """
    if not callable(make_claim):
        wanted = "a function from a constant to a Claim"
        raise BadTypeError(rules.complaint("make_claim", wanted, make_claim))
    low, high = bounds = number_range("bounds", bounds, rules.REAL)
    if low == high:
        raise BadValueError(rules.complaint("bounds", "a range with low < high", bounds))
    halvings = math.ceil(-math.log2(max(rules.FRACTION("precision", precision), 2**-52)))
    task = {"teacher": teacher, "loss_function": loss_function, "dimension": dimension}
    search = Search.of(
        model, method, angle, norm, seed, max_starts, distribution=distribution, **task
    )

    @functools.cache
    def claim_at(constant: float) -> Claim:
        if not isinstance(claim := make_claim(constant), Claim):
            raise BadTypeError(rules.complaint("what make_claim returns", "a Claim", claim))
        return one_claim(claim, model)

    claim = claim_at(low)
    scorer = _CriticalConstant(claim_at, rules.choose("form", form, FORMS), bounds, halvings)
    with reporting(progress) as report:
        search.run(scorer, report)
    judged = search.count_judged(claim, scorer.unjudged)
    if scorer.best is None:
        raise BadValueError(
            f"{claim.label} has no counterexample at either end of bounds {bounds} among "
            f"{search.words}, of which {judged} could be judged; widen bounds until it is false at "
            "one"
        )
    refuted, constant, witness = scorer.best
    digits = 2 + math.ceil(math.log10(max(abs(constant / (constant - refuted)), 1)))
    conclusion = (
        f"The sharpest constant found is {constant:.{digits}g}. At {refuted:.{digits}g} the claim "
        f"fails {witness.words}. At {constant:.{digits}g} it has no counterexample among "
        f"{search.words}, which is not a proof."
    )
    found = {"constant": constant, "refuted": refuted, "n_judged": judged}
    result = search.result(claim_at(float(refuted)), scorer.form, witness, conclusion, **found)
    return schema.describe(result, _FIELDS)
