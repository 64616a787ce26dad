"""A statement of the paper as a record, and how a verdict on it follows from cases."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..values.rules import Array

# Far above the errors of the quadrature, and far below any counterexample.
TOLERANCE = 1e-9

Scalar = float | Array  # NumPy's annotations call a dot product an array.
# Yields worked examples, then seeded cases in proportion to a count. A case prints itself.
Family = Callable[[np.random.Generator, int], Iterable[Any]]


class Comparison(NamedTuple):
    """Whether a relation held in one case, and its numbers in words. NaN never holds."""

    held: bool
    words: str


def _compare(name: str, value: Scalar, relation: str, bound: Scalar, held: Any) -> Comparison:
    return Comparison(bool(held), f"{name} = {value:.10g}, but should be {relation} {bound:.10g}")


def _slack(bound: Scalar) -> Scalar:
    return TOLERANCE * (1 + np.abs(bound))


def at_least(name: str, value: Scalar, bound: Scalar) -> Comparison:
    """Test value ≥ bound, within the tolerance."""
    return _compare(name, value, "≥", bound, value >= bound - _slack(bound))


def at_most(name: str, value: Scalar, bound: Scalar) -> Comparison:
    """Test value ≤ bound, within the tolerance."""
    return _compare(name, value, "≤", bound, value <= bound + _slack(bound))


def equal(name: str, value: Scalar, wanted: Scalar) -> Comparison:
    """Test value = wanted, within the tolerance."""
    return _compare(name, value, "equal to", wanted, np.abs(value - wanted) <= _slack(wanted))


def positive(name: str, value: Scalar) -> Comparison:
    """Test value > 0, strictly."""
    return _compare(name, value, ">", 0, value > 0)


class Trial(NamedTuple):
    """A property test: in each of ``cases`` that meets ``given``, ``then`` must hold."""

    cases: Family
    then: Callable[[Any], Comparison | list[Comparison]]
    given: Callable[[Any], Any] = lambda case: True


class Statement(NamedTuple):
    """What the paper says, with a trial of it or the reason why there can be none.

    A ``limit`` speaks of infinite time. A finite run can agree with it, but cannot refute it.
    """

    label: str
    title: str
    says: str
    printed: Trial | str
    corrected: Trial | None = None
    correction: str = ""
    limit: bool = False


class Finding(NamedTuple):
    """The outcome for one form of a statement."""

    verdict: str
    detail: str
    n_cases: int = 0
    n_held: int = 0


def _failure(trial: Trial, case: Any) -> str:
    found = trial.then(case)
    comparisons = found if isinstance(found, list) else [found]
    return next((f"{case}: {c.words}" for c in comparisons if not c.held), "")


def judge(trial: Trial | str, draw: Callable[[Family], Sequence[Any]], limit: bool) -> Finding:
    """Run a trial on the cases that ``draw`` gives for its family."""
    if isinstance(trial, str):
        return Finding("not_checkable", trial)
    cases = draw(trial.cases)
    outcomes = [_failure(trial, case) for case in cases if trial.given(case)]
    failures = [words for words in outcomes if words]
    counts = len(outcomes), len(outcomes) - len(failures)
    if not outcomes:
        return Finding("vacuous", f"the hypotheses were met in none of {len(cases)} cases")
    if failures:
        return Finding("inconclusive" if limit else "violated", failures[0], *counts)
    return Finding("holds", "a limit, seen at a finite horizon" if limit else "", *counts)
