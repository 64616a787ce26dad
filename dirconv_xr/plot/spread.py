"""Reduce curves over seeds, to their median and a band."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import xarray as xr

from ..analysis import sparse
from ..analysis.ensemble import reductions
from ..analysis.ensemble.interpolation import CLOCKS, clock_of
from ..values import rules
from ..values.errors import BadValueError
from ..values.rules import Array
from . import labels, scales
from .bands import Bounds, Curves, Guide, VerticalAxis
from .canvas import Picture
from .facets import Facets, compute
from .style import literal

_SHARE = rules.number("a share of the runs from 0 to 1, such as 0.9", lambda share: 0 <= share <= 1)
_LONG_FLOW_TIME, _MANY_STEPS = 1e3, 1e5
_SYMBOLS = {"step": " $n$", "time": " $t$", "flow time": " $t$"}
_EQUALLY_LIKELY = (np.arange(200) + 0.5) / 200


def _quantiles(values: Array, shares: Array) -> Array:
    """Interpolate along the last axis. NaN is left out, and infinite values keep their rank."""
    ordered = np.sort(values, axis=-1)
    position = np.maximum((~np.isnan(values)).sum(axis=-1, keepdims=True) - 1, 0) * shares
    below, above = (
        np.take_along_axis(ordered, rank(position).astype(int), axis=-1)
        for rank in (np.floor, np.ceil)
    )
    with np.errstate(invalid="ignore"):
        return np.where(below == above, below, below * (1 - position % 1) + above * (position % 1))


def _over_seeds(values: xr.Variable, facets: Facets, shares: Sequence[float]) -> xr.Variable:
    values = values.to_base_variable()
    if "seed" not in values.dims or "seed" in facets.dims.values():
        return values.set_dims({**values.sizes, "quantile": len(shares)})
    return xr.apply_ufunc(
        _quantiles,
        values.chunk({"seed": -1}) if values.chunks else values,
        kwargs={"shares": np.array(shares)},
        input_core_dims=[["seed"]],
        output_core_dims=[["quantile"]],
        dask="parallelized",
        output_dtypes=[float],
        dask_gufunc_kwargs={"output_sizes": {"quantile": len(shares)}},
        keep_attrs=False,
    )


def _bridged(values: xr.Variable, runs: xr.Dataset, facets: Facets) -> xr.Variable:
    """Join up the records of imported runs, which each may have at times of its own."""
    if "source" not in runs.coords or (runs["source"] == "simulated").all():
        return values
    pooled = "seed" in values.dims and "seed" not in facets.dims.values()
    together = ["seed", "time"] if pooled else ["time"]
    time = runs["time"].values.astype(float)
    joined = xr.apply_ufunc(
        lambda v: sparse.bridged(v if pooled else v[..., None, :], time).reshape(v.shape),
        values.chunk(dict.fromkeys(together, -1)) if values.chunks else values,
        input_core_dims=[together],
        output_core_dims=[together],
        dask="parallelized",
        output_dtypes=[float],
    )
    if pooled:
        return joined
    # Where runs share their times, the few that one of them lacks are shown as breaks in its line.
    known = values.notnull()
    return joined.where(~known.all("time").any() | (known.mean("time") <= 0.5), values)


def _median(values: xr.Variable, facets: Facets) -> xr.Variable:
    return _over_seeds(values, facets, [0.5]).isel(quantile=0)


def _of_runs(
    runs: xr.Dataset,
    facets: Facets,
    values: xr.Variable,
    recorded: xr.Variable,
    axis: VerticalAxis,
    shares: Sequence[float],
) -> dict[str, xr.Variable]:
    """Return the median and the band of the runs, none of which is dropped, and what to mark.

    A diverged run counts as the worst after its last record. Any other run without a value may lie
    anywhere: the band allows for that, and the median needs a majority.
    """
    order = xr.Variable("time", np.arange(runs.sizes["time"]))
    last, diverged = (order * recorded).max("time"), reductions.has_status(runs, "diverged")
    ends = ((order == last) & diverged).isel(neuron=0, missing_dims="ignore")
    exact = values == (0 if axis.positive else -np.inf)
    if "seed" not in values.dims or "seed" in facets.dims.values():
        band, partial = _over_seeds(values, facets, shares), xr.Variable((), False)
        return {"runs": band, "ends": ends.astype(int), "exact": exact, "partial": partial}
    values = values.where(~((order > last) & diverged), xr.where(axis.rises, -np.inf, np.inf))
    known = values.notnull().mean("seed")
    parts = (
        _over_seeds(values.fillna(-np.inf), facets, shares[:1]),
        _over_seeds(values, facets, shares[1:2]).where(known > 0.5),
        _over_seeds(values.fillna(np.inf), facets, shares[2:]),
    )
    return {
        "runs": xr.Variable.concat(parts, "quantile").where(known > 0),
        "ends": reductions.count(runs, ends),
        "exact": exact.any("seed"),
        "partial": ((known > 0) & (known < 1)).any(),
    }


def _at_common_readings(values: xr.Variable, own: xr.Variable, common: xr.Variable) -> xr.Variable:
    """Read seeds alike where each has a clock of its own, as under a prior on the learning rate."""
    if own is common or "time" not in values.dims:
        return values
    return xr.apply_ufunc(
        np.interp,
        common,
        own,
        values.chunk({"time": -1}) if values.chunks else values,
        input_core_dims=[["time"]] * 3,
        output_core_dims=[["time"]],
        vectorize=True,
        dask="parallelized",
        output_dtypes=[float],
    )


def _predicted_band(
    predict: Callable[[Array], xr.Variable], facets: Facets, shares: Sequence[float]
) -> xr.Variable:
    """Return predicted quantiles. Seeds with laws of their own, as under a prior, are mixed."""
    levels, order = np.unique(shares, return_inverse=True)
    found = predict(levels)
    if "seed" not in found.dims or "seed" in facets.dims.values():
        return found.isel(quantile=order)
    draws = predict(_EQUALLY_LIKELY).stack(draw=["seed", "quantile"])
    draws = xr.Variable([*draws.dims[:-1], "seed"], draws.data)
    return _over_seeds(draws, facets, shares).where(draws.notnull().all("seed"))


def over_time(
    runs: xr.Dataset,
    facets: Facets,
    values: xr.Variable | None,
    axis: VerticalAxis,
    *,
    x: str,
    band: float,
    log_time: bool | None,
    guides: Sequence[Guide] = (),
    bounds: Bounds | None = None,
    notes: Sequence[str] = (),
    predict: Callable[[Array], xr.Variable] | None = None,
) -> Picture:
    """Reduce ``values`` and what goes with them over seeds, and describe their figure.

    ``predict`` gives their predicted quantiles at given probabilities. Without ``values`` only
    those are drawn.
    """
    band, x = _SHARE("band", band), rules.choose("x", x, CLOCKS)
    own = common = clock_of(runs, x).astype(float)
    if "seed" in own.dims and "seed" not in facets.dims.values():
        common = own.min("seed")  # The slowest, so that every seed counts throughout.
    if log_time and not (common.max("time") > 0).all():
        raise BadValueError("log_time needs a recorded time above 0")

    def aligned(series: xr.Variable) -> xr.Variable:
        return _at_common_readings(series, own, common)

    shares = [(1 - band) / 2, 0.5, (1 + band) / 2]
    variables = {"clock": common, "end": runs["flow_time"].variable.max()}
    if values is not None:
        recorded = aligned(runs["log_gap"].variable if "log_gap" in runs else values).notnull()
        values = aligned(_bridged(values, runs, facets))
        variables |= _of_runs(runs, facets, values, recorded, axis, shares)
    if predict:
        variables["predicted"] = _predicted_band(lambda p: aligned(predict(p)), facets, shares)
    beside = {f"guide{number}": guide.values for number, guide in enumerate(guides)}
    beside |= {"bounds": bounds.values} if bounds else {}
    data = compute(variables | {name: _median(aligned(v), facets) for name, v in beside.items()})
    if bounds:
        printed, corrected = (data["bounds"].isel(form=form).fillna(np.inf) for form in (0, 1))
        data["corrected"] = (printed != corrected).any(set(printed.dims) - {"claim"})
    median = data["runs" if "runs" in data else "predicted"].isel(quantile=1)
    rows = (v.transpose(..., "time").values for v in xr.broadcast(data["clock"], median))
    time, curves = (row.reshape(-1, runs.sizes["time"]) for row in rows)
    long = bool(data["end"] >= _LONG_FLOW_TIME or runs["time"].max() >= _MANY_STEPS)
    chosen = scales.choose(time, curves, axis.positive, log_time, long, axis.slow)
    if np.any(axis.rises) and not axis.positive:  # Such as a cosine, which is no gap with a law.
        chosen = chosen._replace(log_unit=None)
    doubled = chosen.log_unit is not None
    word = literal(labels.time_word(runs) if x == "time" else labels.words(x))
    x_label = word + _SYMBOLS.get(word, "") + " (ln ln scale)" * doubled
    caption = labels.sentences(
        axis.words,
        *_reading(data, facets.seeds, band),
        doubled and "Time is spaced as ln ln t, on which a logarithmic law is straight",
        *notes,
    )
    draw = Curves(x, runs["time"].values, chosen, axis, guides, bounds)
    return Picture(data, facets, draw, x_label, axis.label, caption)


def _reading(data: xr.Dataset, seeds: int, band: float) -> Iterator[str]:
    """Say what the lines, the bands and the marks mean."""
    central = f"the central {100 * band:g}%"
    if "runs" in data:
        if seeds > 1:
            yield f"Lines are medians of {seeds} seeds, and bands hold {central} of the seeds"
        if diverged := int(data["ends"].sum()):
            worst = ". From there it counts as the worst, and a median ends once half have diverged"
            yield f"A cross marks where a run diverges ({diverged} in all){worst * (seeds > 1)}"
        if data["partial"]:
            yield (
                "Where some seeds have no value, the median is of the others if they are most, and "
                "the band is left out if the missing ones could move its edges without limit"
            )
    if "bounds" in data and data["corrected"].any():
        yield "Bounds are dotted as printed, and dashed as corrected or where the two agree"
    if "predicted" in data:
        yield f"Dashed lines are the predicted median, with {central} around it"
        if data["predicted"].isel(time=-1).isnull().any():
            yield "Some records have no prediction; predict(runs).reason says why"
