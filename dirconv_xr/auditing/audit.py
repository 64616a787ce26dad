"""`audit`: try every statement, and tabulate the findings."""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr

from ..dataset import schema
from ..theory.claim import FORMS
from ..values import rules
from ..values.errors import BadTypeError
from ..values.streams import stream
from . import appendix, deep, neurons, shallow
from .statement import Family, Finding, Statement, judge

STATEMENTS = (*shallow.STATEMENTS, *deep.STATEMENTS, *neurons.STATEMENTS, *appendix.STATEMENTS)

_FIELDS = {
    "statement": schema.Meaning("statement of the paper"),
    "form": schema.Meaning("form of the statement"),
    "title": schema.Meaning("where the paper makes the statement"),
    "says": schema.Meaning("the statement in words"),
    "correction": schema.Meaning("what the corrected form changes"),
    "verdict": schema.Meaning("verdict over the cases"),
    "detail": schema.Meaning("a counterexample, or why there is no verdict"),
    "n_cases": schema.Meaning("number of cases that met the hypotheses"),
    "n_held": schema.Meaning("number of those in which the statement held"),
}


def _findings(
    statement: Statement, seed: int, count: int, drawn: dict[Family, list[Any]]
) -> tuple[Finding, Finding]:
    """Judge both forms. A family is drawn once, when a statement first needs it."""

    def draw(family: Family) -> list[Any]:
        if family not in drawn:
            rng = np.random.default_rng(stream(seed, "audit", statement.label))
            drawn[family] = list(family(rng, count))
        return drawn[family]

    printed = judge(statement.printed, draw, statement.limit)
    if statement.corrected is None:
        return printed, printed
    return printed, judge(statement.corrected, draw, statement.limit)


def audit(
    *, seed: int = 0, cases: int = 64, progress: Callable[[str, int, int], None] | None = None
) -> xr.Dataset:
    """Test each numbered statement of the paper, as printed and as corrected.

    Statements about trajectories are tried on simulated runs, and those about single points on a
    direct quadrature of the definitions. The cases are a few worked examples, then seeded draws.
    A statement that holds here is supported, not proved.

    Parameters
    ----------
    seed : int, default 0
        Seeds the cases.
    cases : int, default 64
        The number of seeded runs of each kind. There are ten times as many single points.
    progress : callable, optional
        Called with the title of a statement, the number of statements done and their total.

    Returns
    -------
    xarray.Dataset
        Along ``statement``, in the paper's order, and ``form`` (``printed``, ``corrected``; the
        same where nothing is corrected). ``title``, ``says`` and ``correction`` describe each.

        ``verdict``
            ``holds``; ``violated``; ``vacuous`` if no case met the hypotheses; ``not_checkable``;
            or ``inconclusive`` if a run did not show a limit within its horizon.
        ``detail``
            The first counterexample with its numbers, or why there is no verdict.
        ``n_cases``, ``n_held``
            How many cases met the hypotheses, and in how many of those the statement held.
    """
    seed, cases = rules.INDEX("seed", seed), rules.COUNT("cases", cases)
    if progress is not None and not callable(progress):
        raise BadTypeError(
            rules.complaint("progress", "a function of (stage, done, total)", progress)
        )
    report = progress or (lambda stage, done, total: None)
    rows, drawn = [], dict[Family, list[Any]]()
    for done, statement in enumerate(STATEMENTS):
        report(statement.title, done, len(STATEMENTS))
        rows.append(_findings(statement, seed, cases, drawn))
    report(STATEMENTS[-1].title, len(STATEMENTS), len(STATEMENTS))
    variables = {
        name: (("statement", "form"), [[getattr(found, name) for found in row] for row in rows])
        for name in Finding._fields
    }
    described = {
        name: ("statement", [getattr(statement, name) for statement in STATEMENTS])
        for name in ("title", "says", "correction")
    }
    labels = {"statement": [statement.label for statement in STATEMENTS], "form": list(FORMS)}
    result = xr.Dataset(variables, labels | described, schema.provenance("Audit of the paper"))
    return schema.describe(result, _FIELDS)
