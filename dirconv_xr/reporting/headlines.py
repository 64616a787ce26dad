"""Sentences that say what a study found, computed from its tables."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from ..plot import labels
from .tabulation import Cells, fit_status, fitted_value, number

_METHODS = {"flow": "the flow", "gd": "GD"}
_FORMS = {"both": "", "printed": " as printed", "corrected": " as corrected"}
_MOST_CASES = 4


def _count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _where(cells: Cells, rows: pd.DataFrame, out_of: int) -> str:
    """Name a few cases, or count many."""
    if not cells.names:
        return ""
    if len(rows) > 2:
        return f" in {len(rows):,} of {out_of:,} cases"
    return f" ({'; '.join(cells.case(row) for row in rows.to_dict('records'))})"


def _subjects(rows: pd.DataFrame, names: Mapping[str, str]) -> list[str]:
    """Name claims, with their form if only one is meant."""
    forms = rows.groupby("claim", sort=False)["form"].unique()
    return [names[claim] + _FORMS[own[0]] * (len(own) == 1) for claim, own in forms.items()]


def _only(rows: pd.DataFrame, flags: pd.Series) -> pd.DataFrame:
    """Keep the claims, in each form, that have no flagged row."""
    return rows[~flags.groupby([rows["claim"], rows["form"]]).transform("any").astype(bool)]


def refutations(
    cells: Cells, rows: pd.DataFrame, names: Mapping[str, str], unit: str
) -> Iterator[str]:
    """Say which claims fail on the very method that they are about."""
    judged = rows[rows["reference_verdict"].isin(["holds", "violated"])]
    for (claim, form), own in judged.groupby(["claim", "form"], sort=False):
        broken = own[own["reference_verdict"] == "violated"]
        if broken.empty:
            continue
        method = _METHODS[own["reference"].iloc[0]]
        sentence = f"{names[claim]}{_FORMS[form]} fails: {method} itself breaks it"
        sentence += _where(cells, broken, len(own))
        sentence += f", first at {unit} {number(broken['reference_first_violation'].min())}."
        corrected = judged[(judged["claim"] == claim) & (judged["form"] == "corrected")]
        if (
            form == "printed"
            and len(corrected)
            and (corrected["reference_verdict"] == "holds").all()
        ):
            sentence += f" The corrected form holds for {method}."
        yield sentence


def confirmations(rows: pd.DataFrame, names: Mapping[str, str]) -> Iterator[str]:
    """Say which claims hold on the method that they are about, wherever they were judged."""
    refuted = rows.loc[rows["reference_verdict"] == "violated", "claim"]
    held = rows[(rows["reference_verdict"] == "holds") & ~rows["claim"].isin(refuted)]
    for method, own in held.groupby("reference", sort=False):
        subjects = _subjects(own, names)
        verb = "holds" if len(subjects) == 1 else "hold"
        yield f"{labels.listing(subjects, 12)} {verb} for {_METHODS[method]} in every case judged."


def _tally(chosen: pd.DataFrame, rows: pd.DataFrame, names: Mapping[str, str]) -> str:
    """List claims with their violations in the chosen cases, and say if there are other cases."""
    cases, parts = rows.groupby(["claim", "form"]).size(), []
    for (claim, form), own in chosen.groupby(["claim", "form"], sort=False):
        runs = f"{own['n_violations'].sum():,} of {_count(own['n_runs'].sum(), 'run')}"
        if len(own) < cases[claim, form]:
            runs += f" in {len(own):,} of {cases[claim, form]:,} cases"
        parts.append(f"{names[claim]}{_FORMS[form]} ({runs})")
    return labels.listing(parts)


def on_the_runs(rows: pd.DataFrame, names: Mapping[str, str], exact: bool) -> Iterator[str]:
    """Say what the runs themselves do. ``exact`` runs are simulated flows, which have no noise."""
    # Where a simulated run is its own reference, the sentences on references have said it all.
    own = rows[~(rows["covered"] & (rows["reference_verdict"] == "violated"))]
    broken = own["n_violations"] > 0
    real = broken & (own["beyond_noise"] | exact)
    untested = broken & ~real & own["tested_from"].isna()
    how = "" if exact else " beyond noise and step size"
    for chosen, sentence in (
        (real & own["covered"], f"The runs break {{}}{how}, though they are covered."),
        (
            real & ~own["covered"],
            f"The runs break {{}}{how}. They are not covered, so this alone refutes nothing.",
        ),
        (
            broken & ~real & ~untested,
            "Runs dip past {}, but where tested by no more than noise and step size explain.",
        ),
        (untested & own["covered"], "Runs break {}; whether that is noise was not tested."),
        (
            untested & ~own["covered"],
            "Runs that are not covered break {}; whether that is noise was not tested.",
        ),
    ):
        if chosen.any():
            yield sentence.format(_tally(own[chosen], rows, names))
    kept = _only(rows, rows["n_violations"] > 0)
    kept = _only(kept, kept["reference_verdict"] != "")
    if (kept["n_runs"] > 0).any():
        subjects = labels.listing(_subjects(kept[kept["n_runs"] > 0], names), 12)
        yield f"No run breaks {subjects}" + (
            "." if kept["covered"].all() else ", though not all of them are covered."
        )
    if not (blank := _only(rows, rows["n_runs"] > 0)).empty:
        yield f"No run could be judged against {labels.listing(_subjects(blank, names))}."


def fits(cells: Cells, options: Mapping[str, Any]) -> Iterator[str]:
    """Say what the fits show, and which of them are not to be read as limits."""
    frame, value = cells.frame, "rate" if "exponent" in options else "exponent"
    fitted = frame[frame["n_fitted"] > 0]
    if fitted.empty:
        yield "No rate could be fitted: no run has enough usable records in its window."
        return
    compare = value == "exponent" and options["law"] == "stretched"
    if len(fitted) <= _MOST_CASES:
        for row in fitted.to_dict("records"):
            case = f" for {cells.case(row)}" if cells.names else ""
            status = fit_status(row).replace("\n", ", ")
            known = compare and pd.notna(row["predicted_exponent"])
            limit = f"; the predicted limit is {number(row['predicted_exponent'], 4)}" * known
            yield f"The fitted {value}{case} is {fitted_value(row, value)} ({status}){limit}."
    else:
        low, high = fitted[f"{value}_estimate"].agg(["min", "max"])
        settled = fitted[fitted["fit_status"] == "settled"]
        sentence = f"The fitted {value} ranges from {number(low)} to {number(high)} over "
        sentence += f"{len(fitted):,} cases, of which {len(settled):,} have settled."
        errors = (settled["exponent_estimate"] - settled["predicted_exponent"]).abs().dropna()
        if compare and len(errors):
            sentence += (
                f" Where predicted, those are within {number(errors.max(), 2)} of the limit."
            )
        yield sentence
    if drifting := int((fitted["fit_status"] == "drifting").sum()):
        where = "" if drifting == len(fitted) else f" in {drifting:,} of {len(fitted):,} cases"
        yield f"Fits are still drifting{where}: they describe their windows, not the limit."
    if len(fitted) < len(frame):
        yield f"No rate could be fitted{_where(cells, frame[frame['n_fitted'] == 0], len(frame))}."


def _once_per_run(frame: pd.DataFrame) -> pd.DataFrame:
    return frame[frame["neuron"] == frame["neuron"].iloc[0]] if "neuron" in frame else frame


def divergence(cells: Cells) -> Iterator[str]:
    """Say how many runs diverged, if any did."""
    frame = _once_per_run(cells.frame)
    if count := frame["n_diverged"].sum():
        named = cells._replace(names={d: n for d, n in cells.names.items() if d != "neuron"})
        where = _where(named, frame[frame["n_diverged"] > 0], len(frame))
        yield (
            f"{count:,} of {_count(frame['n_runs'].sum(), 'run')} diverged{where}. No claim "
            "counts as holding for those."
        )


def arrivals(cells: Cells, options: Mapping[str, Any]) -> Iterator[str]:
    """Say how many runs reach the gap, and how many cross the target's line."""
    frame, runs = cells.frame, _once_per_run(cells.frame)
    total = _count(frame["n_runs"].sum(), "neuron" if "neuron" in frame else "run")
    yield (
        f"{frame['n_arrived'].sum():,} of {total} reached a gap of {options['gap']:g} by the last "
        "record."
    )
    if "n_crossed" in runs and (count := runs["n_crossed"].sum()):
        total = _count(runs["n_runs"].sum(), "run")
        yield f"A neuron crossed the line of the target in {count:,} of {total}."
