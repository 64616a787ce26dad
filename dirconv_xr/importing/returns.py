"""Check what a user's training function returns, and measure the run from it."""

import math
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..dataset.measurements import MEASUREMENTS
from ..problem.frame import Frame
from ..values import rules, tensors
from ..values.caching import cached_property
from ..values.errors import BadTypeError, BadValueError
from ..values.rules import Array
from . import names
from .directions import DIRECTIONS, RANGES, beyond, resolution_of_table, rounding_of_all
from .endings import has_diverged, read_missing
from .measuring import measure_direction, measure_weights
from .weights import read_target, resolution_of, to_numbers

WEIGHTS = "weights"
_TYPE = "/type"  # Ends the key of an output's dtype. It cannot clash, as no name has a slash.


@dataclass(frozen=True, eq=False)
class Returns:
    """The arrays that every call of a training function must return, and their shapes."""

    time: Array
    target: tuple[float, ...] | None
    target_error: float
    keys: dict[str, str]  # Maps each variable's name to its key in the dict that is returned.
    missing: str

    @classmethod
    def of(cls, time: Array, target: Any, outputs: Any, missing: Any) -> "Returns":
        """Check the arguments ``target``, ``outputs`` and ``missing``."""
        given, missing = names.listed("outputs", outputs), read_missing(missing)
        standard = (*DIRECTIONS, "norm", "loss")
        keys = {k if k in standard else names.series_name(k): k for k in given if k != WEIGHTS}
        if target is None and (WEIGHTS in given or not keys.keys() - {"norm"}):
            raise BadValueError(
                "say what train returns: give target= if it returns weights, or name in outputs= "
                "its series, such as 'loss'"
            )
        directions = [name for name in keys if name in DIRECTIONS]
        if len(directions) + (target is not None) > 1 or (target is not None and "norm" in keys):
            raise BadValueError(
                "weights give the direction and the norm, and any one of "
                f"{', '.join(DIRECTIONS)} gives the others; leave the rest out of outputs"
            )
        if target is None:
            return cls(time, None, 0.0, keys, missing)
        return cls(time, *read_target(target), {WEIGHTS: WEIGHTS} | keys, missing)

    def _shape(self, name: str) -> tuple[int, ...]:
        return (self.time.size, *([len(self.target or ())] if name == WEIGHTS else []))

    def _array(self, name: str, given: Any, call: str) -> Array:
        subject, shape = f"the {self.keys[name]} from {call}", self._shape(name)
        values = to_numbers(subject, given, f"in an array of the shape {shape}")
        if tensors.is_one_buffer(given):
            raise BadValueError(
                f"every record of {subject} is the same buffer, and so has the last value; keep "
                "copies, with w.detach().clone() or w.copy()"
            )
        if values.squeeze().shape != np.empty(shape).squeeze().shape:
            each = ", with an entry for each of the target's" if name == WEIGHTS else ""
            short = values.ndim and len(values) < len(self.time)
            padding = "the last weights" if name == WEIGHTS else 'NaN, and pass missing="skip"'
            hint = f". If it stops early, fill the rest with {padding}" if short else ""
            hint = ". Transpose them" if values.shape == shape[::-1] else hint
            raise BadValueError(
                f"{subject} must have the shape {shape}: one record for each of time{each}; got "
                f"{values.shape}{hint}"
            )
        low, high = RANGES.get(name, (-math.inf, math.inf))
        if (outside := beyond(values, low, high) & np.isfinite(values)).any():
            wanted = f"from {low:.5g} to {high:.5g}"
            raise BadValueError(rules.complaint(subject, wanted, values[outside][0].item()))
        return values.reshape(shape)

    def checked(self, returned: Any, call: str) -> dict[str, Any]:
        """Return the arrays as float64, and the names of the types that they had."""
        if not isinstance(returned, Mapping):
            if len(self.keys) > 1 or returned is None:
                raise BadTypeError(
                    f"{call} must return a dict of {list(self.keys.values())}; got "
                    f"{reprlib.repr(returned)}"
                )
            returned = dict.fromkeys(self.keys.values(), returned)
        found: dict[str, Any] = {}
        for name, key in self.keys.items():
            if key not in returned:
                raise BadValueError(f"{call} returned no {key!r}, only {list(returned)}")
            found[name] = self._array(name, returned[key], call)
            found[name + _TYPE] = tensors.type_name(returned[key])
        return found

    def _direction_variables(
        self, arrays: Mapping[str, Array], types: Mapping[str, str]
    ) -> Mapping[str, Any]:
        """Measure the weights or the direction, if there is either."""
        if self.target is not None:
            rounding = rounding_of_all(arrays[WEIGHTS], types[WEIGHTS])
            least = max(self.target_error, resolution_of(arrays[WEIGHTS], rounding))
            frame = Frame(self.target)
            return measure_weights(frame, self.time, least, None, arrays[WEIGHTS]).variables
        if (name := next((name for name in arrays if name in DIRECTIONS), None)) is None:
            return {}
        kind, given = DIRECTIONS[name], arrays[name]
        broken = np.logical_or.accumulate(np.isinf(given) & (given != kind.low))
        values = np.where(broken, np.nan, given.clip(kind.low, kind.high))
        least = resolution_of_table(kind, values, types[name])
        # A log_gap of -inf is a run on its goal, and no divergence.
        diverged = broken[-1] or has_diverged(np.where(np.isinf(values), 0.0, values), self.missing)
        norm = arrays.get("norm")
        return measure_direction(self.time, kind, least, None, values, diverged, norm).variables

    def measure(self, checked: Mapping[str, Any]) -> dict[str, Any]:
        """Return the variables of a run, which has diverged if any series has."""
        arrays = {name: np.reshape(checked[name], self._shape(name)) for name in self.keys}
        types = {name: np.asarray(checked[name + _TYPE]).item() for name in self.keys}
        found = {name: arrays[name] for name in self.keys if name not in (WEIGHTS, *DIRECTIONS)}
        ended = any(has_diverged(series, self.missing) for series in found.values())
        directed = self._direction_variables(arrays, types)
        return {**directed, **found, "status": float(ended or bool(directed.get("status")))}

    @cached_property
    def sizes(self) -> dict[str, dict[str, int]]:
        """The dimensions of each variable, within one run."""
        blank = {name: np.full(self._shape(name), np.nan) for name in self.keys}
        measured = self.measure(blank | {name + _TYPE: "" for name in self.keys})
        lengths = {"time": self.time.size, "coordinate": 2}
        dims = {name: MEASUREMENTS[name].dims for name in MEASUREMENTS if name in measured}
        dims |= {name: ("time",) for name in measured if name not in dims}
        return {name: {d: lengths[d] for d in own if d in lengths} for name, own in dims.items()}
