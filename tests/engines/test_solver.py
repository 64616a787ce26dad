"""The compiled solver, against SciPy and closed forms."""

import math
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import solve_ivp

from dirconv_xr.engines.ode import implicit, solver
from dirconv_xr.engines.ode.solver import Solver


class VanDerPol(NamedTuple):
    damping: float
    ceiling: float = math.inf

    def velocity(self, y, out):
        out[0], out[1] = y[1], self.damping * (1 - y[0] ** 2) * y[1] - y[0]

    def overflow(self, y):
        return y[1] - self.ceiling


def by_scipy(system, first, times):
    def velocity(t, y):
        system.velocity(y, out := np.empty(2))
        return out

    return solve_ivp(velocity, (0, times[-1]), first, "LSODA", times, rtol=1e-12, atol=1e-15).y.T


@pytest.mark.parametrize(("damping", "end", "stiff"), [(1.0, 12, False), (1000.0, 1200, True)])
def test_against_scipy(monkeypatch, damping, end, stiff):
    switches, allocate = [], implicit.allocate
    monkeypatch.setattr(implicit, "allocate", lambda size: switches.append(size) or allocate(size))
    system, first, times = VanDerPol(damping), np.array([2.0, 0.0]), np.linspace(0, end, 41)
    found = Solver(system, 1e-11, 1e-14).solve(first[None], times)
    assert_allclose(found.states[0], by_scipy(system, first, times), rtol=1e-7, atol=1e-10)
    assert bool(switches) == stiff


def test_no_bit_depends_on_the_records_the_other_runs_or_the_slices(monkeypatch):
    stiff, firsts = Solver(VanDerPol(300.0), 1e-10, 1e-12), np.array([[0.5, 1], [2, 0], [-1, 3]])
    times = np.linspace(0, 400, 9)
    together = stiff.solve(firsts, times).states
    monkeypatch.setattr(solver, "_SECONDS_PER_SLICE", 1e-4)
    assert_array_equal(stiff.solve(firsts[1:2], times[[3, 6]]).states[0], together[1, [3, 6]])


def test_an_event_ends_a_run_and_its_records():
    system, times = VanDerPol(0.0, ceiling=0.5), np.linspace(0, 2, 201)
    found = Solver(system, 1e-12, 1e-14).solve(np.array([[-1.0, 0], [0.4, 0], [0, 0.6]]), times)
    assert found.found.tolist() == [True, False, True]
    assert not found.unfinished.any()
    assert_allclose(found.last_time[[0, 2]], [math.pi / 6, 0], rtol=1e-11)
    expected = np.where(times < math.pi / 6, np.sin(times), np.nan)
    assert_allclose(found.states[0, :, 1], expected, atol=1e-11)


def test_a_run_that_cannot_be_finished_keeps_what_it_has_and_harms_no_other(monkeypatch):
    monkeypatch.setattr(solver, "_SECONDS_PER_RUN", 0.0)
    firsts = np.array([[1.0, 0], [math.nan, 0], [0, 0]])
    found = Solver(VanDerPol(0.0), 1e-12, 1e-14).solve(firsts, np.array([1, 1e9]))
    assert found.unfinished.tolist() == [True, True, False]
    assert_allclose(found.states[:, :, 0], [[math.cos(1), math.nan], [math.nan] * 2, [0, 0]])
