"""The networks, one to a file."""

from .diagonal import Diagonal
from .linear import Linear
from .mlp import MLP
from .model import LinearModel, Model, VectorModel
from .two_neuron import TwoNeuron

__all__ = ["MLP", "Diagonal", "Linear", "LinearModel", "Model", "TwoNeuron", "VectorModel"]
