import gc
import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import sparse
from sklearn import datasets

from dirconv_xr.analysis import margins
from dirconv_xr.problem import max_margin
from dirconv_xr.problem.distributions import Distribution
from dirconv_xr.problem.training_set import TrainingSet

X = np.array([[2.0, 1], [1, 3], [-1, 0], [0, -2]])
Y = np.array([1, 1, -1, -1])
FRAME = pd.DataFrame(X, columns=["a", "b"], index=[10, 11, 12, 13])


@pytest.mark.parametrize(
    ("inputs", "labels"),
    [
        (X.tolist(), [1, 1, 0, 0]),
        (np.asfortranarray(X, dtype="float32"), Y > 0),
        (np.where(X == 0, -0.0, X), Y[:, None]),
        (sparse.csr_array(X), ["yes", "yes", "no", "no"]),
        (FRAME, pd.Series(Y, index=FRAME.index)),
        (FRAME.convert_dtypes(), pd.DataFrame({"y": Y}).convert_dtypes()),
        (
            FRAME,
            pd.Series(pd.Categorical(["high"] * 2 + ["low"] * 2, ["low", "high"], ordered=True)),
        ),
        (xr.DataArray(X.T, dims=("feature", "point")), xr.DataArray(Y, dims="point")),
        (FRAME.to_xarray(), Y),
    ],
)
def test_every_spelling_is_one_set(inputs, labels):
    data = TrainingSet(inputs, labels)
    assert data == TrainingSet(X, Y)
    assert data.inputs.flags.c_contiguous
    np.testing.assert_array_equal(data.inputs, X)
    np.testing.assert_array_equal(data.labels, Y)


@pytest.mark.slow
def test_tensors():
    torch = pytest.importorskip("torch")
    inputs = torch.tensor(X, dtype=torch.bfloat16, requires_grad=True)
    assert TrainingSet(inputs, torch.tensor(Y)) == TrainingSet(X, Y)


def test_many_classes_are_numbered_in_order():
    iris = datasets.load_iris(as_frame=True)
    data = TrainingSet(iris.data, iris.target_names[iris.target])
    assert data.classes == ("setosa", "versicolor", "virginica")
    assert (data.sample_size, data.dimension, data.outputs) == (150, 4, 3)
    np.testing.assert_array_equal(data.labels, iris.target)


@pytest.mark.parametrize(
    ("inputs", "labels", "message"),
    [
        (FRAME.mask(FRAME == 3), Y, r"missing value \(NaN\) in row 11, column 'b'"),
        (
            FRAME.convert_dtypes().mask(FRAME == 3),
            Y,
            r"missing value \(NaN\) in row 11, column 'b'",
        ),
        (np.ma.masked_equal(X, 3), Y, "missing value .* in row 1, column 1"),
        (np.where(X == -2, np.inf, X), Y, "inf in row 3, column 1"),
        (FRAME.assign(c=[1, 2, "?", 4]), Y, "column 'c' has '\\?' in row 12"),
        (FRAME.assign(c=pd.Timestamp("2020-01-01")), Y, "column 'c' has '2020"),
        (X + 1j, Y, "real numbers"),
        ([[1, 2], [3]], [0, 1], "row 1 has 1 entries"),
        (X[:, 0], Y, r"shape \(4,\)"),
        (np.ones((4, 2, 2)), Y, "reshape"),
        ("data.csv", Y, "X must be a table"),
        (0 * X, Y, "greatest entry"),
        (np.broadcast_to(1.0, (2**20, 2**9)), Y, "the limit is 268,435,456"),
        (X, Y[:3], "4 rows, but y has 3"),
        (X, [1, 1, 1, 1], "one class, 1,"),
        (X, [1, None, 0, 0], "no label in row 1"),
        (X, ["a", "b", " ", "b"], "no label in row 2"),
        (X, [1, "1", 0, 0], "row 1 has '1'"),
        (X, [0.1, 0.2, 0.3, 0.4], "must name classes"),
        (X, np.eye(4), "one-hot"),
        (FRAME, pd.Series(Y, index=FRAME.index[::-1]), "different orders"),
    ],
)
def test_bad_data_is_named(inputs, labels, message):
    with pytest.raises((ValueError, TypeError), match=message):
        TrainingSet(inputs, labels)


@pytest.mark.parametrize(
    "labels",
    [
        datasets.load_diabetes().target,
        np.random.default_rng(0).integers(18, 80, 5000),
        np.random.default_rng(0).poisson(5, 500),
        np.arange(50),
        np.repeat([0.5, 1, 1.5], 5),
    ],
    ids=["diabetes", "ages", "counts", "ids", "doses"],
)
def test_a_quantity_is_refused_until_it_is_declared_to_be_classes(labels):
    inputs = np.ones((len(labels), 2))
    with pytest.raises(ValueError, match=r"may be a quantity.*as text.*Categorical"):
        TrainingSet(inputs, labels)
    for declared in (
        pd.Categorical(labels),
        pd.Series(labels, dtype="category"),
        labels.astype(str),
    ):
        assert TrainingSet(inputs, declared).outputs == len(set(labels))


@pytest.mark.parametrize(
    "labels", [[3, 5, 8], [-1.0, 0.0, 1.0], [*range(10)], [*range(100)] * 2, [*range(1, 27)] * 9]
)
def test_numbers_of_classes_are_taken(labels):
    assert TrainingSet(np.ones((len(labels), 2)), labels).classes == tuple(sorted(set(labels)))


@pytest.mark.parametrize("classes", [("-1", "+1"), ("-", "+"), ("2", "10"), ("neg", "pos")])
def test_text_labels_keep_the_order_that_they_spell(classes):
    data = TrainingSet(np.eye(2), classes[::-1])
    assert (data.classes, data.labels.tolist()) == (classes, [1, -1])


def test_the_set_is_a_copy():
    inputs = X + 0.5
    data = TrainingSet(inputs, Y)
    inputs[0, 0] = 9
    assert data.inputs[0, 0] == 2.5
    assert data != TrainingSet(inputs, Y) != TrainingSet(inputs, -Y)


@pytest.mark.slow
def test_json_names_the_data_and_a_pickle_holds_it():
    data = TrainingSet(X + 0.25, Y)
    text, pickled = data.to_json(), pickle.dumps(data)
    assert Distribution.from_json(text).inputs is data.inputs
    del data
    gc.collect()
    named = Distribution.from_json(text)
    assert (named.runnable, named.sample_size, named.dimension) == (False, 4, 2)
    with pytest.raises(ValueError, match="not at hand"):
        named.max_margin()
    assert pickle.loads(pickled) == named
    np.testing.assert_array_equal(pickle.loads(pickled).inputs, X + 0.25)


def test_a_margin_is_solved_once_for_all_threads_and_copies(monkeypatch):
    calls, solve = [], max_margin.solve

    def slowly(*arguments):
        calls.append(arguments[3])
        time.sleep(0.02)
        return solve(*arguments)

    monkeypatch.setattr(max_margin, "solve", slowly)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: TrainingSet(X + 0.125, Y).max_margin("l1"), range(4)))
    assert calls == ["l2", "l1"]


def test_max_margin_as_a_dataset():
    found = margins.max_margin(np.eye(3), ["a", "b", "c"])
    assert found.margin.item() == pytest.approx(0.5**0.5)
    np.testing.assert_allclose(found.direction.sel(label="b"), np.array([-1, 2, -1]) / 18**0.5)
    assert found.support.values.tolist() == [0, 1, 2]
    mixed = margins.max_margin([[1, 1], [2, 2]], [0, 1], "linf")
    assert np.isnan(mixed.margin)
    assert "no plane" in mixed.reason.item()
