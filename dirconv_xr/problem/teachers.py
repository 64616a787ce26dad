"""Teachers: how inputs get their labels."""

from abc import ABC, abstractmethod
from typing import Annotated

import numpy as np

from ..compiling.compiled import Compiled, dispatched
from ..compiling.elementary import logistic, split_exp
from ..values.priors import Uncertain
from ..values.rules import POSITIVE, number

_FLIP = number("a probability from 0 to 0.5", lambda p: 0 <= p <= 0.5)


class Teacher(Compiled, ABC):
    """Labels sgn(v·x), each flipped by chance. A subclass defines `flip_probability`.

    numba compiles that method. It should be smooth, or the exact gradient loses accuracy.
    """

    wanted = "a teacher, such as SignTeacher(flip=0.1) or LogisticTeacher(3)"
    compiled_methods = ("flip_probability",)
    widen_rule = Uncertain

    @abstractmethod
    def flip_probability(self, distance: float) -> float:
        """Return the probability, at most 1/2, of a wrong label where |v·x| is ``distance``."""

    def _try_out(self) -> None:
        for distance in (0.0, *np.geomspace(1e-6, 1e6, 49)):
            if not 0 <= (chance := self._call("flip_probability", float(distance))) <= 0.5:
                raise self._refusal(
                    "flip_probability",
                    f"must return a probability from 0 to 0.5; got {chance} at {distance:g}",
                )


flip_probability = dispatched(Teacher.flip_probability)


class SignTeacher(Teacher):
    """The labels sgn(v·x), each flipped with one probability.

    Parameters
    ----------
    flip : float, default 0
        That probability, at most 0.5. The paper's labels are clean.
    """

    flip: Annotated[float, _FLIP] = 0.0

    def flip_probability(self, distance: float) -> float:
        """Return the one probability."""
        return self.flip


class LogisticTeacher(Teacher):
    """Labels with P(y = 1) = 1/(1 + e^(−norm·v·x)), so that logistic regression is well specified.

    Parameters
    ----------
    norm : float
        The length of the teacher's weight vector. The larger, the cleaner the labels.
    """

    norm: Annotated[float, POSITIVE]

    def flip_probability(self, distance: float) -> float:
        """Return 1/(1 + e^(norm·distance))."""
        logit = self.norm * distance
        # Far out the chance must be 0, since the other label's loss may be infinite there.
        return logistic(*split_exp(logit)) if logit < 700.0 else 0.0
