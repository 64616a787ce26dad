"""A statement about trajectories, as a record that `check` can evaluate."""

import contextlib
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..problem.methods import Flow, Method
from ..problem.models import Linear, Model
from ..problem.scope import Scope
from ..problem.setting import PARAMETERS, Setting
from ..values import rules
from ..values.errors import BadTypeError, BadValueError
from ..values.rules import Array
from .quantities import QUANTITIES
from .run import Run, UnreadableError

Formula = Callable[[Run], ArrayLike]

FORMS = ("printed", "corrected")
_SIDES = ("lower", "upper")


def _attributes(thing: Run | Setting) -> list[str]:
    return sorted(name for name in dir(thing) if not name.startswith("_"))


def _no_attribute(error: AttributeError, run: Run) -> BadValueError:
    """Turn a formula's AttributeError, which xarray would swallow, into a helpful error."""
    if error.obj is run:
        unknown = rules.unknown("attribute of a run", error.name, _attributes(run))
        return UnreadableError(
            f"{unknown}. The parameters are in run.setting, and the learning rates are "
            "run.setting.schedule.rates(run.time)"
        )
    if isinstance(error.obj, Setting):
        known = ", ".join(_attributes(error.obj))
        return UnreadableError(f"run.setting has no attribute {error.name!r}; it has: {known}")
    return BadValueError(f"a claim's formula failed: {error}")


class Evaluation(NamedTuple):
    """One form of a claim on runs of one setting. Arrays broadcast to (run, time)."""

    bound: Array  # In the quantity's own terms.
    margin: Array  # NaN wherever the claim says nothing, or nothing can be judged.
    tolerance: Array


@dataclass(frozen=True, eq=False)
class Claim:
    """A bound on a quantity along trajectories: one of the paper's, or your own conjecture.

    Parameters
    ----------
    label : str
        The claim's label along the ``claim`` dimension.
    printed : callable
        Maps a `Run` to the bound over time, in the quantity's own terms: u for a direction.
        Where it returns NaN, the claim says nothing. It is also called on the noise-free path,
        between the records.
    corrected : callable, optional
        The same for a corrected form. The default is the printed one.
    statement, citation : str, optional
        The claim in words, and where it comes from.
    quantity : str, default "direction"
        ``direction`` (u of the neuron nearest to its goal), its ``log_gap``, ``norm`` (of all
        weights together) or ``loss``.
        For the neuron that does worse: ``direction_gain`` and ``projection_gain``, the
        rise since the last record of u and of ‖w‖ cos ψ as a share of the norm, and
        ``kept_cosine``, cos ψ once it has been 0 or more. ``separation`` is u1 + u2. On a finite
        training set: ``log_train_loss``, ``alignment``, and in each norm the normalized margin
        and its gap, such as ``l2_margin`` and ``linf_margin_gap``. A formula reads these alike.
    side : {"lower", "upper"}, default "lower"
        Whether the quantity stays above the bound, or beneath it.
    model : type, default Linear
        The model that the claim is about. A claim about `Linear` is also evaluated on an `MLP`
        with the identity activation, but is not ``covered`` there.
    hypotheses : dict of str to callable, optional
        Conditions in words, each with a test that maps a `Run` to booleans, per run or over time.
        The claim is judged where all hold, and is ``not_applicable`` if one never does.
    methods : sequence of type, default (Flow,)
        The methods for which the claim is promised. On others it is evaluated, but not ``covered``.
        With `SGD` among them it is a claim about the noisy runs themselves.
    allows : sequence of str, optional
        The parameters that may leave the paper's setting, such as ``"weight_decay"``, or
        ``"distribution"`` for inputs that are not spherically symmetric. Any other departure from
        that setting makes a run not ``covered``.

    Examples
    --------
    >>> conjecture = dc.Claim(
    ...     "linear_in_time",
    ...     lambda run: run.u0 + 0.1 * run.t,
    ...     hypotheses={"depth 2": lambda run: run.depth == 2},
    ... )
    >>> runs = dc.simulate(dc.Linear([1, 2]), dc.Flow(10), initialization=[0, 1])
    >>> dc.check(runs, conjecture).verdict.sel(form="printed").values.ravel().tolist()
    ['not_applicable', 'holds']
    """

    label: str
    printed: Formula
    _: KW_ONLY
    corrected: Formula | None = None
    statement: str = ""
    citation: str = ""
    quantity: str = "direction"
    side: str = "lower"
    model: type[Model] = Linear
    hypotheses: Mapping[str, Formula] = field(default_factory=dict)
    methods: Sequence[type[Method]] = (Flow,)
    allows: Sequence[str] = ()

    def __post_init__(self) -> None:
        rules.text("label", self.label)
        object.__setattr__(self, "quantity", rules.choose("quantity", self.quantity, QUANTITIES))
        object.__setattr__(self, "side", rules.choose("side", self.side, _SIDES))
        if not isinstance(self.hypotheses, Mapping):
            wanted = "a dict from a condition in words to a function of the run"
            raise BadTypeError(rules.complaint("hypotheses", wanted, self.hypotheses))
        for name in ("statement", "citation"):
            if getattr(self, name) != "":
                rules.text(name, getattr(self, name))
        forms = [(form, self.formula(form)) for form in FORMS]
        for name, function in (*forms, *self.hypotheses.items()):
            if not callable(function):
                raise BadTypeError(rules.complaint(name, "a function of the run", function))
        models = Model.kinds().values()
        if self.model not in models:
            wanted = "the class " + " or ".join(model.__name__ for model in models)
            raise BadTypeError(rules.complaint("model", wanted, self.model))
        if not issubclass(self.model, needed := QUANTITIES[self.quantity].model):
            wanted = f"{needed.__name__} for {self.quantity}"
            raise BadValueError(rules.complaint("model", wanted, self.model))
        kinds = Method.kinds().values()
        if not rules.is_sequence(self.methods) or any(m not in kinds for m in self.methods):
            wanted = "a list of the classes Flow, GD and SGD"
            raise BadTypeError(rules.complaint("methods", wanted, self.methods))
        if not rules.is_sequence(self.allows):
            raise BadTypeError(
                rules.complaint("allows", "a list of parameters' names", self.allows)
            )
        allows = tuple(rules.choose("parameter", name, PARAMETERS) for name in self.allows)
        object.__setattr__(self, "allows", allows)

    def __repr__(self) -> str:
        return f"Claim({self.label!r}, statement={self.statement!r})"

    def formula(self, form: str) -> Formula:
        """Return the printed or the corrected bound."""
        return self.printed if form == "printed" or self.corrected is None else self.corrected

    def narrowed(self, label: str, statement: str, hypotheses: Mapping[str, Formula]) -> "Claim":
        """Return the same bounds as a new claim, under further hypotheses."""
        combined = {**self.hypotheses, **hypotheses}
        return replace(self, label=label, statement=statement, hypotheses=combined)

    @property
    def promise(self) -> Scope:
        """The settings for which the claim promises anything."""
        return Scope([self.model], self.methods, self.allows)

    def is_about(self, model: Model) -> bool:
        """Tell whether the claim can be evaluated on a model, such as a linear `MLP`."""
        return isinstance(model, self.model) or isinstance(model.balanced, self.model)

    def covers(self, setting: Setting) -> bool:
        """Tell whether a setting lies within what the claim promises."""
        return setting in self.promise

    @property
    def conditions(self) -> dict[str, Formula]:
        """All hypotheses in the order that they are tested, beginning with the model."""

        def right_model(run: Run) -> bool:
            if run.stated is None:  # Only the shape of the data can tell.
                return run["log_gap"].size == self.model.neurons * math.prod(run.shape)
            return self.is_about(run.stated.model)

        return {f"the model {self.model.__name__}": right_model, **self.hypotheses}

    def _read(self, name: str, function: Formula, run: Run) -> Any:
        try:
            try:
                return function(run)
            except AttributeError as error:
                raise _no_attribute(error, run) from error
        except Exception as error:
            error.add_note(
                f"In {name!r} of claim {self.label!r}. A run has the arrays u, u0, norm, r0, c0, t "
                "and time, which need NumPy's functions; help(dirconv_xr.Run) lists the rest."
            )
            raise

    def ruled_out(self, setting: Setting) -> bool:
        """Tell whether a hypothesis fails for every run of a setting, whatever its numbers."""
        no_data: Any = SimpleNamespace(stated=setting, setting=setting, depth=setting.depth)
        for test in self.conditions.values():
            with contextlib.suppress(Exception):  # The test needs the run's numbers too.
                if not test(no_data):
                    return True
        return False

    def require_readable(self, dummy: Run) -> None:
        """Call the formulas on a dummy run, to fail early if they read a missing variable."""
        quantity = QUANTITIES[self.quantity]

        def attempt(name: str, function: Formula) -> Any:
            try:
                return self._read(name, function, dummy)
            except UnreadableError:
                raise
            except Exception:
                # Dummy values can break a correct formula. A real error recurs on the real runs.
                return True

        with np.errstate(all="ignore"):
            answers = (attempt(*condition) for condition in self.conditions.items())
            if all(np.ndim(answer) or answer for answer in answers):
                for form in FORMS:
                    attempt("the bound", self.formula(form))
                quantity.tolerance(dummy, quantity.value(dummy))

    def _call(self, name: str, function: Formula, run: Run, dtype: type) -> Any:
        returned = self._read(name, function, run)
        if returned is None:  # NumPy would take it for NaN, or for False.
            raise BadValueError(f"{name!r} of claim {self.label!r} returned None, not an array")
        if dtype is float and np.asarray(returned).dtype == bool:
            raise BadValueError(
                f"claim {self.label!r} returned booleans; return the bound itself, such as run.u0 "
                "for the statement u ≥ u0"
            )
        result: Any = np.asarray(returned, dtype=dtype)
        try:
            np.broadcast_to(result, run.shape)
        except ValueError:
            raise BadValueError(
                f"{name!r} of claim {self.label!r} must give one value per run and time, "
                f"{run.shape}; got {result.shape}. Reduce over the neurons, the first axis"
            ) from None
        return result

    def scope(self, run: Run) -> tuple[Any, Any]:
        """Return where the hypotheses hold, and per run the first that never does (or "")."""
        holds = np.ones(run.shape, bool)
        failed = np.full(len(holds), "", object)
        later = slice(run.time.searchsorted(0, "right" if run.time[-1] > 0 else "left"), None)
        with np.errstate(all="ignore"):
            for words, test in self.conditions.items():
                answer = self._call(words, test, run, bool)
                if answer.all():
                    continue
                # A run without numbers cannot fail a hypothesis about them: it has no data.
                holds &= (answer | run.blank) if answer.ndim else answer
                sometimes = holds[:, later].any(axis=1)
                failed[(failed == "") & ~sometimes] = words
                if not sometimes.any():
                    break
        return holds & (failed == "")[:, None], failed

    def reported(self, bound: Array) -> Array:
        """Return a bound as `check` gives it: a direction as a log_gap."""
        with np.errstate(all="ignore"):
            return QUANTITIES[self.quantity].report(bound)

    def evaluate(self, run: Run, holds: Any) -> list[Evaluation]:
        """Return the bound, margin and tolerance of each form, where the hypotheses hold."""
        quantity, results = QUANTITIES[self.quantity], {}
        with np.errstate(all="ignore"):
            if self.quantity not in run._measured:
                value = quantity.value(run)
                run._measured[self.quantity] = quantity.scale(value), quantity.tolerance(run, value)
            scaled, tolerance = run._measured[self.quantity]
            for formula in {self.formula(form) for form in FORMS}:
                bound = np.where(holds, self._call("the bound", formula, run, float), np.nan)
                limit = quantity.scale(bound)
                # A run that starts on its goal meets an infinite bound exactly.
                margin = scaled - limit if self.side == "lower" else limit - scaled
                np.copyto(margin, 0.0, where=scaled == limit)
                np.copyto(margin, np.nan, where=np.isnan(tolerance))
                results[formula] = Evaluation(bound, margin, tolerance)
        return [results[self.formula(form)] for form in FORMS]
