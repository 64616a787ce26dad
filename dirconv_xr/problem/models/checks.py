"""Try a user's model on random numbers, and refuse it where it contradicts itself."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...compiling.matrices import Matrices
from ...values.errors import BadValueError
from ...values.rules import Array

# Unequal, so that mixing up two axes shows.
_SAMPLES, _DIMENSION, _CLASSES = 7, 4, 3
_STEP, _TOLERANCE = 1e-6, 1e-5


def _shapes(model: Any, outputs: int) -> Any:
    shapes = model.shapes(_DIMENSION, outputs)
    valid = isinstance(shapes, list | tuple) and all(
        isinstance(shape, tuple) and len(shape) in (1, 2) and min(shape) >= 1 for shape in shapes
    )
    if not (valid and shapes):
        wanted = "a list of shapes, each (length,) or (rows, columns)"
        raise model._refusal("shapes", f"must return {wanted}; got {shapes!r}")
    return shapes


def _require_gradient(
    model: Any, method: str, function: Callable[[Array], float], at: Matrices, found: Matrices
) -> None:
    """Compare a gradient with central differences, along a random direction in each array."""
    for index in range(len(at)):
        direction = Matrices(np.zeros_like(at.flat), at.layout)
        direction[index] = np.random.default_rng(index).standard_normal(at[index].shape)
        ahead, behind = (function(at.flat + side * _STEP * direction.flat) for side in (1, -1))
        expected = (ahead - behind) / (2 * _STEP)
        slope = (found[index] * direction[index]).sum()
        if not abs(slope - expected) <= _TOLERANCE * (abs(expected) + 1e-3 * abs(ahead)):
            raise model._refusal(
                method,
                f"must write the gradient with respect to params[{index}] into gradient[{index}]; "
                f"in a trial it gave the slope {slope:.6g}, and differences give {expected:.6g}",
            )


def _check(model: Any, outputs: int) -> None:
    rng, record = np.random.default_rng(0), model.record_for(_DIMENSION, outputs, _SAMPLES)
    record.scratch.fill(np.nan)
    shapes = _shapes(model, outputs)
    params = Matrices.of([rng.standard_normal(shape) / shape[-1] ** 0.5 for shape in shapes])
    x = rng.standard_normal((_SAMPLES, _DIMENSION))
    if model.linear:
        methods, arguments, shape = ("predictor", "chain_rule"), (), (outputs, _DIMENSION)
    else:
        methods, arguments, shape = ("forward", "backward"), (x,), (_SAMPLES, outputs)  # type: ignore[assignment]

    def call(method: str, flat: Array, *rest: Any) -> None:
        try:
            model._call(method, Matrices(flat, params.layout), *arguments, *rest, record=record)
        except BadValueError:
            raise
        except (ValueError, IndexError, AssertionError) as error:
            trial = f"{_SAMPLES} samples of dimension {_DIMENSION}, with outputs={outputs}"
            raise model._refusal(method, f"failed in a trial on {trial}: {error}") from None
        if model.linear and not np.isnan(record.scratch).all():
            reason = "a LinearModel's runs share it; use local variables or arrays"
            raise model._refusal(method, f"may not write to self.scratch, since {reason}")

    def output(flat: Array) -> Array:
        call(methods[0], flat, out := np.full(shape, np.nan))
        return out

    if np.isnan(found := output(params.flat)).any():
        raise model._refusal(methods[0], "must fill out with numbers, as in `out[:] = ...`")
    slopes = rng.standard_normal(shape)
    gradient = Matrices(np.full_like(params.flat, np.nan), params.layout)
    call(methods[1], params.flat, slopes.copy(), gradient)
    _require_gradient(model, methods[1], lambda p: (slopes * output(p)).sum(), params, gradient)
    if model.degree is not None and not np.allclose(
        output(2 * params.flat), 2**model.degree * found
    ):
        raise model._refusal(
            "degree", f"is {model.degree}, but doubling the parameters does not scale the output so"
        )


def check_model(model: Any) -> None:
    """Check the shapes, the gradient and the degree, for each number of outputs that it allows."""
    for outputs in (1, _CLASSES) if model.multiclass else (1,):
        _check(model, outputs)
