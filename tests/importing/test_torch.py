"""Real PyTorch, where it is installed."""

import functools
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dirconv_xr as dc

torch = pytest.importorskip("torch")


def test_records_that_share_one_buffer_are_refused():
    w, history = torch.tensor([0.0, 1.0], requires_grad=True), []
    for _ in range(5):
        with torch.no_grad():
            w[0] += 1
        history.append(w.detach())
    for weights in (history, torch.stack(history)):
        with pytest.raises(ValueError, match=r"one buffer.*clone\(\)"):
            dc.from_weights(weights, [1, 0])


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_targets_and_starts_may_be_tensors(dtype):
    vector = torch.tensor([0.5, 0.75], dtype=getattr(torch, dtype), requires_grad=True)
    assert_allclose(
        dc.from_weights([[0.5, 0.75], [-0.75, 0.5]], vector).angle, [0, np.pi / 2], atol=1e-15
    )
    runs = dc.simulate(dc.Linear(), dc.Flow(1), initialization=vector, target=vector)
    assert "0.75" in runs.initialization_spec.item()


@pytest.mark.parametrize(
    "convert",
    [
        lambda rows: torch.nn.ParameterList(list(rows)),
        lambda rows: [torch.nn.Parameter(row[None]) for row in rows],
        lambda rows: rows.to(torch.float8_e4m3fn),
    ],
    ids=["ParameterList", "layers", "float8"],
)
def test_weights_as_pytorch_holds_them(convert):
    runs = dc.from_weights(convert(torch.tensor([[0.0, 1], [1, 1], [2, 0]])), [1, 0])
    assert_allclose(runs.angle, [np.pi / 2, np.pi / 4, 0])


def test_a_function_may_return_tensors_but_not_one_buffer():
    def train(seed, copy):
        w, weights, losses = torch.tensor([0.0, 1.0], requires_grad=True), [], []
        for _ in range(3):
            weights.append(w.clone() if copy else w.detach())
            losses.append(w.sum())
            with torch.no_grad():
                w[0] += 1
        return {"weights": weights, "loss": losses}

    runs = dc.from_function(
        train, {"copy": [True, False]}, time=range(3), target=[1, 0], outputs="loss"
    )
    copied = runs.sel(copy=True).compute()
    assert_allclose([copied.angle, copied.loss], [np.arctan2(1, range(3)), [1, 2, 3]])
    with pytest.raises(ValueError, match=r"copy=False, seed=0\) is the same buffer"):
        runs.compute()


@pytest.mark.slow
def test_a_global_seed_and_a_bound_network_give_each_run_a_fresh_start(tmp_path):
    def train(seed, network, optimizer):
        torch.manual_seed(seed)
        losses = []
        for _ in range(3):
            time.sleep(0.002)
            optimizer.zero_grad()
            (loss := network(torch.randn(4, 2)).square().mean()).backward()
            optimizer.step()
            losses.append(loss.item())
        return losses

    def bound(bias):
        network = torch.nn.Linear(2, 1)
        torch.nn.init.ones_(network.weight)
        torch.nn.init.constant_(network.bias, bias)
        optimizer = torch.optim.SGD(network.parameters(), lr=0.1)
        return functools.partial(train, network=network, optimizer=optimizer)

    for bias in (0, 1):
        options = {"time": range(3), "outputs": "loss", "seed": range(4), "store": tmp_path}
        runs = dc.from_function(bound(bias), {}, **options).compute(num_workers=4)
        assert_allclose(runs.loss, [bound(bias)(seed) for seed in range(4)])
