"""Each law looks straight."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import dirconv_xr as dc

TIME = np.geomspace(10, 1e6, 120)


def log_of(time, loss):
    return dc.from_table(pd.DataFrame({"time": time, "loss": loss}))


def bend_on_paper(ax):
    ax.figure.draw_without_rendering()
    x, y = ax.transData.transform(ax.lines[0].get_xydata()).T
    return abs(y - np.polyval(np.polyfit(x, y, 1), x)).max() / np.ptp(y)


@pytest.mark.slow
@pytest.mark.parametrize("through_gap", [False, True])
@pytest.mark.parametrize(
    ("time", "loss", "scale"),
    [
        (TIME, TIME**-0.5, "log"),
        (TIME, 20 * TIME**-0.05, "log"),
        (TIME / 1e4, TIME**-2, "log"),
        (TIME, np.log(TIME) ** -2, "function"),
        (TIME * 1000, 1 / np.log(TIME), "function"),
        (TIME**40, 1 / np.log(TIME), "function"),
        (TIME, np.exp(-TIME / 1e5), "linear"),
    ],
    ids=["power", "shallow", "short", "logarithmic", "other unit", "far", "exponential"],
)
def test_a_law_is_a_straight_line(time, loss, scale, through_gap):
    runs = log_of(time, loss)
    ax = (dc.plot.convergence(dc.gap_of(runs, "loss")) if through_gap else dc.plot.loss(runs)).ax
    assert ax.get_xscale() == scale
    assert bend_on_paper(ax) < 0.02
    for axis in (ax.xaxis, ax.yaxis):
        low, high = axis.get_view_interval()
        ticks = [tick.label1 for tick in axis.get_major_ticks() if low <= tick.get_loc() <= high]
        boxes = [label.get_window_extent() for label in ticks if label.get_text()]
        assert len(boxes) >= 3
        assert all(box.count_overlaps(boxes) == 1 for box in boxes)


@pytest.mark.parametrize("seed", range(3))
def test_noise_does_not_hide_a_power_law(seed):
    time = np.arange(1.0, 501)
    noise = np.random.default_rng(seed).lognormal(0, 0.05, time.size)
    ax = dc.plot.loss(log_of(time, 3 * time**-0.3 * noise)).ax
    assert (ax.get_xscale(), ax.get_yscale()) == ("log", "log")


@pytest.mark.parametrize("seed", range(3))
def test_noise_does_not_hide_a_logarithmic_law(seed):
    time = np.geomspace(3, 1e5, 200)
    noise = np.random.default_rng(seed).lognormal(0, 0.05, time.size)
    assert dc.plot.loss(log_of(time, noise / np.log(time))).ax.get_xscale() == "function"


@pytest.mark.parametrize(
    ("optimizer", "scale"), [(dc.Plain(), "function"), (dc.Normalized(), "log")]
)
def test_the_margin_gap_that_closes_sets_the_axes(optimizer, scale):
    data = dc.TrainingSet([[2, 1], [1, 3], [-1, 0.5]], [1, 1, 0])
    method = dc.GD(0.5, 10**5, optimizer=optimizer)
    runs = dc.simulate(dc.Linear(), method, distribution=data, initialization=[0, 0])
    axes = dc.plot.margin(runs).axes.flat
    assert {(ax.get_xscale(), ax.get_yscale()) for ax in axes} == {(scale, "log")}


def test_many_small_steps_get_logarithmic_time_though_some_runs_level_off():
    data = dc.TrainingSet(
        [[-2, 3, -8], [0, 7, -4], [0, 8, -6], [6, 4, 3], [7, -5, 8]], [1] * 4 + [0]
    )
    optimizers = [dc.Plain(), dc.Normalized(), dc.Sign(), dc.Adam(epsilon=0)]
    method = dc.GD(dc.PowerSchedule(0.25, -0.5), 10**5, optimizer=optimizers)
    runs = dc.simulate(dc.Linear(), method, distribution=data, initialization=[0, 0, 0])
    assert dc.plot.convergence(runs, hue="optimizer").ax.get_xscale() != "linear"


def test_a_power_law_with_a_floor_does_not_pass_for_logarithmic():
    assert dc.plot.loss(log_of(TIME, 1 + 3 * TIME**-0.5)).ax.get_xscale() == "log"


@pytest.mark.parametrize(("log_time", "scale"), [(True, "log"), (False, "linear")])
def test_the_users_choice_stands(log_time, scale):
    assert dc.plot.loss(log_of(TIME, 1 / np.log(TIME)), log_time=log_time).ax.get_xscale() == scale


def test_axes_of_ones_own_that_share_a_scale_get_ticks_for_all():
    _, axes = plt.subplots(1, 2, sharey=True)
    for ax, power in zip(axes, (1, 0.05), strict=True):
        dc.plot.loss(log_of(TIME, TIME**-power), ax=ax)
    low, high = axes[0].get_ylim()
    ticks = [tick for tick in axes[0].get_yticks() if low <= tick <= high]
    assert max(ticks) >= 1e4 * min(ticks)
