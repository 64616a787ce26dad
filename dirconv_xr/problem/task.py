"""What a network has to learn."""

from collections.abc import Mapping, Sequence
from typing import Annotated

from ..values.parameters import Parameter, any_value
from ..values.rules import Sweepable, number, text
from ..values.value import Value
from . import other_inputs  # noqa: F401  (so that their kinds are known)
from .distributions import Distribution
from .losses import Logistic, LossFunction
from .record import Record
from .teachers import SignTeacher, Teacher

Distributions = Distribution | Sequence[Distribution] | Mapping[str, Distribution]
Teachers = Teacher | Sequence[Teacher] | Mapping[str, Teacher]
LossFunctions = str | LossFunction | Sequence[str | LossFunction]

_DISTRIBUTION = Parameter(
    Sweepable(Distribution.accept, labelled=True),
    "distribution of the inputs",
    in_paper=lambda distribution: distribution.spherical is not None,
    departure="inputs that are not spherically symmetric",
    family=Distribution,
)
_DIMENSION = Parameter(
    Sweepable(number("a whole number, 2 or more", lambda n: 2 <= n < 2**53, int)),
    "dimension of the inputs",
    in_paper=any_value,
)
# As a target's JSON, this stands for where plain descent on a training set leads.
OWN_TARGET = "null"
_TARGET = Parameter(text, "target direction v, as JSON", in_paper=any_value)
_TEACHER = Parameter(Sweepable(Teacher.accept, labelled=True), family=Teacher, optional=True)
_LOSS_FUNCTION = Parameter(
    Sweepable(LossFunction.named()), family=LossFunction, by_name=True, optional=True
)
_RECORD = Parameter(
    Record.of, "what is recorded beyond the usual", in_paper=any_value, family=Record, optional=True
)


class Task(Value):
    """The inputs, their labels, the loss and what to record, as `simulate` takes them."""

    distribution: Annotated[Distributions, _DISTRIBUTION]
    dimension: Annotated[int | Sequence[int], _DIMENSION]
    target: Annotated[str, _TARGET]
    teacher: Annotated[Teachers, _TEACHER] = SignTeacher()
    loss_function: Annotated[LossFunctions, _LOSS_FUNCTION] = Logistic.kind
    record: Annotated[Record, _RECORD] = Record()
