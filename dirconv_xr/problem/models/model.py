"""What a model is: parameters of some shapes, with a forward and a backward pass."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from ...compiling.compiled import Compiled, dispatched
from ...compiling.jit import aligned
from ...compiling.matrices import Matrices, Shape
from ...values.errors import BadValueError
from ...values.parameters import Parameter, any_value
from ...values.rules import COUNT, Array, Sweepable, complaint
from ..activations import Identity
from ..layer_starts import LayerStart, ParameterStart
from ..methods import Method
from ..starts import NormalStart, Start
from . import checks
from .products import times_transpose, transpose_times

DEPTH = Parameter(Sweepable(COUNT), "number of layers", in_paper=any_value)


class Model(Compiled, ABC):
    """A network. A subclass defines `shapes`, and `forward` and `backward`, which numba compiles.

    Making a value checks the backward pass against finite differences of the forward pass.

    Attributes
    ----------
    degree : float or None
        L, if multiplying the parameters by c > 0 multiplies the output by c^L. Only such a
        homogeneous model has a normalized margin.
    multiclass : bool
        Whether it can have an output for each of K > 2 classes. Otherwise ``outputs`` is 1.
    default_start : start
        Where its runs begin unless ``initialization`` is given.
    """

    wanted = "a model, such as Linear(), TwoNeuron() or MLP()"
    compiled_methods = ("forward", "backward", "predictor", "chain_rule")

    degree: ClassVar[Any] = None
    multiclass: ClassVar[Any] = False
    default_start: ClassVar[Start] = LayerStart()
    # Whether the output is w·x, where w is what `predictor` writes.
    linear: ClassVar[Any] = False
    # How many weight vectors `predictor` gives, each with an angle to the target.
    neurons: ClassVar[int] = 0
    # Whether the inputs enter only as x @ params[0].T, so that training is alike in any axes.
    rotation_invariant: ClassVar[bool] = False
    # Whether the weight vectors alone make a start, from which `factorize` gives the parameters.
    starts_from_vectors: ClassVar[bool] = False
    # Whether the first `layer_count` parameters are successive matrices, which may be unbalanced.
    has_imbalance: ClassVar[bool] = False
    # The activation, for what a flow has to know of its kink. A user's model applies its own.
    nonlinearity: ClassVar[Any] = Identity()
    # In kernels, the array that `scratch_shape` asks for.
    scratch: ClassVar[Array] = np.empty((0, 0))

    @abstractmethod
    def shapes(self, dimension: int, outputs: int) -> Sequence[Shape]:
        """Return the shape of each parameter array, a vector or a matrix."""

    @abstractmethod
    def forward(self, params: Matrices, x: Array, out: Array) -> None:
        """Write the outputs for the rows of ``x`` into ``out``, of shape (samples, outputs)."""

    @abstractmethod
    def backward(self, params: Matrices, x: Array, slopes: Array, gradient: Matrices) -> None:
        """Write the gradient of ``(slopes * out).sum()``, after `forward` on the same samples."""

    def predictor(self, params: Matrices, out: Array) -> None:
        """Write the weight vectors whose direction is followed, as rows."""

    def chain_rule(self, params: Matrices, slopes: Array, gradient: Matrices) -> None:
        """Write the gradient of ``(slopes * predictor).sum()``."""

    def scratch_shape(self, dimension: int, outputs: int, samples: int) -> Shape:
        """Size ``self.scratch``, where `forward` may keep numbers for `backward`."""
        return 0, 0

    @property
    def record_fields(self) -> dict[str, Any]:
        """The fields, and a place for the scratch array."""
        return super().record_fields | {"scratch": self.scratch}

    def record_for(self, dimension: int, outputs: int, samples: int) -> Any:
        """Return the record for kernels, with scratch for so many samples at a time."""
        record: Any = self.record
        shape = self.scratch_shape(dimension, outputs, samples)
        return record._replace(scratch=aligned(1, math.prod(shape)).reshape(shape))

    @property
    def layer_count(self) -> int:
        """The paper's N: how many trained layers multiply into each weight vector."""
        return 1

    @property
    def balanced(self) -> "Model | None":
        """The `Linear` network that this one is when its layers start balanced, if any."""
        return None

    def method_obstacle(self, method: Method) -> str | None:
        """Say why a method cannot train this model on any data, if it cannot."""
        return None

    def require_fit(self, start: Start) -> None:
        """Refuse a kind of start that is not for this model."""
        if not isinstance(start, ParameterStart):
            wanted = (
                f"LayerStart() or Layers(matrices), or EqualStart(), for {type(self).__name__} "
                "(Linear takes one vector)"
            )
            raise BadValueError(complaint("initialization", wanted, start))

    def initial(self, start: ParameterStart, shapes: Sequence[Shape], seed: int) -> list[Array]:
        """Return the parameter arrays that a start gives."""
        return start.params(shapes, seed)

    def factorize(self, weights: Array, outer: Array | None = None) -> list[Array]:
        """Return the parameters of weights along (..., row, coordinate), if they fix them."""
        return [weights]

    def start_obstacle(self, start: Sequence[Array]) -> str | None:
        """Say why a run cannot begin from these arrays, if it cannot."""
        if all(np.abs(array).max() < 1e100 for array in start):
            return None
        return "its norm is beyond 1e100; use a smaller one"

    def _try_out(self) -> None:
        checks.check_model(self)


# Users' versions may allocate arrays, though the kernels that call them do not.
forward = dispatched(Model.forward, _nrt=True)
backward = dispatched(Model.backward, _nrt=True)
predictor = dispatched(Model.predictor, _nrt=True)
chain_rule = dispatched(Model.chain_rule, _nrt=True)


class LinearModel(Model):
    """A model whose output is w·x, for a predictor w that is any function of the parameters.

    A subclass defines `shapes`, and `predictor` and `chain_rule`, which numba compiles. It has an
    ``angle`` and a ``margin_gap``, and runs under `Flow` and `GD` wherever `Linear` does.

    Several runs are stepped at once, so `predictor` can leave nothing in ``self.scratch`` for
    `chain_rule`. `forward` and `backward` follow from the two, and may not be redefined.
    """

    linear, neurons = True, 1

    @abstractmethod
    def predictor(self, params: Matrices, out: Array) -> None:
        """Write w into ``out``, of shape (outputs, dimension)."""

    @abstractmethod
    def chain_rule(self, params: Matrices, slopes: Array, gradient: Matrices) -> None:
        """Write the gradient of ``(slopes * w).sum()``."""

    def scratch_shape(self, dimension: int, outputs: int, samples: int) -> Shape:
        """Make room for w, and then for the gradient with respect to it."""
        return outputs, dimension

    def forward(self, params: Matrices, x: Array, out: Array) -> None:
        """Write ``x @ w.T``."""
        predictor(self, params, self.scratch)
        times_transpose(x, self.scratch, out)

    def backward(self, params: Matrices, x: Array, slopes: Array, gradient: Matrices) -> None:
        """Find the gradient with respect to w, and carry it on to the parameters."""
        transpose_times(slopes, x, self.scratch)
        chain_rule(self, params, self.scratch, gradient)

    def _try_out(self) -> None:
        for name in ("forward", "backward", "scratch_shape"):
            if getattr(type(self), name) is not getattr(LinearModel, name):
                raise self._refusal(
                    name,
                    "may not be redefined, as a LinearModel is trained through predictor and "
                    "chain_rule alone; remove it, or subclass extend.Model",
                )
        super()._try_out()


class VectorModel(Model):
    """A model of the paper's, which starts from its weight vectors alone.

    The fast engines follow those vectors, and `factorize` gives the parameters back.
    """

    default_start, starts_from_vectors, rotation_invariant = NormalStart(), True, True
    sealed = "engines would not know what it changes; subclass extend.Model"
