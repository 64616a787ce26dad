"""Linear SGD never draws whole inputs, yet must have the law of a run that does."""

import numpy as np
import oracles
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import special, stats

import dirconv_xr as dc

pytestmark = pytest.mark.slow

STEPS, RIVALS, RATE, DECAY = 4000, 7, 1.0, 0.3
LEVEL = 1e-4


def _ball(rng, shape):
    return 2 * oracles.unit_vectors(rng, shape) * rng.random((*shape[:-1], 1)) ** (1 / shape[-1])


def _student_t(rng, shape):
    return rng.standard_normal(shape) / np.sqrt(rng.chisquare(3, (*shape[:-1], 1)) / 3)


def _gamma(rng, shape):
    return oracles.unit_vectors(rng, shape) * rng.gamma(2, size=(*shape[:-1], 1))


BRUTE_FORCE = {
    dc.Sphere(2): lambda rng, shape: 2 * oracles.unit_vectors(rng, shape),
    dc.Ball(2): _ball,
    dc.Gaussian(0.7): lambda rng, shape: 0.7 * rng.standard_normal(shape),
    dc.StudentT(3): _student_t,
    dc.Radial(stats.gamma(2)): _gamma,
}


def long_run(law, dimension, batch_size, steps=STEPS, **task):
    """Return a run in the plane of w and v. Weight decay keeps every step large."""
    runs = dc.simulate(
        dc.Linear(),
        dc.SGD(RATE, batch_size, steps, DECAY),
        distribution=law,
        dimension=dimension,
        initialization=dc.Polar(2.0),
        time=range(steps + 1),
        **task,
    ).compute()
    if dimension == 2:
        return runs.weight.values
    return (runs.norm.values * [np.cos(runs.angle), np.sin(runs.angle)]).T


def p_value(path, draw, dimension, batch_size, pull=oracles.linear_pull):
    """Rank each step among steps from the same state by brute force: the ranks must be uniform."""
    before = np.pad(path[:-1], [(0, 0), (0, dimension - 2)])
    batches = draw(np.random.default_rng(1), (RIVALS, len(before), batch_size, dimension))
    after = (1 - RATE * DECAY) * before + RATE * pull(before, batches)
    across = after[..., 1] if dimension == 2 else np.linalg.norm(after[..., 1:], axis=-1)
    states = np.concatenate([path[None, 1:], np.stack([after[..., 0], across], axis=-1)])
    moves = states - (1 - RATE * DECAY) * path[:-1]
    summaries = [*moves.T, np.hypot(*moves.T), np.arctan2(*moves.T)]
    ranks = [(values[:, 1:] < values[:, :1]).sum(axis=1) for values in summaries]
    uniform = [stats.chisquare(np.bincount(rank, minlength=RIVALS + 1)).pvalue for rank in ranks]
    independent = [stats.pearsonr(rank[1:], rank[:-1]).pvalue for rank in ranks]
    return min(uniform + independent)


@pytest.mark.parametrize("batch_size", [1, 2, 5])
@pytest.mark.parametrize("dimension", [2, 3, 4, 20])
@pytest.mark.parametrize("law", BRUTE_FORCE, ids=lambda law: law.kind)
def test_each_step_has_the_law_of_a_step_on_whole_inputs(law, dimension, batch_size):
    path = long_run(law, dimension, batch_size)
    assert p_value(path, BRUTE_FORCE[law], dimension, batch_size) > LEVEL


TEACHERS = {
    dc.SignTeacher(0.2): lambda along: np.where(along > 0, 0.8, 0.2),
    dc.LogisticTeacher(2): lambda along: special.expit(2 * along),
}
PULLS = {
    "logistic": lambda z: special.expit(-z),
    "squared": lambda z: 1 - z,
}


def labelled_pull(teacher, loss_function):
    def pull(weights, batches):
        positive = np.random.default_rng(3).random(batches.shape[:-1])
        labels = np.where(positive < TEACHERS[teacher](batches[..., 0]), 1, -1)
        signed = labels[..., None] * batches
        margins = np.einsum("...bi,...i->...b", signed, weights)
        return (PULLS[loss_function](margins)[..., None] * signed).mean(axis=-2)

    return pull


@pytest.mark.parametrize(
    ("teacher", "loss_function", "dimension", "batch_size"),
    [
        (dc.SignTeacher(0.2), "logistic", 2, 1),
        (dc.SignTeacher(0.2), "logistic", 6, 12),
        (dc.LogisticTeacher(2), "squared", 3, 3),
        (dc.LogisticTeacher(2), "squared", 4, 12),
    ],
)
@pytest.mark.parametrize("law", [dc.Ball(2), dc.Gaussian(0.7)], ids=lambda law: law.kind)
def test_the_law_under_other_teachers_and_losses(
    law, teacher, loss_function, dimension, batch_size
):
    path = long_run(law, dimension, batch_size, teacher=teacher, loss_function=loss_function)
    right, wrong = (
        p_value(path, BRUTE_FORCE[law], dimension, batch_size, labelled_pull(one, loss_function))
        for one in (teacher, *TEACHERS.keys() - {teacher})
    )
    assert right > LEVEL > wrong


@pytest.mark.parametrize("batch_size", [1, 5])
def test_a_run_is_the_same_whichever_others_step_beside_it(batch_size):
    def sweep(chunks):
        return dc.simulate(
            dc.Linear([1, 2, 5]),
            dc.SGD([0.1, 30.0], batch_size, 1500, weight_decay=[0, 0.9]),
            distribution=[dc.Gaussian(), dc.Ball()],
            dimension=4,
            initialization=dc.NormalStart(),
            seed=range(13),
            time=[1, 2, 700, 1500],
            chunks=chunks,
        )

    together = sweep({"seed": -1}).compute()
    assert set(together.status.values.flat) == {"ok", "diverged"}
    apart = sweep({"seed": 1, "depth": 1, "learning_rate": 1, "weight_decay": 1})
    xr.testing.assert_identical(apart.isel(seed=[0, 12]).compute(), together.isel(seed=[0, 12]))


@pytest.mark.parametrize("batch_size", [1, 3])
def test_seeds_in_any_order_keep_their_samples_and_labels_when_stepped_at_once(batch_size):
    def sweep(together):
        return dc.simulate(
            dc.Linear(),
            dc.SGD(0.1, batch_size, 1500),
            distribution=[dc.Gaussian(), dc.Ball()],
            dimension=[2, 4],
            teacher=dc.SignTeacher(0.2),
            initialization=dc.Polar(2.0),
            seed=[7, 3, 11, 0, 5, 9, 2, 8, 1, 6, 4],
            time=[1, 1500],
            chunks={"seed": together},
        ).compute()

    xr.testing.assert_identical(sweep(1), sweep(-1))


@pytest.mark.parametrize(("law", "dimension"), [(dc.Sphere(2), 3), (dc.StudentT(3), 5)])
@pytest.mark.parametrize("batch_size", [67, 1100])
def test_batches_that_fill_no_whole_number_of_vectors(law, dimension, batch_size):
    path = long_run(law, dimension, batch_size, steps=250)
    assert p_value(path, BRUTE_FORCE[law], dimension, batch_size) > LEVEL


@pytest.mark.parametrize("dimension", [2, 3, 4, 20])
def test_the_ranks_reject_a_gaussian_with_the_spheres_covariance(dimension):
    path = long_run(dc.Gaussian(2 / dimension**0.5), dimension, 2)
    assert p_value(path, BRUTE_FORCE[dc.Sphere(2)], dimension, 2) < LEVEL


@pytest.mark.parametrize("dimension", [3, 4, 20])
def test_the_ranks_reject_inputs_that_all_leave_the_plane_in_one_direction(dimension):
    def aligned(rng, shape):
        points = BRUTE_FORCE[dc.Sphere(2)](rng, shape)
        points[..., 2] = np.sign(points[..., 0]) * np.linalg.norm(points[..., 2:], axis=-1)
        points[..., 3:] = 0
        return points

    assert p_value(long_run(dc.Sphere(2), dimension, 2), aligned, dimension, 2) < LEVEL


@pytest.mark.parametrize(("law", "dimension"), [(dc.Sphere(2), 3), (dc.Gaussian(0.7), 20)])
def test_deep_runs_from_random_starts_end_as_real_layers_do(law, dimension):
    seeds, rivals, steps, rate = 300, 3000, 10, 0.15
    method, start = dc.SGD(rate, 2, steps, 0.1), dc.NormalStart(0.4)
    runs = dc.simulate(
        dc.Linear(2),
        method,
        distribution=law,
        dimension=dimension,
        initialization=start,
        seed=range(seeds),
        time=[steps],
    ).compute()
    rng = np.random.default_rng(2)
    starts = 0.4 * rng.standard_normal((rivals, dimension))
    root = np.linalg.norm(starts, axis=1, keepdims=True) ** 0.5
    top = root * oracles.unit_vectors(rng, (rivals, 3))
    bottom = np.einsum("rh,ri->rhi", top, starts / root**2)
    for _ in range(steps):
        weights = np.einsum("rh,rhi->ri", top, bottom)
        pull = oracles.linear_pull(weights, BRUTE_FORCE[law](rng, (rivals, 2, dimension)))
        top, bottom = (
            top + rate * (np.einsum("rhi,ri->rh", bottom, pull) - 0.1 * top),
            bottom + rate * (np.einsum("rh,ri->rhi", top, pull) - 0.1 * bottom),
        )
    weights = np.einsum("rh,rhi->ri", top, bottom)
    angles = oracles.angle_between(weights, np.eye(dimension)[0])
    assert stats.ks_2samp(runs.angle[:, 0], angles).pvalue > 0.01
    assert stats.ks_2samp(runs.norm[:, 0], np.linalg.norm(weights, axis=1)).pvalue > 0.01
    assert stats.ks_2samp(runs.start_angle, angles).pvalue < LEVEL


@pytest.mark.parametrize("dimension", [2, 5])
def test_large_batches_follow_gd_for_every_depth_schedule_and_decay(dimension):
    schedules = [
        0.2,
        dc.PowerSchedule(0.5, -0.5),
        dc.GeometricSchedule(0.1, 1.05),
        dc.PiecewiseSchedule({0: 0.05, 10: 0.4}),
    ]
    runs = dc.simulate(
        dc.Linear([1, 2, 4]),
        dc.SGD(schedules, 50_000, 20, weight_decay=[0, 0.1]),
        distribution=[dc.Sphere(), dc.Gaussian()],
        dimension=dimension,
        initialization=dc.Polar(1.5),
        time=[10, 20],
    ).compute()
    exact = dc.population(runs, "gd").compute()
    assert_allclose(runs.angle, exact.angle, atol=0.01)
    assert_allclose(runs.norm, exact.norm, rtol=0.01)


@pytest.mark.parametrize("dimension", [2, 3, 1_000_000])
def test_noise_moves_a_start_off_the_axis_and_off_the_origin(dimension):
    starts = {"on": dc.Polar(0), "opposite": dc.Polar(np.pi), "origin": dc.Polar(0, 0)}
    runs = dc.simulate(
        dc.Linear(),
        dc.SGD(0.1, 4, 20),
        distribution=[dc.Sphere(), dc.Gaussian()],
        dimension=dimension,
        initialization=starts,
        time=[1, 20],
    ).compute()
    assert ((runs.angle > 0) & (runs.angle < np.pi)).all()
    assert (runs.status == "ok").all()
