"""Sentences that say how the claims fared. Each case is spoken of once, the answer first."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from ..analysis.claims.straying import STRAYING
from ..io import reading
from ..io.paths import PathLike
from ..plot import labels
from . import claim_table
from .headlines import counting, which_cases
from .tabulation import Cells, Table, number

_METHODS = {"flow": "the flow", "gd": "GD"}
_FORMS = {"both": "", "printed": " as printed", "corrected": " as corrected"}
_KEY = ["claim", "form"]


class _Writer:
    """Words the rows of `claim_table.applicable`."""

    def __init__(
        self, cells: Cells, rows: pd.DataFrame, names: Mapping[str, str], unit: str
    ) -> None:
        self.cells, self.rows, self.names, self.unit = cells, rows, names, unit
        self.refuted = rows["reference_verdict"] == "violated"
        self.cases = rows.groupby(_KEY).size()

    def _subjects(self, rows: pd.DataFrame, tally: bool = False) -> list[str]:
        """Name claims, with their share of the cases unless it is all, and their broken runs."""
        asides: dict[str, dict[str, str]] = {}
        for (claim, form), own in rows.groupby(_KEY, sort=False):
            details = []
            if tally and (broken := own["n_violations"].sum()):
                details.append(f"{broken:,} of {counting(own['n_runs'].sum(), 'run')}")
            if len(own) < self.cases[claim, form]:
                details.append(f"in {len(own):,} of {self.cases[claim, form]:,} cases")
            asides.setdefault(claim, {})[form] = f" ({' '.join(details)})" if details else ""
        for claim, forms in asides.items():
            if len(forms) == 2 and forms["printed"] == forms["corrected"]:
                asides[claim] = {"both": forms["printed"]}
        return [
            f"{self.names[claim]}{_FORMS[form]}{aside}"
            for claim, forms in asides.items()
            for form, aside in forms.items()
        ]

    def _listed(self, rows: pd.DataFrame, tally: bool = False) -> str:
        return labels.listing(self._subjects(rows, tally), 12)

    def _verb(self, rows: pd.DataFrame, stem: str) -> str:
        return stem if len(self._subjects(rows)) > 1 else f"{stem}s"

    def _times(self, rows: pd.DataFrame) -> str:
        """Say up to when all these rows were judged."""
        ends = rows["tested_until"].dropna()
        if ends.empty:
            return "at the times judged"
        if ends.min() < ends.max():
            return "at every time judged"
        return f"up to {self.unit} {number(ends.max())}"

    def _by(self, rows: pd.DataFrame, column: str) -> Iterator[tuple[Any, pd.DataFrame]]:
        return iter(rows.groupby(column, sort=False))

    def refutations(self) -> Iterator[str]:
        """Say which claims fail where they are promised."""
        rows, judged = self.rows, self.rows["reference_verdict"].isin(["holds", "violated"])
        for (claim, form), own in rows[self.refuted].groupby(_KEY, sort=False):
            method = labels.listing(_METHODS[kind] for kind in own["reference"].unique())
            same = rows["claim"] == claim
            sentence = f"{self.names[claim]}{_FORMS[form]} fails: {method} itself breaks it"
            sentence += which_cases(self.cells, own, (same & judged & (rows["form"] == form)).sum())
            sentence += f", first at {self.unit} {number(own['reference_first_violation'].min())}."
            if form == "printed" and (corrected := same & self._mended()).any():
                sentence += (
                    f" The corrected form holds for {method} {self._times(rows[corrected])}."
                )
            yield sentence
        tested = rows[~self.refuted & (rows["conclusion"] == "violated") & rows["covered"]]
        if not tested.empty:
            yield (
                f"{self._listed(tested, tally=True)} {self._verb(tested, 'fail')}: the runs break "
                f"the bound by more than noise explains, first at {self.unit} "
                f"{number(tested['violated_from'].min())}."
            )

    def _mended(self) -> pd.Series:
        """Mark the corrected forms that hold wherever judged, of claims that fail as printed."""
        rows = self.rows
        failing = rows.loc[self.refuted & (rows["form"] == "printed"), "claim"]
        corrected = rows["form"] == "corrected"
        doubted = rows.loc[corrected & rows["reference_verdict"].isin(["violated", "no_data"])]
        held = corrected & (rows["reference_verdict"] == "holds")
        return held & rows["claim"].isin(failing) & ~rows["claim"].isin(doubted["claim"])

    def others(self) -> Iterator[str]:
        """Say what the remaining cases show."""
        rows = self.rows[~self.refuted]
        conclusion, confirmed = rows["conclusion"], rows["reference_verdict"] == "holds"
        # A claim that fails in some cases is not also said to hold in the others.
        standing = ~rows["claim"].isin(self.rows.loc[self.refuted, "claim"])
        for kind, own in self._by(rows[confirmed & standing], "reference"):
            verb = self._verb(own, "hold")
            yield f"{self._listed(own)} {verb} for {_METHODS[kind]} {self._times(own)}."
        if not (own := rows[(conclusion == "violated") & ~rows["covered"]]).empty:
            yield (
                f"The runs break {self._listed(own, tally=True)}, and not by noise or step size. "
                f"This alone refutes nothing, since {_unpromised(own)}."
            )
        if not (own := rows[conclusion == "noise"]).empty:
            yield f"Runs dip past {self._listed(own, tally=True)} by noise and step size alone."
        for covered, own in self._by(rows[(conclusion == "holds") & ~confirmed], "covered"):
            aside = "" if covered else f", though {_unpromised(own)}"
            yield f"The runs keep to {self._listed(own)} {self._times(own)}{aside}."
        for reason, own in self._by(rows[conclusion == "not_tested"], "conclusion_reason"):
            broken = own["n_violations"] > 0
            if broken.any():
                listed = self._listed(own[broken], tally=True)
                yield f"Runs break {listed}, and whether that is noise is not known: {reason}."
            if not broken.all():
                yield f"There is no conclusion on {self._listed(own[~broken])}: {reason}."


def _unpromised(rows: pd.DataFrame) -> str:
    return f"nothing is promised for {claim_table.departures(rows)}"


def _straying(rows: pd.DataFrame) -> Iterator[str]:
    if (astray := rows["uncovered_reason"].str.contains(STRAYING)).any():
        yield (
            f"{'The' if astray.all() else 'Some'} imported runs leave the path of their stated "
            "model, method and distribution, so they say nothing about the claims."
        )


def _none_applies(frame: pd.DataFrame) -> str:
    """Name what lies outside every claim, if anything does."""
    aside = "" if frame["covered"].any() else f", and {_unpromised(frame)}"
    return f"None of the claims applies to these runs{aside}."


def claim_findings(
    path: PathLike, options: dict[str, Any], unit: str
) -> tuple[list[str], list[str], list[Table]]:
    """Return the refutations, the other sentences on claims, and their table."""
    if "violations" not in reading.groups(path):
        if options["on_training_sets"]:
            return [], [], []
        if name := options["gap_name"]:
            return (
                [f"The gap here is {name}, of which the paper claims and predicts nothing."],
                [],
                [],
            )
        lacking = "their model, method and distribution, or lack a variable that claims need"
        return [], [f"No claim was checked: these runs do not state {lacking}."], []
    with reading.load(path, "violations") as group:
        cells = claim_table.claim_cells(group)
        names = dict(zip(group["claim"].values.tolist(), labels.claim_names(group), strict=True))
    rows = claim_table.applicable(cells.frame)
    if rows.empty:
        return [], [_none_applies(cells.frame)], []
    writer = _Writer(cells, rows, names, unit)
    table = claim_table.claims_table(cells, rows, options, unit)
    return [*_straying(rows), *writer.refutations()], list(writer.others()), [table]
