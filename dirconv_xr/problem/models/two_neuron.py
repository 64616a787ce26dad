"""The paper's network of two hidden neurons."""

from collections.abc import Sequence
from typing import Annotated, Any

from ...compiling.matrices import Matrices, Shape, view
from ...values.caching import cached_property
from ...values.errors import BadValueError
from ...values.rules import Array, complaint
from ..activations import ACTIVATION, Activation, Activations, activate
from ..starts import NeuronStart, Pair, Start
from .model import VectorModel
from .products import scale, times_transpose, transpose_times


class TwoNeuron(VectorModel):
    """The network σ(w1·x) − σ(w2·x): neuron 1 should align with v, and neuron 2 with −v.

    Its one parameter is the matrix with the rows w1 and w2.

    Parameters
    ----------
    activation : str or Activation, or a sequence of them, default "relu"
        ``relu``, ``leaky_relu`` (slope 0.01), ``softplus``, ``tanh``, ``sigmoid``, ``identity``,
        or one of your own. A sequence makes an ``activation`` dimension.
    """

    activation: Annotated[Activations, ACTIVATION] = "relu"
    neurons = 2

    @cached_property
    def nonlinearity(self) -> Activation:
        """The activation, as an object."""
        return Activation.resolve(self.activation)

    @property
    def degree(self) -> int | None:
        """1, if the activation is homogeneous."""
        return 1 if self.nonlinearity.homogeneous else None

    @property
    def record_fields(self) -> dict[str, Any]:
        """The activation's own record in place of its name."""
        return super().record_fields | {"activation": self.nonlinearity.record}

    def shapes(self, dimension: int, outputs: int) -> Sequence[Shape]:
        """Return that of the two rows."""
        return [(2, dimension)]

    def scratch_shape(self, dimension: int, outputs: int, samples: int) -> Shape:
        """Make room for each neuron's slope."""
        return samples, 2

    def forward(self, params: Matrices, x: Array, out: Array) -> None:
        """Write the difference, and keep its slopes."""
        hidden = view(self.scratch, 0, len(x), 2)
        times_transpose(x, params[0], hidden)
        for i in range(len(x)):
            first, hidden[i, 0] = activate(self.activation, hidden[i, 0])
            second, slope = activate(self.activation, hidden[i, 1])
            out[i, 0], hidden[i, 1] = first - second, -slope

    def backward(self, params: Matrices, x: Array, slopes: Array, gradient: Matrices) -> None:
        """Weigh the samples by the slopes that `forward` kept."""
        hidden = view(self.scratch, 0, len(x), 2)
        for i in range(len(x)):
            hidden[i, 0] *= slopes[i, 0]
            hidden[i, 1] *= slopes[i, 0]
        transpose_times(hidden, x, gradient[0])

    def predictor(self, params: Matrices, out: Array) -> None:
        """Write w1 and w2."""
        scale(1.0, params[0], out)

    def chain_rule(self, params: Matrices, slopes: Array, gradient: Matrices) -> None:
        """Pass the slopes on: the vectors are the parameters."""
        scale(1.0, slopes, gradient[0])

    def require_fit(self, start: Start) -> None:
        """Refuse a start that would put both neurons in one place."""
        if not (isinstance(start, Pair) or (isinstance(start, NeuronStart) and start.random)):
            wanted = "Pair(first, second) for two neurons, or a random start that each draws anew"
            raise BadValueError(complaint("initialization", wanted, start))

    def start_obstacle(self, start: Sequence[Array]) -> str | None:
        """Say that a neuron needs a direction."""
        if start[0].any(axis=1).all():
            return super().start_obstacle(start)
        return "a neuron at zero has no direction and sits on the kink; use a small vector instead"
