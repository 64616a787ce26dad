"""Sentences that say how the claims fared."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from ..analysis.ensemble.reductions import is_exact
from ..io import reading
from ..io.paths import PathLike
from ..plot import labels
from . import claim_table
from .headlines import counting, which_cases
from .tabulation import Cells, Table, number

_METHODS = {"flow": "the flow", "gd": "GD"}
_FORMS = {"both": "", "printed": " as printed", "corrected": " as corrected"}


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
        sentence += which_cases(cells, broken, len(own))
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
        runs = f"{own['n_violations'].sum():,} of {counting(own['n_runs'].sum(), 'run')}"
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


def claim_findings(
    path: PathLike, options: dict[str, Any], unit: str
) -> tuple[list[str], list[str], list[Table]]:
    """Return the refutations, the other sentences on claims, and their table."""
    if "violations" not in reading.groups(path):
        lacking = "their model, method and distribution, or lack a variable that claims need"
        return [], [f"No claim was checked: these runs do not state {lacking}."], []
    with reading.load(path, "violations") as group:
        cells = claim_table.claim_cells(group)
        names = dict(zip(group["claim"].values.tolist(), labels.claim_names(group), strict=True))
        exact = is_exact(group, "flow")
    rows = claim_table.applicable(cells.frame)
    if rows.empty:
        return [], ["None of the claims applies to these runs."], []
    others = [*confirmations(rows, names), *on_the_runs(rows, names, exact)]
    table = claim_table.claims_table(cells, rows, options)
    return list(refutations(cells, rows, names, unit)), others, [table]
