"""Sentences that say what a study found, computed from its tables."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from ..analysis.rates.arrival import ON_RECORDS, ROUGH
from ..analysis.rates.reasons import IDENTIFIED
from .rate_findings import Law, RateFinding
from .rate_tables import median, rate_finding, window_words
from .tabulation import Cells, number

_MOST_CASES, _MOST_REASONS = 4, 3
_TRENDS = {"steady": ", and steady", "faster": ", and growing", "slower": ", and shrinking", "": ""}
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


def _law_words(law: Law, unit: str) -> str:
    words = f"the {law.name} law with the exponent {law.exponent}"
    words += f" and the rate {law.rate}" if law.rate else ""
    words += f" and a floor of {number(law.floor)}" if law.floor else ""
    return f"{words}, from {unit} {window_words(law)}"


def _one_rate(found: RateFinding, unit: str) -> str:
    """Give a cell's slope, its law and the limit of its flow, each in a sentence of its own."""
    words = f"the gap's log-log slope over the last decade is {found.slope}{_TRENDS[found.trend]}."
    sentences = [f"For {found.case}, {words}" if found.case else f"T{words[1:]}"]
    if exact := found.noise_free:
        opening = f"SGD {exact.relation} {exact.method}, whose" if exact.relation else ""
        opening = opening or f"For {exact.method} the"
        sentences.append(f"{opening} slope is {number(exact.slope)}.")
    if found.law:
        verb = "The gap follows" if found.status == IDENTIFIED else "Least squares gives"
        sentences.append(f"{verb} {_law_words(found.law, unit)}.")
    predicted = number(found.predicted_exponent, 4)
    if found.flow_law:
        law = _law_words(found.flow_law, "flow time")
        sentences.append(f"Run on, the flow follows {law}; the predicted limit is {predicted}.")
    elif found.predicted_law:
        limit = f"the {found.predicted_law} law with the exponent {predicted}"
        sentences.append(f"The flow's predicted limit is {limit}.")
    return " ".join(sentences)


def _span(values: list[float]) -> str:
    low, high = number(min(values)), number(max(values))
    return f"is {low}" if low == high else f"ranges from {low} to {high}"


def _many_rates(found: list[RateFinding], unit: str) -> Iterator[str]:
    slopes = _span([each.slope.value for each in found if each.slope])
    yield f"The gap's log-log slope over the last decade {slopes} in {len(found):,} cases."
    relations = Counter(each.noise_free.relation for each in found if each.noise_free)
    parts = [
        f"{how} the noise-free run in {counting(n, 'case')}" for how, n in relations.items() if how
    ]
    if parts:
        yield f"SGD {', and '.join(parts)}."
    laws = [each.law for each in found if each.law and each.status == IDENTIFIED]
    for name, count in Counter(law.name for law in laws).most_common():
        own = [law for law in laws if law.name == name]
        window = min(law.window[0] for law in own), max(law.window[1] for law in own)
        fitted = _span([(law.rate or law.exponent).value for law in own])
        yield (
            f"The {name} law is identified in {counting(count, 'case')}, on windows within {unit} "
            f"{window_words(replace(own[0], window=window))}. "
            f"Its {'rate' if own[0].rate else 'exponent'} {fitted}."
        )
    flows = [(each.flow_law, each.predicted_exponent) for each in found if each.flow_law]
    if flows:
        error = max(abs(law.exponent.value - predicted) for law, predicted in flows)
        yield (
            f"Run on, the flow's exponent {_span([law.exponent.value for law, _ in flows])} in "
            f"{counting(len(flows), 'case')}, within {number(max(error, 0.001), 2)} of the "
            "predicted limit."
        )


def fits(cells: Cells, options: Mapping[str, Any], unit: str) -> Iterator[str]:
    """Say how fast the gaps fall and by what law, and why no law is identified where none is."""
    frame = cells.frame
    found = [rate_finding(cells, row, options) for row in frame.to_dict("records")]
    if len(found := [each for each in found if each.slope]) <= _MOST_CASES:
        yield from (_one_rate(each, unit) for each in found)
    else:
        yield from _many_rates(found, unit)
    reasons = frame["fit_reason"][frame["fit_status"] != IDENTIFIED].value_counts()
    for reason in reasons.index[:_MOST_REASONS]:
        rows = frame[frame["fit_reason"] == reason]
        where = "" if len(rows) == len(frame) else which_cases(cells, rows, len(frame))
        yield f"No law is identified{where}: {reason}."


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
