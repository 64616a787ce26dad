import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize
from separable import KNOWN, X3, Y3, X, Y
from sklearn import datasets, linear_model, svm

from dirconv_xr.problem.max_margin import NORMS, NOT_SEPARABLE, limit_direction, solve

REFERENCE = {
    "l2": ([0.3500452050373211, 0.8751130125933031, -0.3341340593538065], [0, 3, 4]),
    "linf": ([0.5465850224091323, 0.59213377427656, -0.59213377427656], [3, 4]),
    "l1": ([0.0, 0.9958932064677037, -0.0905357460425185], [0, 3]),
}


def unit(vector):
    return np.ravel(vector) / np.linalg.norm(vector)


def taught(seed, size, dimension):
    rng = np.random.default_rng(seed)
    inputs = rng.standard_normal((size, dimension))
    return inputs, np.sign(inputs @ rng.standard_normal(dimension))


@pytest.mark.parametrize("scale", [1e-100, 1, 1e100])
@pytest.mark.parametrize("norm", NORMS)
def test_reference_values_at_any_scale(norm, scale):
    alike = "l2" if norm == "spectral" else norm
    margin, (direction, support) = KNOWN["max_margin"][alike], REFERENCE[alike]
    found = solve(X * scale, Y, 1, norm)
    assert found.margin / scale == pytest.approx(margin, rel=1e-12)
    np.testing.assert_allclose(found.direction, direction, atol=1e-12)
    assert found.support.tolist() == support


@pytest.mark.parametrize(("norm", "margin"), KNOWN["many_classes"]["max_margin"].items())
def test_three_classes(norm, margin):
    assert solve(X3, Y3, 3, norm).margin == pytest.approx(margin, abs=1e-8)


def brute_force(rows, norm):
    """Try every vertex: where d planes of equal margins, zero weights or equal weights meet."""
    dimension, order = rows.shape[1], {"l1": 1, "l2": 2, "linf": np.inf}[norm]
    axes = list(np.eye(dimension))
    kinks = {
        "l1": axes,
        "l2": [],
        "linf": [a + sign * b for a, b in itertools.combinations(axes, 2) for sign in (1, -1)],
    }[norm]
    planes, sides = np.array([*rows, *kinks]), np.append(np.ones(len(rows)), np.zeros(len(kinks)))
    weights = [
        np.linalg.lstsq(planes[list(chosen)], sides[list(chosen)])[0]
        for count in range(1, dimension + 1)
        for chosen in itertools.combinations(range(len(planes)), count)
    ]
    return max((rows @ w).min() / np.linalg.norm(w, order) for w in weights if w.any())


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(1, 7), st.sampled_from(["l1", "l2", "linf"]))
def test_against_brute_force(seed, size, norm):
    inputs, labels = taught(seed, size, 3)
    expected = brute_force(inputs * labels[:, None], norm)
    assert solve(inputs, labels, 1, norm).margin == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("shape", [(400, 8), (20, 200)])
def test_against_a_support_vector_machine(shape):
    inputs, labels = taught(0, *shape)
    # With each point mirrored, the machine's bias is 0.
    machine = svm.SVC(kernel="linear", C=1e9, tol=1e-8)
    machine.fit(np.vstack([inputs, -inputs]), np.append(labels, -labels))
    found = solve(inputs, labels, 1, "l2")
    np.testing.assert_allclose(found.direction, unit(machine.coef_), atol=1e-5)
    assert set(found.support) == set(machine.support_ % len(inputs))


@pytest.mark.parametrize(("norm", "dual"), [("l1", np.inf), ("l2", 2), ("linf", 1)])
def test_a_margin_of_1e_8_of_the_inputs_meets_its_dual_bound(norm, dual):
    inputs, classes = datasets.load_breast_cancer(return_X_y=True)
    labels = 2.0 * classes - 1
    found = solve(inputs, labels, 1, norm)
    rows, w = (inputs * labels[:, None])[found.support], found.direction
    # At the optimum a mixture of the support vectors is a subgradient of the norm.
    fixed = {"l1": w != 0, "l2": np.isfinite(w), "linf": np.isfinite(w)}[norm]
    slope = {"l1": np.sign(w), "l2": w, "linf": np.sign(w) * np.isclose(abs(w), abs(w).max())}[norm]
    shares = optimize.nnls(rows.T[fixed], slope[fixed])[0]
    assert np.linalg.norm(shares @ rows, dual) / shares.sum() == pytest.approx(
        found.margin, rel=1e-6
    )


def test_generated_constraints_give_the_whole_programs_margin():
    inputs, labels = taught(1, 1500, 12)
    rows = np.column_stack([-inputs * labels[:, None], np.ones(1500)])
    whole = optimize.linprog([0] * 12 + [-1], rows, np.zeros(1500), bounds=(-1, 1))
    assert solve(inputs, labels, 1, "linf").margin == pytest.approx(-whole.fun, rel=1e-10)


def test_the_spectral_margin_of_features_on_different_scales():
    inputs, classes = datasets.load_wine(return_X_y=True)
    l2, spectral = (solve(inputs, classes * 1.0, 3, norm).margin for norm in ("l2", "spectral"))
    assert l2 < spectral <= l2 * 2**0.5  # The maximiser has rank 2 at most.


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("extra", [[0, 0, 0], -X[0], -X[0] - X[2]])
def test_no_plane(norm, extra):
    found = solve(np.vstack([X, extra]), np.append(Y, 1), 1, norm)
    assert np.isnan(found.margin)
    assert found.reason == NOT_SEPARABLE


def test_a_set_past_the_limit_is_not_tried():
    inputs, labels = np.eye(1025), np.resize([1.0, -1], 1025)
    assert "the limit is 1,024" in solve(inputs, labels, 1, "l1").reason
    with pytest.raises(ValueError, match="limit is 2,048; give a target"):
        limit_direction(np.eye(2049), np.ones(2049), 1)


def test_separable_data_leads_to_the_l2_direction():
    np.testing.assert_allclose(limit_direction(X, Y, 1), REFERENCE["l2"][0], atol=1e-12)


@pytest.mark.parametrize("count", [2, 4])
@pytest.mark.parametrize("scale", [1e-100, 1, 1e100])
def test_mixed_classes_lead_to_the_least_minimiser(count, scale):
    rng = np.random.default_rng(count)
    inputs = rng.standard_normal((300, 4)) * [1, 10, 0.1, 1]
    classes = (inputs @ rng.standard_normal((4, count)) / 5 + rng.gumbel(size=(300, count))).argmax(
        1
    )
    fit = linear_model.LogisticRegression(
        C=np.inf, fit_intercept=False, solver="newton-cg", tol=1e-13
    )
    weights = fit.fit(inputs, classes).coef_
    # The least minimiser shares a weight equally between two copies of a feature.
    expected = np.column_stack([weights[:, :3], weights[:, 3] / 2, weights[:, 3] / 2])
    labels, outputs = (2.0 * classes - 1, 1) if count == 2 else (classes * 1.0, count)
    found = limit_direction(inputs[:, [0, 1, 2, 3, 3]] * scale, labels, outputs)
    np.testing.assert_allclose(found, unit(expected), atol=1e-9)


@pytest.mark.parametrize("seed", range(5))
def test_partly_separable_data_leads_to_the_margin_of_that_part(seed):
    rng = np.random.default_rng(seed)
    # Two pairs and a cloud cancel within three further axes, in which the six points lie anywhere.
    rest = np.vstack([[1, 0, 0], [-2, 0, 0], [0, 1, 0], [0, -1, 0], rng.standard_normal((200, 3))])
    inputs = np.block([[X, 5 * rng.standard_normal((6, 3))], [np.zeros((204, 3)), rest]])
    turn = np.linalg.qr(rng.standard_normal((6, 6)))[0]
    found = limit_direction(inputs @ turn, np.append(Y, np.ones(204)), 1)
    np.testing.assert_allclose(turn @ found, [*REFERENCE["l2"][0], 0, 0, 0], atol=1e-10)


def test_of_the_irises_only_setosa_is_told_apart_for_ever():
    inputs, classes = datasets.load_iris(return_X_y=True)
    setosa = solve(inputs, np.where(classes == 0, 1.0, -1.0), 1, "l2").direction
    expected = unit(np.outer([2, -1, -1], setosa))
    np.testing.assert_allclose(limit_direction(inputs, classes * 1.0, 3), expected, atol=1e-10)


def test_xor_has_no_direction():
    inputs = np.array([[1.0, 1], [-1, -1], [1, -1], [-1, 1]])
    assert np.isnan(limit_direction(inputs, np.array([1.0, 1, -1, -1]), 1)).all()
