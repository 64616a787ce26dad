"""The findings on one screen."""

import re

import numpy as np
import pandas as pd
import pytest
from separable import X, Y

import dirconv_xr as dc
from dirconv_xr.cli import answer
from dirconv_xr.reporting.findings import findings_of
from dirconv_xr.summary.groups import Options, rates_of
from dirconv_xr.summary.margin_group import margin_groups

STEPS = np.unique(np.geomspace(1, 10**5, 80).round())


def logged(names):
    """The findings of a log in which the nth loss falls with the power 1 + n/100."""
    parts = (
        pd.DataFrame({"model": name, "step": STEPS, "loss": STEPS ** -(1 + number / 100)})
        for number, name in enumerate(names)
    )
    runs = dc.gap_of(dc.from_table(pd.concat(parts), dims=["model"]), "loss")
    return findings_of({"rates": rates_of(runs, Options()).compute()})


@pytest.fixture
def shown(capsys):
    def lines(found):
        answer.show(found)
        printed = capsys.readouterr().out.splitlines()
        assert len(printed) <= answer.HEIGHT
        assert max(map(len, printed)) <= answer.WIDTH
        return " ".join(" ".join(printed).split())

    return lines


def test_a_log_gets_its_rate_and_nothing_on_claims(shown):
    text = shown(logged(["a", "b"]))
    assert "b Slope 1.01, steady. It follows the power law with the exponent 1.01" in text
    assert "laim" not in text


@pytest.mark.slow
@pytest.mark.parametrize("count", [11, 101])
def test_cases_that_do_not_fit_are_spoken_of_together(shown, count):
    text = shown(logged([f"model {number}" for number in range(count)]))
    low, high = re.search(rf"Slope (\S+) to (\S+) in {count} cases", text).groups()
    assert (float(low), float(high)) == pytest.approx((1, 1 + (count - 1) / 100))


def test_labels_stay_text(shown):
    text = shown(logged(["[red]{{ 1 + 1 }}", "\x1b[2J\nb", "long " * 30]))
    assert "[red]{{ 1 + 1 }}" in text
    assert "\x1b" not in text


def test_on_a_training_set_the_answer_is_the_margin(shown):
    method = dc.GD(dc.PowerSchedule(0.5, -0.5), 10**4, optimizer=[dc.Normalized(), dc.Sign()])
    runs = dc.simulate(dc.Linear(), method, distribution=dc.TrainingSet(X, Y)).compute()
    text = shown(findings_of({"rates": rates_of(runs, Options())} | margin_groups(runs, 0.95)))
    assert "normalized Approaches the ℓ2 margin" in text
    assert "sign Approaches the ℓ∞ margin" in text
    assert "cos θ" not in text
