"""Search the starts, and the settings of a sweep, for a counterexample to a claim."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import xarray as xr

from ...dataset import schema
from ...problem.methods import Method
from ...problem.models import Model
from ...problem.setting import Setting
from ...problem.task import Distributions, LossFunctions, Teachers
from ...sweep.progress import ProgressChoice, reporting
from ...theory.claim import FORMS, Claim
from ...theory.run import Run
from ...values import rules
from ...values.rules import Array
from .search import Cell, Search, Witness, least_margin, one_claim

_FIELDS = {
    "found": schema.Meaning("whether a counterexample was found"),
    "n_refuted": schema.Meaning("number of settings with a counterexample"),
}


@dataclass
class _LeastMargin:
    """Scores starts by their least margin, and remembers the worst in each setting."""

    claim: Claim
    form: str
    worst: dict[Setting, Witness] = field(default_factory=dict)
    unjudged: Counter[str] = field(default_factory=Counter)

    def __call__(self, run: Run, polars: Sequence[Array], cell: Cell) -> Array:
        found = least_margin(self.claim, self.form, run)
        self.unjudged.update(found.unjudged)
        row = int(found.excess.argmin())
        polar = np.where(found.excess[row] < math.inf, polars[row], np.nan)
        new = Witness.of(found, row, polar, cell)
        self.worst[cell.setting] = min(self.worst.get(cell.setting, new), new, key=self.rank)
        return found.excess

    def rank(self, witness: Witness) -> tuple[bool, float]:
        """Put first a counterexample in a setting that the claim covers, then the least margin."""
        refutes = witness.excess < 0 and self.claim.covers(witness.cell.setting)
        return not refutes, witness.excess


def falsify(
    claim: str | Claim,
    model: Model,
    method: Method,
    *,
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
    """Search for the start with the most negative margin, by differential evolution.

    Each run is judged at `simulate`'s default times, which are even and geometric, but for the
    anchors, where a margin is 0 by construction. Priors and `MLP` are refused.

    Parameters
    ----------
    claim : str or Claim
        One claim, such as ``"theorem5_lower"``.
    model, method, distribution, teacher, loss_function, dimension
        As in `simulate`. Each setting of a sweep is searched. The target is the first axis.
    form : {"printed", "corrected"}, default "printed"
        The form of the claim to attack.
    angle, norm : pair of float
        The ranges searched, for each neuron. Norms are searched on a log scale.
    seed : int, default 0
        Seeds the search, and the batches or training set if there are any.
    max_starts : int, default 1000
        How many starts to try in each setting, rounded down to generations of 32, and at least
        one of those.
    progress : callable or False, optional
        Called as ``progress("starts", done, total)``. By default a long search shows a bar in a
        terminal or a notebook; False hides it.

    Returns
    -------
    xarray.Dataset
        ``found``; the least ``margin`` with its ``at_time``, ``start_angle`` and ``start_norm``
        (arguments for `Polar`); its ``setting`` in words, and as a coordinate for each swept
        parameter; whether that is ``covered``, as is preferred; ``n_refuted`` of ``n_settings``;
        how far the search looked, in ``n_starts`` and ``n_judged``; and the ``conclusion`` in
        words. Finding nothing proves nothing.

    Raises
    ------
    ValueError
        If no start could be judged, as when a hypothesis never holds. It gives the reason.

    Examples
    --------
    >>> result = dc.falsify("theorem5_lower", dc.Linear([2, 4]), dc.Flow(10), max_starts=32)
    >>> result.found.item(), result.depth.item()
    (True, 4)
    """
    task = {"teacher": teacher, "loss_function": loss_function, "dimension": dimension}
    search = Search.of(
        model, method, angle, norm, seed, max_starts, distribution=distribution, **task
    )
    scorer = _LeastMargin(one_claim(claim, model), rules.choose("form", form, FORMS))
    with reporting(progress) as report:
        search.run(scorer, report)
    judged = search.count_judged(scorer.claim, scorer.unjudged)
    worst = min(scorer.worst.values(), key=scorer.rank)
    refuted = sum(bool(scorer.worst[cell.setting].excess < 0) for cell in search.cells)
    name = f"{scorer.claim.label} ({scorer.form})"
    if not refuted:
        conclusion = (
            f"No counterexample to {name} among {search.words}; it could be judged on "
            f"{judged} of them. This is not a proof."
        )
    else:
        conclusion = f"{name} fails {worst.words}."
        if len(search.cells) > 1:
            conclusion += f" It fails in {refuted} of {len(search.cells)} settings."
    counts = {"found": refuted > 0, "n_refuted": refuted, "n_judged": judged}
    result = search.result(scorer.claim, scorer.form, worst, conclusion, **counts)
    return schema.describe(result, _FIELDS)
