"""Sentences that say what a study found, computed from its tables."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from ..analysis.rates.arrival import ON_RECORDS, ROUGH
from .rate_tables import Row, fitted_name, median, searched
from .tabulation import Cells, number

_MOST_CASES, _MOST_REASONS = 4, 3
# SGD follows the noise-free run if their fits surely differ by less than this share.
_CLOSE = 0.05
_BROKEN_OFF = {
    "n_diverged": "{} diverged{}. No claim counts as holding for those.",
    "n_unsolved": "The solver gave up on {}{}, which says nothing about their dynamics.",
}


def counting(count: int, noun: str) -> str:
    """Write a number with its noun."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def which_cases(cells: Cells, rows: pd.DataFrame, out_of: int) -> str:
    """Name a few cases, or count many."""
    if not cells.names:
        return ""
    if len(rows) > 2:
        return f" in {len(rows):,} of {out_of:,} cases"
    return f" ({'; '.join(cells.case(row) for row in rows.to_dict('records'))})"


def _sentence(cells: Cells, row: Row, words: str) -> str:
    words = f"for {cells.case(row)}, {words}" if cells.names else words
    return f"{words[0].upper()}{words[1:]}."


def _relation(row: Row, name: str) -> str:
    """Say how SGD's fits stand to the noise-free ones, if the seeds can tell."""
    low, high = row["excess_low"], row["excess_high"]
    if max(-low, high) < _CLOSE * abs(row[f"noise_free_{name}"]):
        return "follows"
    return "departs from" if low > 0 or high < 0 else ""


def _roughly(value: float) -> str:
    rounded = float(f"{value:.2g}")
    return f"{rounded:,.0f}" if 10 <= rounded < 1e7 else f"{rounded:g}"


def _limit(row: Row) -> str:
    """Give the predicted exponent, and for a fit that is not there yet, how long it takes."""
    if math.isnan(row["predicted_exponent"]):
        return ""
    limit, settles = number(row["predicted_exponent"], 4), row["settling_time"]
    if row["fit_status"] == "settled" or not math.isfinite(settles):
        return f" The predicted limit is {limit}."
    words = f" The flow's exponent settles on its limit, {limit}, by flow time {_roughly(settles)}"
    longer = settles / row["final_flow_time"]
    return words + (
        f", which is {_roughly(longer)} times as long as this." if longer > 1.2 else "."
    )


def _one_fit(cells: Cells, row: Row, options: Mapping[str, Any]) -> str:
    name, value = fitted_name(options), median(row, fitted_name(options))
    if options["law"] != "stretched":
        name = f"{row['typical_law']} law's exponent"
    words = f"the {name} {'has settled at' if row['fit_status'] == 'settled' else 'is'} {value}"
    if row["n_fitted"] < row["n_runs"]:
        words += f" in the {row['n_fitted']:,} of {row['n_runs']:,} runs with a fit"
    exact, method = row[f"noise_free_{fitted_name(options)}"], row["noise_free_method"]
    if not math.isnan(exact):
        words += f", and the same fit to {method} gives {searched(exact)}"
        if relation := _relation(row, fitted_name(options)):
            words = f"SGD {relation} {method}: {words}"
    return _sentence(cells, row, words) + ("" if "exponent" in options else _limit(row))


def _many_fits(fitted: pd.DataFrame, name: str) -> Iterator[str]:
    low, high = map(searched, fitted[f"{name}_estimate"].agg(["min", "max"]))
    settled = fitted[fitted["fit_status"] == "settled"]
    words = f"The {name} ranges from {low} to {high} over {len(fitted):,} cases, "
    words += f"and has settled in {len(settled):,} of them." if len(settled) else "none settled."
    errors = (settled["exponent_estimate"] - settled["predicted_exponent"]).abs().dropna()
    if name == "exponent" and len(errors):
        words += f" Where predicted, those are within {number(errors.max(), 2)} of the limit."
    yield words
    relations = pd.Series([_relation(row, name) for row in fitted.to_dict("records")])
    counts = relations[relations != ""].value_counts()
    if parts := [f"{how} the noise-free run in {counting(n, 'case')}" for how, n in counts.items()]:
        yield f"SGD {', and '.join(parts)}."


def _reasons(cells: Cells, status: str, opening: str) -> Iterator[str]:
    """Give each of the commonest reasons once, with the cases that it is for."""
    rows, total = cells.frame[cells.frame["fit_status"] == status], len(cells.frame)
    reasons = rows["typical_reason"].value_counts().index[:_MOST_REASONS]

    def where(own: pd.DataFrame) -> str:
        return "" if len(own) == total else which_cases(cells, own, total)

    if len(reasons) == 1:
        yield f"{opening}{where(rows)}: {reasons[0]}."
    elif len(reasons):
        sentences = [f"{opening}{where(rows)}."]
        for reason in reasons:
            cause, stop, advice = reason.partition("; ")
            cases = where(rows[rows["typical_reason"] == reason])
            sentences.append(f"{cause[0].upper()}{cause[1:]}{cases}{stop}{advice}.")
        yield " ".join(sentences)


def fits(cells: Cells, options: Mapping[str, Any]) -> Iterator[str]:
    """Say what the fits show, and which of them are not to be read as limits."""
    fitted = cells.frame[cells.frame["n_fitted"] > 0]
    if len(fitted) <= _MOST_CASES:
        yield from (_one_fit(cells, row, options) for row in fitted.to_dict("records"))
    else:
        yield from _many_fits(fitted, fitted_name(options))
    if beyond := fitted["n_beyond_search"].sum():
        total = counting(fitted["n_fitted"].sum(), "fit")
        yield f"In {beyond:,} of {total} the exponent is beyond the search, and counts as censored."
    yield from _reasons(cells, "drifting", "The fits are drifting, so they are not the limit")
    yield from _reasons(cells, "no_fit", "No rate could be fitted")


def _once_per_run(frame: pd.DataFrame) -> pd.DataFrame:
    return frame[frame["neuron"] == frame["neuron"].iloc[0]] if "neuron" in frame else frame


def divergence(cells: Cells) -> Iterator[str]:
    """Say how many runs diverged, and apart from those how many the solver gave up on."""
    frame = _once_per_run(cells.frame)
    named = cells._replace(names={d: n for d, n in cells.names.items() if d != "neuron"})
    for name, words in _BROKEN_OFF.items():
        if count := frame[name].sum():
            runs = f"{count:,} of {counting(frame['n_runs'].sum(), 'run')}"
            yield words.format(runs, which_cases(named, frame[frame[name] > 0], len(frame)))


def arrivals(cells: Cells, options: Mapping[str, Any], unit: str) -> Iterator[str]:
    """Say how many runs reach the gap and when, and how many cross the target's line."""
    frame, runs = cells.frame, _once_per_run(cells.frame)
    total = counting(frame["n_runs"].sum(), "neuron" if "neuron" in frame else "run")
    words = f"{frame['n_arrived'].sum():,} of {total} reached {options['goal']}"
    timed = frame[frame["passage_time_estimate"] < math.inf]
    if 0 < len(timed) <= _MOST_CASES:
        each = (
            median(row, "passage_time") + (f" for {cells.case(row)}" if cells.names else "")
            for row in timed.to_dict("records")
        )
        words += f", at {'a median ' if frame['n_runs'].max() > 1 else ''}{unit} {'; '.join(each)}"
    elif len(timed):
        low, high = map(number, timed["passage_time_estimate"].agg(["min", "max"]))
        words += f". The median {unit} of arrival ranges from {low} to {high}"
        words += f" in the {len(timed):,} cases that have one" if len(timed) < len(frame) else ""
    yield f"{words}."
    if frame["n_on_records"].any():
        yield f"Arrival may be earlier than stated: {ON_RECORDS}."
    if "n_rough" in frame and (count := frame["n_rough"].sum()):
        yield f"In {count:,} of {total} {ROUGH}."
    if "n_crossed" in runs and (count := runs["n_crossed"].sum()):
        total = counting(runs["n_runs"].sum(), "run")
        yield f"A neuron crossed the line of the target in {count:,} of {total}."
