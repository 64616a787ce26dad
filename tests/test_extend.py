"""Users' own classes: in a notebook, defined again, under our names, and on a worker."""

import sys
import types

import distributed
import numba
import numpy as np
import processes
import pytest
from scipy import stats

import dirconv_xr as dc
from dirconv_xr.compiling.jit import kernel
from dirconv_xr.dataset import decoding
from dirconv_xr.problem import setting  # noqa: F401  (our own kinds must outlast a notebook)
from dirconv_xr.problem.activations import activate
from dirconv_xr.problem.optimizer import transform
from dirconv_xr.values import value

S = {"initialization": [0.6, -0.8], "target": [0, 1]}
PAIR = dc.Pair([0.6, -0.8], [1, 0.5])
IMPORTS = """
import math
from typing import Annotated
import numpy as np
import dirconv_xr as dc
from dirconv_xr import extend
"""
STEADY = """
class Steady(extend.Schedule):
    def formula(self, step):
        return np.full(step.shape, RATE)
"""
RELU = """
class Relu(extend.Activation):
    def activate(self, z):
        slope = 1.0 if z > 0 else SLOPE
        return slope * z, slope
"""
ONE_OF_EACH = """
class Shell(extend.Spherical):
    radius: Annotated[float, extend.POSITIVE] = 1.0

    def stretch(self, dimension):
        return self.radius

class Cube(extend.Distribution):
    def sample(self, rng, size, dimension):
        return rng.uniform(-1, 1, (size, dimension))

class Halving(extend.Schedule):
    first: float

    def formula(self, step):
        return self.first * 0.5**step

class Corner(extend.VectorStart):
    def weights(self, rng, dimension):
        return rng.uniform(1, 2, dimension)

def step_at_zero(z, left):
    return 1.0 if z > 0 else left

class Leaky(extend.Activation):
    slope: float

    def activate(self, z):
        return step_at_zero(z, self.slope) * z, step_at_zero(z, self.slope)
"""
# Momentum(BETA), the labels of LogisticTeacher(SHARPNESS) and the squared loss.
TRAINING = """
def blend(old, new):
    return BETA * old + new

class Heavy(extend.Optimizer):
    slots, rotation_invariant = 1, True

    def transform(self, gradient, state, step):
        velocity = blend(state[0], gradient)
        for i in range(gradient.size):
            state[0, i] = gradient[i] = velocity[i]

class Hesitant(extend.Teacher):
    def flip_probability(self, distance):
        return 0.5 - 0.5 * math.tanh(SHARPNESS * distance / 2)

class Power(extend.LossFunction):
    exponent: int

    def evaluate(self, z):
        return (1 - z) ** self.exponent / self.exponent, -((1 - z) ** (self.exponent - 1))

BETA, SHARPNESS = 0.5, 2.0
"""


@pytest.fixture
def notebook(monkeypatch):
    """Run cells in a fresh ``__main__`` without a file, and forget their classes afterwards."""
    main = types.ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", main)
    monkeypatch.setattr(value, "_CLASSES", list(value._CLASSES))

    def cell(code):
        exec(code, vars(main))
        return main

    cell(IMPORTS)
    return cell


def descent(rate, **keywords):
    return dc.simulate(dc.Linear(), dc.GD(rate, 100), **S | keywords)


@kernel
def lean_step(record, gradient, state, step):
    transform(record, gradient, state, step)


def optimizer(body, base="extend.Optimizer"):
    return f"class Own({base}):\n def transform(self, gradient, state, step): {body}\nown = Own()"


def training(optimizer, teacher, loss_function, **keywords):
    method = dc.SGD(0.1, 4, 30, weight_decay=0.1, optimizer=optimizer)
    parts = {"teacher": teacher, "loss_function": loss_function}
    return dc.simulate(dc.Linear(2), method, seed=range(2), **S | parts | keywords)


def assert_same_numbers(found, expected):
    for name in ("angle", "norm", "loss", "flow_time"):
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-9, equal_nan=False)


@pytest.mark.slow
@pytest.mark.parametrize(
    "edits",
    [
        [STEADY.replace("RATE", rate) for rate in ("0.05", "0.5")],
        [f"RATE = 0.05{STEADY}", "RATE = 0.5"],
        [f"def rate(): return 0.05{STEADY.replace('RATE', 'rate()')}", "def rate(): return 0.5"],
        ["RATES = [0.05]" + STEADY.replace("RATE", "RATES[0]"), "RATES[0] = 0.5"],
        [
            "import types; config = types.SimpleNamespace(rate=0.05)"
            + STEADY.replace("RATE", "config.rate"),
            "config.rate = 0.5",
        ],
        [
            "class Config: rate = 0.05" + STEADY.replace("RATE", "Config.rate"),
            "Config.rate = 0.5",
        ],
        [
            "import pandas; table = pandas.Series([0.05])" + STEADY.replace("RATE", "table[0]"),
            "table *= 10",
        ],
        [
            "from scipy.stats import norm; law = norm(0.05)" + STEADY.replace("RATE", "law.mean()"),
            "law = norm(0.5)",
        ],
        [
            "import jax.numpy as jnp; rates = jnp.array([1])"
            + STEADY.replace("RATE", "int(rates[0]) / 20"),
            "rates *= 10",
        ],
        [
            "from types import SimpleNamespace as N; config = N(train=N(lr=0.05))"
            + STEADY.replace("RATE", "config.train.lr"),
            "config.train.lr = 0.5",
        ],
        [
            "class Helper:\n def rate(self): return 0.05\nhelper = Helper()"
            + STEADY.replace("RATE", "helper.rate()"),
            "Helper.rate = lambda self: 0.5",
        ],
        [
            "import optax; rates = optax.constant_schedule(0.05)"
            + STEADY.replace("RATE", "rates(0)"),
            "rates = optax.constant_schedule(0.5)",
        ],
        ["pick = np.minimum" + STEADY.replace("RATE", "pick(0.05, 0.5)"), "pick = np.maximum"],
        [
            "from statistics import median_low as pick"
            + STEADY.replace("RATE", "pick([0.05, 0.5])"),
            "from statistics import median_high as pick",
        ],
    ],
    ids=lambda edits: edits[1].strip()[:24],
)
def test_an_edited_schedule_runs_as_it_is_now_even_with_a_store(notebook, edits, tmp_path):
    for cell, rate in zip(edits, (0.05, 0.5), strict=True):
        runs = descent(notebook(cell).Steady(), store=tmp_path).compute()
        assert_same_numbers(runs, descent(rate))
        assert_same_numbers(dc.population(runs, "gd"), runs)


def test_a_value_that_is_older_than_an_edit_runs_as_it_is_now(notebook, tmp_path):
    method = dc.GD({"mine": notebook(f"RATE = 0.05{STEADY}").Steady()}, 100)
    for rate in (0.05, 0.5):
        notebook(f"RATE = {rate}")
        runs = dc.simulate(dc.Linear(), method, store=tmp_path, **S)
        assert_same_numbers(runs.isel(learning_rate=0), descent(rate))


def test_lazy_runs_refuse_to_follow_an_edit(notebook, tmp_path):
    lazy = descent(notebook(f"RATE = 0.05{STEADY}").Steady(), store=tmp_path)
    notebook("RATE = 0.5")
    with pytest.raises(ValueError, match="RATE has changed since these lazy runs"):
        lazy.compute()
    notebook("RATE = 0.05")
    assert_same_numbers(lazy, descent(0.05))


def test_what_a_class_changes_as_it_runs_is_no_edit(notebook):
    logging = ONE_OF_EACH.replace("return rng", "return drawn.append(1) or rng")
    own = notebook("drawn = []" + logging)
    keywords = {"distribution": own.Cube(), "seed": range(6), "chunks": {"seed": 1}}
    runs = dc.simulate(dc.Linear(), dc.SGD(0.1, 4, 9), **keywords)
    first = runs.angle.values
    own.drawn.clear()
    assert (runs.angle.values == first).all()


def test_a_class_that_cannot_be_fingerprinted_runs_but_is_refused_a_store(notebook, tmp_path):
    cell = "import threading; lock = threading.Lock()" + STEADY.replace("RATE", "lock and 0.05")
    assert_same_numbers(descent(notebook(cell).Steady()), descent(0.05))
    with pytest.raises(ValueError, match=r"whether Steady has changed.*lock"):
        descent(notebook(cell).Steady(), store=tmp_path)


def test_runs_with_the_shorter_hash_of_format_2_can_be_analysed(notebook):
    runs = descent(notebook(STEADY.replace("RATE", "0.05")).Steady()).compute()
    runs["learning_rate_spec"] = '{"$definition":"0123456789ab","kind":"steady"}'
    with pytest.warns(UserWarning, match="Steady may not be the one"):
        assert_same_numbers(dc.population(runs, "gd"), runs)


def test_a_variable_that_is_named_like_an_attribute_is_no_edit(notebook):
    before = notebook(f"shape = 1; RATE = 0.05{STEADY}").Steady()
    assert notebook("shape = 2").Steady() == before


def test_a_cell_that_is_run_again_keeps_its_stored_runs(notebook, simulated, tmp_path):
    for _ in range(2):
        descent(notebook(STEADY.replace("RATE", "0.05")).Steady(), store=tmp_path).compute()
    assert len(simulated) == 1


def test_earlier_runs_keep_the_class_that_made_them(notebook):
    earlier = descent(notebook(STEADY.replace("RATE", "0.05")).Steady())
    notebook(STEADY.replace("RATE", "0.5"))
    assert_same_numbers(earlier, descent(0.05))
    assert_same_numbers(dc.population(earlier, "gd"), descent(0.05))


def test_a_file_says_that_its_class_is_missing_or_has_changed(notebook, tmp_path):
    dc.save(descent(notebook(STEADY.replace("RATE", "0.05")).Steady()), tmp_path / "runs.nc")
    value._CLASSES.pop()  # As after a restart.
    with dc.load(tmp_path / "runs.nc") as runs:
        assert_same_numbers(runs, descent(0.05))
        with pytest.raises(ValueError, match=r"'steady'.* define or import its class"):
            dc.population(runs)
        notebook(STEADY.replace("RATE", "0.5"))
        with pytest.warns(UserWarning, match=r"Steady may not be the one"):
            dc.population(runs)


def test_tidying_a_distribution_keeps_its_draws(notebook):
    def sgd(cell):
        inputs = notebook(cell).Cube()
        return dc.simulate(dc.Linear(), dc.SGD(0.1, 4, 9), distribution=inputs, **S).compute()

    tidied = ONE_OF_EACH.replace("(size, dimension))", "size=[size, dimension])")
    assert tidied != ONE_OF_EACH
    assert_same_numbers(sgd(ONE_OF_EACH), sgd(tidied))


def test_a_class_with_one_of_our_names_replaces_nothing(notebook):
    own = notebook("""
class Sphere(extend.Spherical):
    radius: float = 1.0

    def stretch(self, dimension):
        return 10 * self.radius
""").Sphere(3)
    both = descent(0.1, distribution={"ours": dc.Sphere(3), "theirs": own})
    assert dc.population(both).c0.values == pytest.approx([3, 30])
    assert dc.Sphere.from_data({"kind": "sphere", "radius": 3}) == dc.Sphere(3)
    with pytest.raises(ValueError, match=r"repeats 'sphere\(radius=3\)'"):
        descent(0.1, distribution=[dc.Sphere(3), own])


def test_an_activation_with_one_of_our_names_stays_outside_the_papers_setting(notebook):
    own = notebook(RELU.replace("SLOPE", "0.5")).Relu()
    for activation, departures in [(own, ["activation"]), ("relu", [])]:
        runs = dc.simulate(dc.TwoNeuron(activation), dc.GD(0.1, 20), initialization=PAIR)
        found = decoding.settings(dc.population(runs)).item()
        assert (found.activation, list(found.departures)) == (activation, departures)


def test_a_kernel_is_compiled_again_for_an_edited_activation(notebook):
    kernel = numba.njit(lambda record: activate(record, -1.0))
    cells = [RELU.replace("SLOPE", "0.25"), f"SLOPE = 0.5{RELU}", "SLOPE = 0.75"]
    assert [kernel(notebook(cell).Relu().record)[1] for cell in cells] == [0.25, 0.5, 0.75]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("class Momentum(dc.SGD):\n beta: float = 0.9\nMomentum(0.1, 1, 5)", "extend.Optimizer"),
        ("class Biased(dc.Linear):\n bias: float = 1.0\nBiased()", "Biased cannot be run"),
        ("class Odd(extend.Schedule):\n table: list", "type of the field table must be float"),
        (f"{ONE_OF_EACH}\nShell(-1)", "radius must be a finite number above 0"),
        (
            "class Slow(extend.Activation):\n def activate(self, z): return open(z), 1.0\nSlow()",
            "Slow.activate cannot be compiled",
        ),
        (
            "class Bare(extend.Activation):\n def activate(self, z): return z\nBare()",
            r"Bare.activate must return",
        ),
        (optimizer("return gradient / 2"), "must return nothing, and work in place"),
        (optimizer("gradient[0] = 0.0; gradient = gradient / 2"), r"write `gradient\[:\] = "),
        (optimizer("state[0, 0] = 1.0"), "set slots in the class"),
        (optimizer("gradient[0] = 0.0", "dc.Momentum"), "set rotation_invariant = False"),
        (
            "class Sure(extend.Teacher):\n def flip_probability(self, d): return d\nSure()",
            "probability from 0 to 0.5; got 0.56",
        ),
        (
            "class Up(extend.LossFunction):\n def evaluate(self, z): return -z, 1.0\nUp()",
            "gives the slope 1, and its values have the slope -1",
        ),
        (
            "class Rate(extend.Schedule):\n label: str\n def formula(self, step): return 1",
            "'label' is taken",
        ),
        (
            STEADY.replace("RATE", "-1") + "dc.simulate(dc.Linear(), dc.GD(Steady(), 5))",
            "rates of 0 or more; got -1",
        ),
    ],
    ids=lambda text: "" if "\n" in text else text,
)
def test_what_cannot_run_as_written_is_refused(notebook, cell, message):
    with pytest.raises((TypeError, ValueError), match=message):
        notebook(cell)


@pytest.mark.filterwarnings("error::UserWarning")
def test_an_optimizer_may_work_in_place_on_some_steps_only(notebook):
    own, gradient = notebook(optimizer("gradient *= 1 + (step > 99)")).own, np.ones(1)
    lean_step(own.record, gradient, np.zeros((0, 1)), 100)
    assert gradient == 2


def test_a_kernel_is_compiled_again_for_an_edit_in_another_module(notebook, monkeypatch):
    monkeypatch.setitem(sys.modules, "mine", mine := types.ModuleType("mine"))
    for mine.GAIN in (1.0, 5.0):
        own = notebook("import mine\n" + optimizer("gradient[0] *= mine.GAIN")).own
        lean_step(own.record, gradient := np.ones(1), np.zeros((0, 1)), 1)
        assert gradient == mine.GAIN


def test_a_wrong_index_late_in_a_run_is_an_error(notebook):
    own = notebook(optimizer("gradient[0 if step < 50 else 7] *= 2")).own
    with pytest.raises(IndexError):
        lean_step(own.record, np.ones(2), np.zeros((0, 2)), 50)


def test_a_kernel_is_compiled_again_for_an_edited_optimizer(notebook):
    for factor in (2, 3):
        own, gradient = notebook(optimizer(f"gradient[0] *= {factor}")).own, np.ones(1)
        lean_step(own.record, gradient, np.zeros((0, 1)), 1)
        assert gradient == factor


@pytest.mark.slow
def test_own_training_parts_equal_ours_and_lie_outside_the_paper(notebook, tmp_path):
    own = notebook(TRAINING)
    runs = training(own.Heavy(), own.Hesitant(), own.Power(2)).compute()
    expected = training(dc.Momentum(0.5), dc.LogisticTeacher(2), "squared")
    assert_same_numbers(runs, expected)
    dc.save(runs, tmp_path / "runs.nc")
    with dc.load(tmp_path / "runs.nc") as loaded:
        assert_same_numbers(dc.population(loaded, "gd"), dc.population(expected, "gd"))
        assert decoding.settings(loaded).item().departures == {
            "weight_decay": "weight decay",
            "optimizer": "the optimizer heavy",
            "teacher": "the teacher hesitant",
            "loss_function": "the loss function power(exponent=2)",
        }
    (tmp_path / "study.toml").write_text(
        'teacher = "hesitant"\nloss_function = { kind = "power", exponent = 2 }\n'
        "initialization = [0.6, -0.8]\ntarget = [0, 1]\nseed = [0, 1]\n"
        'model = { kind = "linear", depth = 2 }\n[method]\nkind = "sgd"\noptimizer = "heavy"\n'
        "learning_rate = 0.1\nbatch_size = 4\nsteps = 30\nweight_decay = 0.1\n"
    )
    assert_same_numbers(dc.read_study(tmp_path / "study.toml"), expected)


@pytest.mark.slow
def test_a_sequence_in_an_own_teacher_is_a_sweep(notebook):
    own = notebook("""
class Careless(extend.Teacher):
    flip: float

    def flip_probability(self, distance):
        return self.flip
""")
    found, expected = (
        training(dc.Plain(), kind([0.1, 0.3]), "logistic").compute()
        for kind in (own.Careless, dc.SignTeacher)
    )
    assert found.teacher_flip.values.tolist() == [0.1, 0.3]
    assert_same_numbers(found, expected)
    with pytest.raises(ValueError, match="probability from 0 to"):
        training(dc.Plain(), own.Careless([0.1, 0.7]), "logistic")


def test_a_subclass_that_draws_its_own_samples_is_not_taken_for_spherical(notebook):
    shifted = notebook("""
class Shifted(dc.Gaussian):
    def sample(self, rng, size, dimension):
        return np.tile([3.0, 4.0], (size, 1))
""").Shifted()
    runs = dc.simulate(dc.Linear(), dc.SGD(1, 2, 1), distribution=shifted, initialization=[0, 0])
    assert runs.weight.isel(time=-1).values == pytest.approx([1.5, 2])
    with pytest.raises(ValueError, match="no exact gradient"):
        dc.population(runs)


def test_a_start_is_given_in_the_users_axes_and_drawn_for_each_seed(notebook):
    corner = notebook(ONE_OF_EACH).Corner()
    runs = descent(0.1, initialization=corner, target=[-1, 2], seed=range(8))
    starts = runs.weight.sel(time=0).values
    assert ((starts > 1) & (starts < 2)).all()
    assert np.unique(starts).size == 16


@pytest.mark.parametrize(
    ("new", "old"),
    [
        (lambda: stats.Uniform(a=1, b=3), stats.uniform(1, 2)),
        (lambda: stats.make_distribution(stats.gamma)(a=3) * 0.5, stats.gamma(3, scale=0.5)),
    ],
    ids=["Uniform", "make_distribution"],
)
def test_scipys_newer_random_variables_are_laws(new, old):
    assert dc.Radial(new()) == dc.Radial(old)
    assert dc.Polar(new(), new()) == dc.Polar(old, old)


def test_a_transformed_variable_is_a_law_whatever_others_were_made():
    dc.Radial(2 * stats.Uniform(a=1, b=2))
    assert dc.GD(0.1 * stats.abs(stats.Normal()), 5) == dc.GD(stats.halfnorm(scale=0.1), 5)


def test_a_random_variable_without_a_name_is_refused():
    with pytest.raises(TypeError, match="one of SciPy's named laws"):
        dc.Radial(stats.Mixture([stats.Uniform(a=0, b=1), stats.Uniform(a=4, b=5)]))


@pytest.mark.slow
def test_a_notebooks_classes_run_on_a_worker_and_again_after_an_edit(notebook, tmp_path):
    def sweep(activation, rate, optimizer, teacher, loss_function):
        return dc.simulate(
            dc.MLP(2, 4, activation),
            dc.SGD(rate, 4, 9, optimizer=optimizer),
            distribution=[own.Shell(2), own.Cube()],
            teacher=teacher,
            loss_function=loss_function,
        )

    own = notebook(ONE_OF_EACH + TRAINING)
    with (
        processes.scheduler(tmp_path) as (address, _),
        processes.worker(address, tmp_path),
        distributed.Client(address, timeout=60) as client,
    ):
        for sharpness in (2.0, 0.5):  # Of these parts a teacher is the quickest to compile again.
            notebook(f"SHARPNESS = {sharpness}")
            theirs = own.Leaky(0.0), own.Halving(0.3), own.Heavy(), own.Hesitant(), own.Power(2)
            ours = dc.GeometricSchedule(0.3, 0.5), dc.Momentum(0.5), dc.LogisticTeacher(sharpness)
            found = client.compute(sweep(*theirs)).result(timeout=240)
            expected = sweep("relu", *ours, "squared").compute(scheduler="threads")
            assert_same_numbers(found, expected)
