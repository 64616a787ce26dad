"""What to subclass for a model, optimizer, distribution, schedule, start, teacher or loss.

A subclass's annotated attributes are its arguments. Annotate one as ``float``, ``int``, ``bool``
or ``str``, or with a rule such as ``Annotated[float, POSITIVE]``.
"""

from .problem.activations import Activation
from .problem.distributions import Distribution, Spherical
from .problem.losses import LossFunction
from .problem.models import LinearModel, Model
from .problem.optimizer import Optimizer
from .problem.schedules import Schedule
from .problem.starts import VectorStart
from .problem.teachers import Teacher
from .values.laws import Law
from .values.rules import COUNT, FRACTION, NON_NEGATIVE, POSITIVE, REAL, number

__all__ = [
    "COUNT",
    "FRACTION",
    "NON_NEGATIVE",
    "POSITIVE",
    "REAL",
    "Activation",
    "Distribution",
    "Law",
    "LinearModel",
    "LossFunction",
    "Model",
    "Optimizer",
    "Schedule",
    "Spherical",
    "Teacher",
    "VectorStart",
    "number",
]
