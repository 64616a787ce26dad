"""When a gap that is not far below the others is named."""

import numpy as np
import pytest
from separable import X, Y

import dirconv_xr as dc
from dirconv_xr.summary.margin_group import margin_groups

pytestmark = pytest.mark.slow


def test_a_diagonal_network_near_its_large_start_is_not_credited_with_l2():
    start = dc.EqualStart(10)
    runs = dc.simulate(
        dc.Diagonal(), dc.Flow(1e20), distribution=dc.TrainingSet(X, Y), initialization=start
    ).compute()
    found = margin_groups(runs, 0.95)["margins"]
    # By the gaps alone it would be: its limit is ℓ1, but it still trains as a linear model does.
    l1, l2, linf = found.final_gap.values
    assert 3 * l2 < np.minimum(l1, linf)
    assert 1 / 3 < found.norm_exponent.sel(margin_norm="l2") < 2
    assert not found.approached.any()


def test_adam_with_epsilon_is_seen_to_turn_to_l2_once_the_other_gaps_level_off():
    method = dc.GD(dc.PowerSchedule(0.25, -0.5), 10**6, optimizer=dc.Adam())
    runs = dc.simulate(
        dc.Linear(), method, distribution=dc.TrainingSet(X, Y), initialization=[0, 0, 0]
    ).compute()
    found = margin_groups(runs, 0.95)["margins"]
    assert found.final_gap.sel(margin_norm="l2") > found.final_gap.sel(margin_norm="linf") / 3
    assert found.margin_norm[found.approached].values.tolist() == ["l2"]
    assert not margin_groups(runs.sel(margin_norm="l2"), 0.95)["margins"].approached.any()
