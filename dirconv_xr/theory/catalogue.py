"""The paper's claims by label."""

import copyreg
import dataclasses
from collections.abc import Sequence

from ..problem.models import Model
from ..values import rules
from ..values.errors import BadTypeError, BadValueError
from . import linear, two_neuron
from .claim import Claim

_TAUGHT = {"labels from a teacher, and no TrainingSet": lambda run: run.setting.has_population}

CLAIMS = {
    claim.label: dataclasses.replace(claim, hypotheses={**_TAUGHT, **claim.hypotheses})
    for claim in (*linear.CLAIMS, *two_neuron.CLAIMS)
}

Claims = str | Claim | Sequence[str | Claim]


def is_papers(claim: Claim) -> bool:
    """Tell the paper's claims from a user's own, whatever its label."""
    return CLAIMS.get(claim.label) is claim


def _papers(label: str) -> Claim:
    return CLAIMS[label]


# Pickle the paper's claims by label, so that `is_papers` still holds on a worker.
copyreg.pickle(Claim, lambda c: (_papers, (c.label,)) if is_papers(c) else c.__reduce_ex__(2))


def _named(item: object) -> list[Claim]:
    if isinstance(item, Claim):
        return [item]
    if not isinstance(item, str):
        raise BadTypeError(rules.complaint("claims", "labels such as 'theorem1', or Claims", item))
    parts = [claim for label, claim in CLAIMS.items() if label.startswith(f"{item}_")]
    if parts and item not in CLAIMS:
        return parts
    try:
        return [CLAIMS[rules.choose("claim", item, CLAIMS)]]
    except BadValueError as error:
        raise BadValueError(f"{error}. The paper's other statements are tested by audit") from None


def select(claims: Claims | None, model: type[Model] | None) -> list[Claim]:
    """Resolve labels and Claims; ``theorem5`` stands for both its sides.

    None stands for the paper's claims about as many neurons as the model has; for no model, all.
    """
    if claims is None:
        return [c for c in CLAIMS.values() if model is None or c.model.neurons == model.neurons]
    items: Sequence[object] = claims if rules.is_sequence(claims) else [claims]  # type: ignore[assignment]
    chosen = [claim for item in items for claim in _named(item)]
    rules.distinct("claims", [claim.label for claim in chosen])
    return chosen
