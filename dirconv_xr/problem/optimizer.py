"""What an optimizer is: a rule, with state, from the gradient to the direction of a step."""

from typing import Any, ClassVar, NamedTuple

import numpy as np

from ..compiling.compiled import Compiled, dispatched, rebinds
from ..compiling.matrices import Matrices
from ..values.priors import Uncertain
from ..values.rules import INDEX, Array

# A user's rule is tried on so many parameter arrays, each one row of three numbers.
_TRIAL_ARRAYS = 16


class Step(NamedTuple):
    """What an optimizer is told of the step."""

    number: int  # The first is 1.
    rate: float
    # The gradient and the state are in units of e^this. It is 0 unless there are `state_degrees`.
    log_unit: float


class Optimizer(Compiled):
    """A rule for the steps of `GD` and `SGD`, which numba compiles.

    A subclass defines `transform` if it treats all parameters as one vector, and `update` if it
    needs their shapes or their values. The engine then subtracts the learning rate times what was
    left in the gradient.

    Attributes
    ----------
    slots : int, default 0
        The rows of ``state``: how many numbers it remembers for each parameter.
    decouples_decay : bool, default False
        Weight decay shrinks the parameters directly, as in AdamW, and stays out of the gradient.
    rotation_invariant : bool, default False
        It works alike in any axes, as it does if it only scales and adds whole gradients. Then the
        layers of a deep `Linear` keep their rank of one, and two neurons their plane.
    state_degrees : tuple of int, optional
        Give this if multiplying all gradients by a constant leaves the steps as they are: the power
        of that constant by which each row of ``state`` then grows. Such an optimizer gets its
        gradient rescaled, and so goes on where it would underflow. Any other run ends there, as
        ``unsolved``.
    """

    wanted = "an optimizer, such as Momentum(0.9) or Adam()"
    compiled_methods = ("update", "transform", "output")
    widen_rule, listed = Uncertain, False
    slots: ClassVar[Any] = 0
    decouples_decay: ClassVar[Any] = False
    rotation_invariant: ClassVar[Any] = False
    state_degrees: ClassVar[Any] = None
    # Whether the steps are proportional to the gradients, so that one that underflows is no loss.
    proportional: ClassVar[Any] = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if {"transform", "update"} & vars(cls).keys():
            # A new rule replaces the parent's in either form, and what was true of its scale.
            for name in {"update", "state_degrees", "proportional"} - vars(cls).keys():
                setattr(cls, name, vars(Optimizer)[name])

    def transform(self, gradient: Array, state: Array, step: int) -> None:
        """Turn the gradient, in place, into what the learning rate multiplies.

        ``gradient`` holds all parameters in one flat array, weight decay included. ``state`` has
        ``slots`` rows like it, and begins as zeros. The first ``step`` is 1.
        """

    def update(self, params: Matrices, gradient: Matrices, state: Array, step: Step) -> None:
        """Do the same, where ``params[i]`` and ``gradient[i]`` are the i-th matrices.

        ``step`` has the step's ``number`` and its learning ``rate``.
        """
        transform(self, gradient.flat, state, step.number)

    def output(self, params: Matrices, state: Array, step: int, out: Matrices) -> None:
        """After a step, write what is to be measured in place of the parameters.

        ``out`` begins as their start, and keeps what was written last.
        """

    @property
    def has_output(self) -> bool:
        """Whether it defines `output`."""
        return type(self).output is not Optimizer.output

    def _directions(self, gradients: Array, rotation: Array) -> Array:
        """Transform each row in turn, as the steps of one run in the given axes."""
        start = np.random.default_rng(1).standard_normal(len(rotation)) @ rotation
        rows, params = gradients @ rotation, Matrices.of(np.split(start, _TRIAL_ARRAYS))
        state = np.zeros((INDEX("slots", self.slots), rows.shape[1]))
        try:
            for number, row in enumerate(rows, start=1):
                if self._method == "transform":
                    self._call("transform", row, state, number)
                else:
                    gradient = Matrices(row, params.layout)
                    self._call("update", params, gradient, state, Step(number, 0.01, 0.0))
            if self.has_output:
                self._call("output", params, state, 1, Matrices(params.flat.copy(), params.layout))
        except IndexError:
            raise self._refusal(
                self._method,
                f"indexes beyond an array. Its state has slots = {self.slots} rows; set slots in "
                "the class to the number that it needs",
            ) from None
        return rows @ rotation.T

    @property
    def _method(self) -> str:
        return "transform" if type(self).update is Optimizer.update else "update"

    def _try_out(self) -> None:
        method, rng = self._method, np.random.default_rng(0)
        if getattr(type(self), method) is Optimizer.transform and not self.has_output:
            raise self._refusal(method, "is not defined, and nor is update; define one of them")
        if rebinds(getattr(type(self), method), 1 if method == "transform" else 2):
            raise self._refusal(
                method,
                "assigns to the name of its gradient, which leaves the step as it was; write "
                "`gradient[:] = ...`, not `gradient = ...`",
            )
        unturned = np.eye(3 * _TRIAL_ARRAYS)
        gradients = np.geomspace(1e-6, 1e6, 25)[:, None] * rng.standard_normal((25, len(unturned)))
        directions = self._directions(gradients, unturned)

        def differ(others: Array) -> bool:
            sizes = np.linalg.norm(directions, axis=1, keepdims=True)
            return bool((np.abs(others - directions) > 1e-6 * sizes).any())

        rotation = np.kron(np.eye(_TRIAL_ARRAYS), np.linalg.qr(rng.standard_normal((3, 3))).Q)
        if self.rotation_invariant and differ(self._directions(gradients, rotation)):
            wanted = "set rotation_invariant = False in the class"
            raise self._refusal(method, f"depends on the axes; {wanted}")
        if vars(type(self)).get("state_degrees") is not None and (
            len(self.state_degrees) != self.slots
            or differ(self._directions(2.0**-40 * gradients, unturned))
        ):
            wanted = "one power for each of the slots, and steps that ignore the gradient's scale"
            raise self._refusal("state_degrees", f"needs {wanted}")


# Users' versions may allocate arrays, though the kernel that calls them does not.
transform = dispatched(Optimizer.transform, _nrt=True)
update = dispatched(Optimizer.update, _nrt=True)
output = dispatched(Optimizer.output, _nrt=True)
