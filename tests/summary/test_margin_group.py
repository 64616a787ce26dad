"""When a gap that is not far below the others is named."""

import pytest
from separable import X, Y

import dirconv_xr as dc
from dirconv_xr.summary.margin_group import margin_groups

pytestmark = pytest.mark.slow


def test_adam_with_epsilon_is_seen_to_turn_to_l2_once_the_other_gaps_level_off():
    method = dc.GD(dc.PowerSchedule(0.25, -0.5), 10**6, optimizer=dc.Adam())
    runs = dc.simulate(
        dc.Linear(), method, distribution=dc.TrainingSet(X, Y), initialization=[0, 0, 0]
    ).compute()
    found = margin_groups(runs, 0.95)["margins"]
    assert found.final_gap.sel(margin_norm="l2") > found.final_gap.sel(margin_norm="linf") / 3
    assert found.margin_norm[found.approached].values.tolist() == ["l2"]
    assert not margin_groups(runs.sel(margin_norm="l2"), 0.95)["margins"].approached.any()
