"""Study files, as people write and save them."""

import re

import pytest
import xarray as xr
from scipy import stats

import dirconv_xr as dc
from dirconv_xr.io.shipped import purpose, shipped
from dirconv_xr.io.studies import open_study

STUDY = """\
# The depth, the seed and the target are as in the paper: kind = 0, df = 2.
title = "Größe θ, by depth and seed"
distribution = [
    "gaussian",
    { kind = "student_t", df = 5 },
    { kind = "student_t", df = 7 },
]
target = [0, 1]
seed = { count = 2 }

[model]
kind = "linear"
depth = [1, 4]

[method]
kind = "sgd"
learning_rate = 1e-3
batch_size = 10
steps = 30000

[initialization]
"论文" = [0.6, -0.8]
near = { kind = "polar", angle = 0.3, norm = 3 }

[initialization.far]
kind = "polar"
angle = 3.0

[initialization.farther]
kind = "polar"
angle = 3.1

[summary]
claims = ["theorem1"]
"""
DEFAULTS = {
    "model": ('"linear"', dc.Linear()),
    "method": ('{kind="sgd", learning_rate=0.1, batch_size=2, steps=3}', dc.SGD(0.1, 2, 3)),
}
SCHEDULES = [
    0.1,
    dc.PowerSchedule(0.1, -0.5),
    dc.GeometricSchedule(0.1, 0.9),
    dc.PiecewiseSchedule({0: 0.1, 2: 0.01}),
]


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "study.toml").write_bytes(text.encode(encoding))
        return dc.read_study(tmp_path / "study.toml")

    return read


def description(runs):
    return runs.coords.to_dataset().assign_attrs(runs.attrs)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "encoding"),
    [
        ("", "", "utf-8"),
        ("", "", "utf-8-sig"),
        ("\n", "\r\n", "utf-8"),
        ("\n", "\r", "utf-8"),
        ("\n", "\r\n", "utf-16"),
        ("", "", "utf-16-be"),
        ('"sgd"', '"SGD"', "utf-8"),
        ('"gaussian"', '"Gaussian"', "utf-8"),
        ('"student_t"', '"StudentT"', "utf-8"),
        ("30000", "3e4", "utf-8"),
        ("30000", "30_000", "utf-8"),
        ("{ count = 2 }", "[0, 1.0]", "utf-8"),
    ],
)
def test_however_it_is_saved_a_study_says_the_same(read, old, new, encoding):
    starts = {"论文": [0.6, -0.8], "near": dc.Polar(0.3, 3)}
    expected = dc.simulate(
        dc.Linear([1, 4]),
        dc.SGD(1e-3, 10, 30_000),
        distribution=[dc.Gaussian(), dc.StudentT(5), dc.StudentT(7)],
        initialization=starts | {"far": dc.Polar(3.0), "farther": dc.Polar(3.1)},
        target=[0, 1],
        seed=range(2),
        title="Größe θ, by depth and seed",
    )
    found = read(STUDY.replace(old, new), encoding)
    xr.testing.assert_identical(description(found), description(expected))


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys",
    [
        {"seed": ("{start = 32, count = 2}", [32, 33]), "dimension": ("[2, 9]", [2, 9])},
        {"seed": ("9223372036854775807", 2**63 - 1), "time": ("[3, 1]", [1, 3])},
        {"method": ('{kind="flow", until=2, weight_decay=[0, 0.1]}', dc.Flow(2, [0, 0.1]))},
        {
            "method": (
                """{kind="gd", steps=3, learning_rate=[
                    0.1,
                    {kind="power_schedule", initial=0.1, power=-0.5},
                    {kind="geometric_schedule", initial=0.1, ratio=0.9},
                    {kind="piecewise_schedule", pieces={0=0.1, 2=0.01}},
                ]}""",
                dc.GD(SCHEDULES, 3),
            )
        },
        {
            "method": (
                '{kind="sgd", learning_rate={slow=0.1, fast=1}, batch_size=[1, 2], steps=3}',
                dc.SGD({"slow": 0.1, "fast": 1}, [1, 2], 3),
            )
        },
        {
            "distribution": (
                """[
                    "ball",
                    {kind="sphere", radius=2},
                    {kind="radial", law={name="gamma", a=3, scale=0.5}},
                    {kind="anisotropic", covariance=[[1, 0], [0, 9]]},
                ]""",
                [
                    dc.Ball(),
                    dc.Sphere(2),
                    dc.Radial(stats.gamma(3, scale=0.5)),
                    dc.Anisotropic([[1, 0], [0, 9]]),
                ],
            )
        },
        {
            "distribution": (
                '{kind="finite_sample", distribution="gaussian", size=5}',
                dc.FiniteSample(dc.Gaussian(), 5),
            ),
            "initialization": ("[1, 2, 3]", [1, 2, 3]),
        },
        {
            "distribution": ('{wide={kind="gaussian", scale=3}}', {"wide": dc.Gaussian(3)}),
            "initialization": ('{kind="normal_start", scale=0.1}', dc.NormalStart(0.1)),
        },
        {
            "initialization": (
                '{kind="polar", angle=[1, 2], norm={name="uniform", loc=1}}',
                dc.Polar([1, 2], stats.uniform(1)),
            )
        },
        {
            "model": ('{kind="two_neuron", activation=["ReLU"]}', dc.TwoNeuron(["relu"])),
            "initialization": (
                '{kind="pair", first=[1, 2], second={kind="polar", angle=[-1, 1]}}',
                dc.Pair([1, 2], dc.Polar([-1, 1])),
            ),
        },
    ],
    ids=" ".join,
)
def test_toml_python_and_the_result_file_give_the_same_runs(read, keys, tmp_path):
    keys = DEFAULTS | keys
    runs = read("\n".join(f"{key} = {toml}" for key, (toml, _) in keys.items())).compute()
    expected = dc.simulate(**{key: value for key, (_, value) in keys.items()}, title="study")
    xr.testing.assert_identical(runs, expected.compute())
    dc.save(runs, tmp_path / "result")
    xr.testing.assert_identical(dc.read_study(tmp_path / "result").compute(), runs)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("target =", "tagret =", "unknown key 'tagret'; did you mean 'target'?"),
        ("[method]", "[Method]", "did you mean 'method'?"),
        ("steps =", "step =", "unknown key of sgd 'step'; did you mean 'steps'?"),
        ("claims =", "claim =", "did you mean 'claims'?"),
        ("count", "cont", "did you mean 'count'?"),
        ("count = 2", "count = 0", "count must be a whole number, 1 or more; got 0"),
        ("{ count = 2 }", "[1, 1]", "seed repeats 1"),
        ('"linear"', '"liner"', "did you mean 'linear'?"),
        ('"sgd"', "3", "kind of method must be one of"),
        ('"gaussian"', '"gausian"', "did you mean 'gaussian'?"),
        ("df = 5", "df = 2", "df must be a finite number above 2"),
        ("df = 7", "df = 1e0", "df must be a finite number above 2"),
        ('"student_t", df = 7', '"student_t"', "student_t needs a value for df"),
        ("[1, 4]", "[0, 4]", "depth must be a whole number, 1 or more; got 0"),
        ("[1, 4]", "[]", "depth is empty"),
        ("1e-3", "-1e-3", "learning_rate must be a finite number above 0; got -0.001"),
        ("1e-3", "nan", "learning_rate must be a finite number above 0; got nan"),
        ("1e-3", '"1e-3"', "learning_rate must be"),
        ("30000", "0.5", "steps must be a whole number"),
        ("= 10", "= true", "batch_size must be"),
        ("[0, 1]", "[0, 0]", "target must be a direction"),
        ("[0, 1]", "[0, 1, 0]", "equal lengths"),
        ("[0.6, -0.8]", "[0.6]", "two or more finite numbers"),
        ("[0.6, -0.8]", "[0, 0]", "the origin is a saddle"),
        ("norm = 3", "norm = -3", "norm must be"),
        ("angle = 3.0", "angle = inf", "angle must be"),
        ("angle = 3.1", "angle = inf", "angle must be"),
        ("\n\n[model]", "\ntime = [40000]\n[model]", "time must be"),
        ("\n\n[method]", "\ndimension = 5\n[method]", "'dimension' has fallen inside [model]"),
        ("near =", "target =", "'target' has fallen inside [initialization]"),
        ("near = {", 'loss_function = "hinge"\nnear = {', "'loss_function' has fallen inside"),
        ("target =", 'optimizer = "adam"\ntarget =', "'optimizer' belongs under [method]"),
        ("steps =", 'optimizer = ["adam", "adm"]\nsteps =', "method.optimizer[1]: unknown kind"),
        ("target =", 'loss_function = "hing"\ntarget =', "did you mean 'hinge'?"),
        ("target =", 'teacher = {kind="sign_teacher", flip=2}\ntarget =', "teacher.flip: flip"),
        ('"linear"', "linear", "not valid TOML"),
        ("steps = ", "steps =\N{NO-BREAK SPACE}", r"in 'steps =\xa030000'"),
        ('"linear"', "“linear”", "not valid TOML"),
    ],
)
def test_a_mistake_is_named_with_its_place(read, old, new, cause):
    with pytest.raises((ValueError, TypeError), match=re.escape(cause)) as caught:
        read(STUDY.replace(old, new))
    assert re.search(r"study\.toml(, at \S+: | is not valid TOML.* line \d+)", str(caught.value))


@pytest.mark.parametrize(
    ("old", "new", "keys"),
    [
        ("df = 7", "df = 1", "distribution[2].df"),
        ("[1, 4]", "[1, 0]", "model.depth[1]"),
        ("{ count = 2 }", "[0, 1, -1]", "seed[2]"),
        ("angle = 3.1", "angle = inf", "initialization.farther.angle"),
        ("[0.6, -0.8]", "[0, 0]", 'initialization."论文"'),
    ],
)
def test_the_place_is_the_path_of_keys(read, old, new, keys):
    with pytest.raises(ValueError, match=re.escape(f"study.toml, at {keys}: ")):
        read(STUDY.replace(old, new))


def test_what_is_missing_is_named(read):
    with pytest.raises(ValueError, match="at method: sgd needs a value for steps"):
        read(STUDY.replace("steps = 30000", ""))
    with pytest.raises(ValueError, match=r"study\.toml: there is no \[model\]"):
        read("")


def test_a_label_may_be_the_name_of_a_top_level_key(read):
    assert read(STUDY.replace("near =", "teacher =")).initialization[1] == "teacher"


@pytest.mark.parametrize("levels", [40, 30_000])
@pytest.mark.parametrize(
    "nest", [lambda n: f"a = {'[' * n}1{']' * n}", lambda n: f"{'a.' * n}a = 1"]
)
def test_nesting_has_a_stated_limit(read, nest, levels):
    with pytest.raises(ValueError, match="levels of tables and lists, and the limit is 32"):
        read(nest(levels))


def test_a_legacy_encoding_is_refused_and_not_guessed(read):
    with pytest.raises(ValueError, match="line 2: this is not UTF-8"):
        read('model = "linear"\ntitle = "Größe"', "cp1252")


@pytest.mark.parametrize(
    ("distribution", "message"),
    [
        ('{kind="sampler", name="mine", function="CODE"}', "cannot give a Sampler its function"),
        ('{kind="sampler", name="mine"}', "needs its function"),
        ('{kind="radial", law={name="CODE"}}', "unknown scipy.stats law"),
        ('{kind="radial", law={name="test"}}', "unknown scipy.stats law"),
        ('{kind="radial", law={name="gamma", a="CODE"}}', "must be a finite number"),
        ('"CODE"', "unknown kind"),
    ],
)
def test_a_study_file_never_runs_code(read, distribution, message, tmp_path):
    marker = tmp_path / "ran"
    value = distribution.replace("CODE", f"open('{marker.as_posix()}', 'w')")
    defaults = "".join(f"{key} = {toml}\n" for key, (toml, _) in DEFAULTS.items())
    with pytest.raises((ValueError, TypeError), match=message):
        read(f"{defaults}distribution = {value}")
    assert not marker.exists()


def test_a_script_is_refused_and_not_run(tmp_path):
    (tmp_path / "study.py").write_text("raise SystemExit")
    with pytest.raises(ValueError, match="a Python script, not a study file"):
        dc.read_study(tmp_path / "study.py")


def test_shipped_studies_are_found_by_name():
    assert open_study("Figure2").summary["restart"]["theorem1"] == 5000
    with pytest.raises(ValueError, match="unknown study 'figur2'; did you mean 'figure2'"):
        dc.read_study("figur2")
    with pytest.raises(FileNotFoundError, match=r"no file absent\.toml"):
        dc.read_study("absent.toml")


@pytest.mark.parametrize("name", shipped())
def test_each_shipped_study_opens_with_its_purpose(name):
    assert re.fullmatch(r"[^#\n]{20,}[.?]", purpose(shipped()[name]))
