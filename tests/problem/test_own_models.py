"""A user's model is checked when it is made, and then serves as a built-in one does."""

import os
import sys
from pathlib import Path

import numpy as np
import processes
import pytest
import xarray as xr

import dirconv_xr as dc
from dirconv_xr import extend

pytestmark = pytest.mark.slow


class Hadamard(extend.LinearModel):
    """w = gain·u·v. Any ``slip`` spoils the gradient of v."""

    gain: float = 1.0
    slip: float = 0.0
    degree = 2

    def shapes(self, dimension, outputs):
        return [(dimension,), (dimension,)]

    def predictor(self, params, out):
        for i in range(out.size):
            out[0, i] = self.gain * params[0][0, i] * params[1][0, i]

    def chain_rule(self, params, slopes, gradient):
        for i in range(slopes.size):
            gradient[0][0, i] = self.gain * slopes[0, i] * params[1][0, i]
            gradient[1][0, i] = self.gain * slopes[0, i] * params[0][0, i] * (1 + self.slip)


def test_a_wrong_gradient_is_refused_with_its_array():
    with pytest.raises(ValueError, match=r"Hadamard.chain_rule must write .* params\[1\]"):
        Hadamard(slip=1e-3)
    with pytest.raises(ValueError, match=r"params\[1\]"):
        dc.simulate(Hadamard(slip=[0, 1]), dc.Flow(1))


def test_a_wrong_degree_and_an_output_that_is_not_written_are_refused():
    class Cubic(Hadamard):
        degree = 3

    class Rebinding(extend.Model):
        def shapes(self, dimension, outputs):
            return [(1, dimension)]

        def forward(self, params, x, out):
            out = x.sum()  # noqa: F841

        def backward(self, params, x, slopes, gradient):
            pass

    with pytest.raises(ValueError, match="degree is 3, but doubling"):
        Cubic()
    with pytest.raises(ValueError, match=r"forward must fill out"):
        Rebinding()


def test_a_linear_model_that_runs_could_not_share_is_refused():
    class Keeping(Hadamard):
        def predictor(self, params, out):
            for i in range(out.size):
                self.scratch[0, i] = self.gain * params[0][0, i]
                out[0, i] = self.scratch[0, i] * params[1][0, i]

    class Clipped(Hadamard):
        def backward(self, params, x, slopes, gradient):
            pass

    with pytest.raises(ValueError, match=r"Keeping.predictor may not write to self.scratch"):
        Keeping()
    with pytest.raises(ValueError, match=r"Clipped.backward may not be redefined"):
        Clipped()


def test_a_model_may_be_defined_before_the_rest_of_the_package_has_loaded():
    program = (
        "from test_own_models import Hadamard, dc\n"
        "print(dc.simulate(Hadamard(gain=[1, 2]), dc.GD(0.1, 5)).gain.values)"
    )
    status, output = processes.finished(
        [sys.executable, "-c", program],
        Path(__file__).parent,
        {"PYTHONPATH": os.pathsep.join(sys.path)},
    )
    assert (status, output) == (0, "[1. 2.]\n")


def test_a_model_without_a_weight_vector_refuses_to_record_one():
    class Scaled(extend.Model):
        def shapes(self, dimension, outputs):
            return [(1,)]

        def forward(self, params, x, out):
            for i in range(len(x)):
                out[i, 0] = params.flat[0] * x[i, 0]

        def backward(self, params, x, slopes, gradient):
            gradient.flat[0] = 0.0
            for i in range(len(x)):
                gradient.flat[0] += slopes[i, 0] * x[i, 0]

    with pytest.raises(ValueError, match="no weight vector to record"):
        dc.simulate(Scaled(), dc.SGD(0.1, 4, 5), record="weight")


def test_it_follows_the_exact_gradient_and_is_swept_saved_and_repeated(tmp_path, no_pixels):
    # u·v is a² − b² for a, b = (u ± v)/2, whose plain steps are half as long as those of u and v.
    options = {"target": [0.6, 0.8, 0], "distribution": dc.Gaussian()}
    start = dc.Layers([[1, 1, 1], [0, 0, 0]])
    runs = dc.simulate(Hadamard(gain=[1, 2]), dc.GD(0.2, 50), initialization=start, **options)
    diagonal = dc.simulate(
        dc.Diagonal(), dc.GD(0.1, 50), initialization=dc.EqualStart(0.5), **options
    )
    for name in ("angle", "norm", "loss"):
        np.testing.assert_allclose(runs[name].sel(gain=1), diagonal[name], rtol=1e-9, atol=1e-12)
    assert runs.norm.sel(gain=2)[-1] > runs.norm.sel(gain=1)[-1]
    dc.summarize(runs, tmp_path / "runs.nc")
    xr.testing.assert_allclose(dc.read_study(tmp_path / "runs.nc"), runs)
    assert dc.population(runs).angle.dims == ("gain", "time")
    xr.testing.assert_allclose(dc.merge([runs.sel(gain=[1]), runs.sel(gain=[2])]), runs)
