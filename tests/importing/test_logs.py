"""Tables as people log them."""

import io
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import dirconv_xr as dc
from dirconv_xr.analysis.sparse import final_log_gap

pytestmark = pytest.mark.filterwarnings("error")

N = np.arange(1000)
GAP = 0.5 * np.exp(-0.01 * N)
ONE = pd.DataFrame({"step": N, "gap": GAP})
TWO = pd.concat([ONE.assign(seed=0), ONE.assign(seed=1, gap=GAP**2)], ignore_index=True)
SMALL = pd.DataFrame(
    {"optimizer": name, "seed": seed, "step": n, "gap": 0.5 / (n + 1) ** k, "norm": 1.5 + n}
    | {"loss": 0.7 / (n + 2 + seed)}
    for k, name in enumerate(["adam", "sgd"], start=1)
    for seed in (0, 1)
    for n in range(4)
)


def arrival(runs):
    return dc.hitting_time(runs, 0.1).hit_time.values.tolist()


def read(text, **keywords):
    return pd.read_csv(io.StringIO(text), **keywords)


@pytest.mark.slow
@pytest.mark.parametrize(
    "columns",
    [
        {"learning_rate": 0.1 * 0.5 ** (N // 250)},
        {"phase": np.array(["warm", "fast", "slow", "end"])[N // 250]},
        {"learning_rate": 0.1 * 0.5 ** (N // 250), "phase": (N // 250).astype(str)},
        {"learning_rate": 0.1 * (1 + N % 50)},
        {"learning_rate": np.where(N % 100, np.nan, 0.1 / (1 + N))},
        {"batch_size": 2 ** (N // 400), "note": [f"row {n}" for n in N]},
        {"accuracy": [f"0,{n % 7}" for n in N]},
    ],
    ids="-".join,
)
def test_what_changes_as_a_run_goes_on_does_not_split_it(columns):
    assert arrival(dc.from_table(ONE.assign(**columns))) == 161
    both = TWO.assign(**{name: np.tile(values, 2) for name, values in columns.items()})
    xr.testing.assert_identical(dc.from_table(both), dc.from_table(TWO))


def test_a_schedule_is_told_from_the_sweep_around_it():
    rate = 0.5 ** (TWO.step // 250) / (1 + 2 * TWO.seed)
    frame = TWO.assign(optimizer=TWO.seed.map({0: "sgd", 1: "adam"}), learning_rate=rate)
    assert arrival(dc.from_table(frame.drop(columns="seed"))) == [46, 161]
    with pytest.raises(ValueError, match=r"begins only when.*dims=\['learning_rate'\]"):
        dc.from_table(frame.drop(columns=["seed", "optimizer"]))


@pytest.mark.slow
@pytest.mark.parametrize("order", ["step", "optimizer"])
def test_labels_that_take_turns_are_refused_until_dims_says_what_they_are(order):
    frame = ONE.assign(optimizer=np.where(N % 2, "adam", "sgd")).sort_values([order, "gap"])
    with pytest.raises(ValueError, match=r"pass dims=\['optimizer'\]; if not, dims=\[\]"):
        dc.from_table(frame)
    assert dc.from_table(frame, dims="optimizer").log_gap.count("time").values.tolist() == [500] * 2
    xr.testing.assert_identical(dc.from_table(frame, dims=[]), dc.from_table(ONE))


@pytest.mark.parametrize("time", [None, "time"])
@pytest.mark.parametrize("origin", [0, 1.7e9])
@pytest.mark.parametrize(
    ("column", "message"),
    [({"idx_rep": TWO.seed}, r"pass dims=\['idx_rep'\]"), ({}, "repeated within a run|goes back")],
)
def test_runs_are_not_fused_by_their_seconds(column, message, origin, time):
    frame = TWO.assign(time=origin + 0.37 * np.arange(2000), **column).drop(columns="seed")
    with pytest.raises(ValueError, match=message):
        dc.from_table(frame, time=time)


@pytest.mark.slow
@pytest.mark.parametrize("count", ["epoch", "Step", "iteration", "trainer/global_step"])
def test_seconds_that_restart_do_not_reorder_a_run(count):
    frame = pd.DataFrame({count: [1, 2, 3, 4], "time": [10, 20, 11, 21], "loss": [4, 3, 2, 1]})
    assert dc.from_table(frame).loss.to_series().to_dict() == {1: 4, 2: 3, 3: 2, 4: 1}
    with pytest.raises(ValueError, match="repeated within a run"):
        dc.from_table(frame.assign(**{count: [1, 2, 1, 2]}))
    for table, time in (frame, "time"), (frame.drop(columns=count), None):
        for dims in None, []:
            with pytest.raises(ValueError, match="the clock goes back"):
                dc.from_table(table, time=time, dims=dims)


def test_steps_that_restart_in_each_epoch_need_another_clock():
    frame = ONE.assign(epoch=N // 100, step=N % 100, samples=32 * N)
    with pytest.raises(ValueError, match=r"repeated within a run.*finer clock in time="):
        dc.from_table(frame)
    assert arrival(dc.from_table(frame, time="samples")) == 32 * 161


def test_runs_at_times_of_their_own_are_not_fused():
    frame = TWO.assign(time=TWO.step + TWO.seed / 3, fold=TWO.seed)[["time", "fold", "gap"]]
    with pytest.raises(ValueError, match=r"dims=\['fold'\]"):
        dc.from_table(frame)


@pytest.mark.slow
@pytest.mark.parametrize(
    "stamps",
    [
        1.7e9 + N / 4,
        pd.to_datetime(1.7e9 + N / 4, unit="s"),
        pd.to_datetime(1.7e9 + N / 4, unit="s").astype(str),
    ],
    ids=["unix", "dates", "text"],
)
def test_the_time_of_day_counts_from_the_first_row_and_yields_to_steps(stamps):
    frame = ONE.assign(time=stamps)
    assert arrival(dc.from_table(frame)) == 161
    assert arrival(dc.from_table(frame, time="time")) == pytest.approx(161 / 4)
    assert arrival(dc.from_table(frame.drop(columns="step"))) == pytest.approx(161 / 4)


def test_runs_that_follow_one_another_on_the_wall_clock_need_dims():
    frame = TWO.assign(time=1.7e9 + np.arange(2000), optimizer=TWO.seed.map({0: "a", 1: "b"}))
    frame = frame[["time", "optimizer", "gap"]]
    with pytest.raises(ValueError, match=r"pass dims=\['optimizer'\]"):
        dc.from_table(frame)
    assert arrival(dc.from_table(frame, dims="optimizer")) == [161, 46]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["numpy_nullable", "pyarrow", "category", "object", "str"])
def test_the_types_of_the_columns_do_not_matter(kind):
    if kind == "pyarrow":
        pytest.importorskip("pyarrow")
    clean = SMALL.assign(gap=SMALL.gap.mask(SMALL.index == 5))
    extension = kind in ("numpy_nullable", "pyarrow")
    frame = clean.convert_dtypes(dtype_backend=kind) if extension else clean.astype(kind)
    xr.testing.assert_identical(dc.from_table(frame), dc.from_table(clean))


def many_runs(count, steps):
    seed, step = np.divmod(np.arange(count * steps), steps)
    return pd.DataFrame({"seed": seed, "step": step, "gap": 0.9 ** (step + seed / count)})


@pytest.mark.slow
def test_columns_that_name_the_same_runs_make_one_dimension():
    frame = many_runs(200, 20)
    frame = frame.assign(name="run-" + frame.seed.astype(str), run_id=frame.seed.map(hex))
    runs = dc.from_table(frame.assign(host=frame.name + ".local"))
    assert dict(runs.sizes) == {"seed": 200, "time": 20}
    assert (runs.name.sel(seed=17), runs.run_id.sel(seed=17)) == ("run-17", "0x11")
    with pytest.raises(ValueError, match="8,000,000 cells for 200 runs; name in dims="):
        dc.from_table(frame, dims=["name", "run_id", "seed"])


@pytest.mark.slow
def test_runs_with_their_own_times_are_refused_before_they_take_memory():
    frame = many_runs(300, 200)
    frame = frame.assign(time=frame.step + frame.seed / 301).drop(columns="step")
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=r"times of their own.*time=.*interpolate"):
            dc.from_table(frame)
        assert tracemalloc.get_traced_memory()[1] < 20 * frame.memory_usage().sum()
    finally:
        tracemalloc.stop()


@pytest.mark.slow
def test_a_run_that_ends_in_blanks_has_ended_unless_it_is_said_to_have_diverged():
    wide = pd.DataFrame({"step": N, "long": GAP, "short": np.where(N < 600, GAP, np.nan)})
    frame = wide.melt("step", var_name="run", value_name="gap")
    xr.testing.assert_identical(dc.from_table(frame), dc.from_table(frame.dropna()))
    assert dc.from_table(frame).status.values.tolist() == ["ok", "ok"]
    assert dc.from_table(frame, missing="diverged").status.values.tolist() == ["ok", "diverged"]
    assert dc.from_table(wide, metrics=["long", "short"]).status == "ok"


def test_a_run_without_values_is_told_from_a_cell_without_a_run():
    frame = SMALL[4:].assign(gap=SMALL.gap.where(SMALL.index < 12)).drop(columns=["norm", "loss"])
    runs = dc.from_table(frame)
    assert runs.log_gap.count("time").values.tolist() == [[0, 4], [4, 0]]
    assert runs.has_run.values.tolist() == [[False, True], [True, True]]


@pytest.mark.parametrize("column", ["gap", "log_gap", "angle", "cosine", "loss"])
def test_infinity_is_a_divergence(column):
    frame = pd.DataFrame({"seed": [0, 0, 1, 1], "step": [0, 1] * 2, column: [0.5] * 3 + [np.inf]})
    runs = dc.from_table(frame)
    assert runs.status.values.tolist() == ["ok", "diverged"]


@pytest.fixture(scope="module")
def own_steps():
    rng = np.random.default_rng(0)
    steps = [np.sort(rng.choice(N[1:], 200, replace=False)) for _ in range(6)]
    parts = [{"seed": k, "step": n, "gap": GAP[n] / (1 + k)} for k, n in enumerate(steps)]
    return pd.concat(map(pd.DataFrame, parts))


def test_the_median_of_falling_runs_falls(own_steps):
    median = dc.plot.convergence(dc.from_table(own_steps)).ax.lines[0].get_ydata()
    assert np.isfinite(median).mean() > 0.95
    assert (np.diff(median[np.isfinite(median)]) < 0).all()


def test_each_run_is_analysed_on_its_own_records(own_steps):
    runs = dc.from_table(own_steps)
    exponents = dc.local_exponent(runs, "stretched").exponent
    assert_array_equal(exponents.count("time"), 200)
    alone = dc.local_exponent(dc.from_table(own_steps[own_steps.seed == 3]), "stretched").exponent
    assert_allclose(exponents.sel(seed=[3], time=alone.time), alone)
    assert_allclose(dc.fit_rate(runs, exponent=1).rate, 0.01)
    final = final_log_gap(runs)
    assert_allclose(final, np.log(own_steps.groupby("seed").gap.last()))


CSV = SMALL.to_csv(index=False)
HEADER, BODY = CSV.split("\n", 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "keywords"),
    [
        ("optimizer,Seed,Step,GAP,Norm, loss\n" + BODY, {}),
        (CSV.replace("sgd,1", "sgd ,1").replace("adam,0", "\u00a0adam,0"), {}),
        (CSV.replace(",", ", "), {}),
        (CSV.replace("\nsgd,0,0", "\n,,,,,\nsgd,0,0") + ",,,,,\n", {}),
        (CSV.replace("\n", ",,\n"), {}),
        (CSV.replace(",", ";").replace(".", ","), {"sep": ";"}),
        (CSV.replace("\nsgd,0,0", f"\n{HEADER}\nsgd,0,0"), {}),
        (CSV + BODY, {}),
        (SMALL.to_csv(), {}),
    ],
    ids=[
        "case",
        "labels",
        "spaces",
        "empty-rows",
        "empty-columns",
        "commas",
        "headers",
        "twice",
        "index",
    ],
)
def test_a_table_as_it_was_saved_reads_as_the_clean_one(text, keywords):
    found, clean = dc.from_table(read(text, **keywords)), dc.from_table(SMALL)
    xr.testing.assert_allclose(found, clean, rtol=1e-12)
    assert found.time.dtype == found.seed.dtype == np.int64


@pytest.mark.slow
@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (read(CSV.replace("0.125", "#DIV/0!", 1)), r"gap must hold numbers; row 3 .*'#DIV/0!'"),
        (ONE.assign(step=[f"{n:,}" for n in 10 * N]), "'1,000'.*thousands=','"),
        (read(CSV.replace(",", ";")), "sep=';'"),
        (read("Step;a - loss\n0;1\n1;0.5"), "sep=';'"),
        (read("sep=;\n" + CSV.replace(",", ";")), "skiprows="),
        (read("step;loss\n500;0,9\n1.000;0,5\n1.500;0,4", sep=";"), "goes back.*step=1.0"),
        (read("My runs,,,,,\n" + CSV), "skiprows="),
        (SMALL.assign(dimension=1), "dimension is taken for that of the inputs.*dims="),
        (SMALL.assign(dimension="wide"), "dimension is taken for that of the inputs.*dims="),
        (ONE.rename(columns={"gap": "accuracy"}), r"metrics= .*'accuracy'"),
        (ONE.rename(columns={"step": "Step"}).assign(STEP=1), "could each be step"),
        (ONE[["gap"]], "rename_axis"),
        (pd.concat([ONE, ONE[5:6].assign(gap=1)]), "repeated within a run: step=5"),
        (pd.concat([ONE, ONE[1:].assign(gap=1)]).sort_values("step"), "999 step"),
        (ONE.assign(global_step=10 * N), "count different steps; choose one with time="),
        (read("Step,a - loss,a - loss\n0,.9,.8\n1,.5,.4"), "two runs have the header 'a - loss'"),
        (read("step,loss,loss\n0,.9,.8\n1,.5,.4"), "two different columns are named 'loss'"),
        (read(CSV + "Total,4,24,3,48,3"), "the last row, 'Total', is no record"),
        (read(CSV + "Gesamt,4,24,1,48,3"), "only the last row has optimizer=Gesamt"),
        (pd.concat([ONE, ONE.mean().to_frame("mean").T]), "the last row, 'mean', is no record"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_cause_is_named(frame, message):
    with pytest.raises((ValueError, TypeError), match=message):
        dc.from_table(frame)


def test_labels_that_look_alike_need_dims():
    frame = SMALL.assign(optimizer=SMALL.optimizer.mask(SMALL.index < 4, "Adam"))
    with pytest.raises(ValueError, match=r"\['Adam', 'adam'\] look alike.*dims="):
        dc.from_table(frame)
    assert dc.from_table(frame, dims=["optimizer", "seed"]).sizes["optimizer"] == 3


def test_a_resumed_run_keeps_its_later_rows():
    frame = pd.concat([ONE[:700].assign(gap=lambda f: f.gap.where(f.step < 500, 1)), ONE[500:]])
    xr.testing.assert_identical(dc.from_table(frame), dc.from_table(ONE))


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["optimizer", "width", "teacher", "error", "imbalance", "loss_function"]
)
def test_a_name_that_these_runs_do_not_use_stays_the_users(name):
    stated = {"model": dc.Linear(), "method": dc.GD(0.1, 3), "distribution": dc.Sphere()}
    frame = SMALL.rename(columns={"optimizer": name})
    runs = dc.from_table(frame, **stated)
    assert runs.log_gap.dims == (name, "seed", "time")
    with pytest.warns(UserWarning, match="stray"):  # The rows are made up.
        assert dc.check(runs, "theorem1").sizes[name] == 2
    xr.testing.assert_identical(dc.from_table(ONE.assign(**{name: 3})), dc.from_table(ONE))
    assert_array_equal(dc.from_table(ONE.assign(**{name: GAP}), metrics=name)[name], GAP)


LIGHTNING = """epoch,lr-SGD,step,test_loss,train/loss,val_loss
,0.1,0,,,
0,,49,,0.9,
0,,99,,0.7,
0,,99,,,0.8
,0.05,100,,,
1,,149,,0.6,
1,,199,,0.5,
1,,199,,,0.65
2,,249,,0.45,
2,,250,0.7,,
"""
KERAS = """epoch,accuracy,learning_rate,loss,val_loss
0,0.6,0.1,0.9,NA
1,0.7,0.1,0.7,0.8
2,0.8,0.05,0.6,NA
3,0.9,0.05,0.5,0.65
4,0.9,0.02,0.4,NA
"""
TENSORBOARD = "Wall time,Step,Value\n1700000000.5,99,0.8\n1700000003.25,199,0.65\n"
TAGS = """run,tag,step,value,wall_time
a,val_loss,99,0.8,1700000000.5
a,lr,0,0.1,1700000000.1
a,val_loss,199,0.65,1700000003.25
a,lr,300,0.1,1700000009.1
"""
MLFLOW = """run_id,key,value,step,timestamp
9f2c,val_loss,0.65,199,1700000003250
9f2c,val_loss,0.8,99,1700000000500
9f2c,accuracy,0.9,250,1700000004000
"""
WANDB_HISTORY = """,_step,_runtime,_timestamp,train/loss,val_loss
0,49,1.5,1700000001.5,0.9,
1,99,2.5,1700000002.5,0.7,0.8
2,149,3.5,1700000003.5,0.6,
3,199,4.5,1700000004.5,0.5,0.65
4,249,5.5,1700000005.5,0.4,
"""
TRAINER_STATE = [
    {"epoch": 0.5, "learning_rate": 0.1, "loss": 0.9, "grad_norm": 2.0, "step": 49},
    {"epoch": 1.0, "learning_rate": 0.2, "loss": 0.7, "grad_norm": 1.5, "step": 99},
    {"epoch": 1.0, "eval_loss": 0.8, "eval_runtime": 0.3, "step": 99},
    {"epoch": 2.0, "learning_rate": 0.1, "loss": 0.5, "grad_norm": 1.0, "step": 199},
    {"epoch": 2.0, "eval_loss": 0.65, "eval_runtime": 0.3, "step": 199},
    {"epoch": 2.0, "train_loss": 0.7, "train_runtime": 9.0, "step": 199},
]
WANDB_CHART = """\
"Step","sun-1 - val_loss","sun-1 - val_loss__MIN","sun-1 - val_loss__MAX"
"99","0.8","0.8","0.8"
"199","0.65","0.65","0.65"
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "metric", "times"),
    [
        (LIGHTNING, "val_loss", [99, 199]),
        (KERAS, "val_loss", [1, 3]),
        (TENSORBOARD, "value", [99, 199]),
        (TAGS, "val_loss", [99, 199]),
        (MLFLOW, "val_loss", [99, 199]),
        (WANDB_HISTORY, "val_loss", [99, 199]),
        (WANDB_CHART, "val_loss", [99, 199]),
        ("epoch,a - _step,a - loss\n1,10,.8\n2,20,.65", "loss", [1, 2]),
        (pd.DataFrame(TRAINER_STATE).to_csv(), "eval_loss", [99, 199]),
    ],
    ids=[
        "lightning",
        "keras",
        "tensorboard",
        "tags",
        "mlflow",
        "history",
        "chart",
        "by-epoch",
        "hf",
    ],
)
def test_the_exports_of_trackers(text, metric, times):
    runs = dc.from_table(read(text), metrics=metric).squeeze()
    assert runs[metric].dropna("time").to_series().to_dict() == dict(
        zip(times, [0.8, 0.65], strict=True)
    )
    assert runs.status == "ok"


def test_sparse_quantities_share_their_records_and_survive_a_file(tmp_path):
    frame = pd.concat([read(LIGHTNING).assign(seed=seed) for seed in (0, 1)], ignore_index=True)
    frame.loc[(frame.seed == 1) & (frame.step > 99), ["train/loss", "val_loss"]] = np.nan
    runs = dc.from_table(frame, metrics=["train/loss", "val_loss", "test_loss"], missing="diverged")
    assert runs.sel(seed=0, time=99)[["train_loss", "val_loss"]].to_dataarray().values.tolist() == [
        0.7,
        0.8,
    ]
    assert runs.status.values.tolist() == ["ok", "diverged"]
    dc.save(runs, tmp_path / "log.nc")
    with dc.load(tmp_path / "log.nc") as loaded:
        xr.testing.assert_identical(dc.merge([loaded.sel(seed=[1]), runs.sel(seed=[0])]), runs)
    with pytest.raises(ValueError, match=r"gap_of\(runs, 'train_loss'\)"):
        dc.fit_rate(runs)


def test_a_chart_of_several_runs():
    runs = dc.from_table(read("Step,a - 1 - loss,b - loss\n0,0.9,0.8\n1,,0.7\n2,0.5,\n"))
    assert (runs.status == "ok").all()
    loss = runs.loss
    assert loss.run.values.tolist() == ["a - 1", "b"]
    assert_array_equal(loss, [[0.9, np.nan, 0.5], [0.8, 0.7, np.nan]])


@pytest.mark.slow
@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.data())
def test_every_row_lands_in_its_own_cell(data):
    labels = st.tuples(st.sampled_from(["sgd", "adam", "lion"]), st.integers(0, 2))
    steps = st.sets(st.integers(1, 30), min_size=1, max_size=6)
    logged = data.draw(st.dictionaries(labels, steps, min_size=1))
    rows = [(*run, step) for run, own in logged.items() for step in (0, *own)]
    frame = pd.DataFrame(data.draw(st.permutations(rows)), columns=["optimizer", "seed", "step"])
    frame["loss"] = 1.0 + frame.index
    found = dc.from_table(frame).loss.to_series().dropna()
    assert found.to_dict() == frame.set_index(["optimizer", "seed", "step"]).loss.to_dict()


def test_two_runs_in_one_file_are_refused_though_they_share_no_step():
    frame = pd.concat([ONE[::20], ONE[7::20].assign(gap=lambda f: f.gap**2)])
    with pytest.raises(ValueError, match=r"start again within a run, at step=7\b.*dims="):
        dc.from_table(frame)
    with pytest.raises(ValueError, match="at seed=1, step=7"):
        dc.from_table(pd.concat([ONE.assign(seed=0), frame.assign(seed=1)]))


@pytest.mark.slow
@pytest.mark.parametrize(
    "frame",
    [
        ONE[::-1],
        ONE.sample(frac=1, random_state=0),
        ONE.iloc[np.roll(N, 500)],
        ONE.iloc[[0, 2, 1, *N[3:]]],
    ],
    ids=["reversed", "shuffled", "parts", "late"],
)
def test_rows_that_are_only_out_of_order_are_sorted(frame):
    xr.testing.assert_identical(dc.from_table(frame), dc.from_table(ONE))


def test_the_last_run_of_a_chart_may_have_only_one_record():
    runs = dc.from_table(read("Step,a - loss,b - loss\n1,.9,.8\n2,.5,"))
    assert_array_equal(runs.loss, [[0.9, 0.5], [0.8, np.nan]])
    assert runs.status.values.tolist() == ["ok", "ok"]
