"""Choose the figures for any sweep, and keep them as PNGs in the group ``figures``."""

import math
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ..analysis.claims.verdicts import claims_for
from ..analysis.ensemble.reductions import is_exact
from ..dataset import decoding, schema, training_sets, user_names
from ..plot import across, estimates, exponents, labels, magnitudes, margins, plane, verdict_map
from ..plot.canvas import Picture
from ..plot.direction import OF_DIRECTION, convergence
from ..plot.facets import unstack_grid
from ..plot.overlays import FLOW_GAP
from ..plot.painting import noting_glyphs, to_png, warn_of_glyphs
from ..sweep.local import computed
from .across_groups import ARRIVAL, SCALING, SHARES, Outcomes
from .groups import Options
from .networks import followed, has_networks
from .references import SEEDS_COMPARED, first_seeds

MOST_SEEDS = SEEDS_COMPARED
_CURVE_ROLES = {"hue": 6, "col": 3, "row": 3}
_PANEL_ROLES = {"col": 3, "row": 2}
_POINT_ROLES = {"x": 16, "hue": 6, "col": 3, "row": 2}
_MAP_ROLES = {"x": 200, "y": 200, "row": 3}
_VERDICT_ROLES = {"x": 10, "row": 4, "col": 2}
_DEEP_LOG_GAP = -1000.0  # Beside runs that fall so far, the others look flat on a linear axis.
_FARTHEST_PATH = 20.0  # In norms of the start.
_OF_NETWORK = ("normalized_margin", "alignment", "parameter_norm", "train_error")

_FIELDS = {
    "figure": schema.Meaning("name of the figure"),
    "png": schema.Meaning("the figure as a PNG file, padded with zeros"),
    "n_bytes": schema.Meaning("length of the PNG file"),
    "caption": schema.Meaning("caption"),
}


class _Part(NamedTuple):
    """As much of a sweep as one figure can hold, and a note on what is left out."""

    data: xr.Dataset
    roles: dict[str, Any]
    note: str


class _Figure(NamedTuple):
    name: str
    part: _Part
    make: Callable[..., Picture]
    keywords: Mapping[str, Any] = {}

    def picture(self) -> Picture:
        return self.make(self.part.data, **self.part.roles, **self.keywords)


def _swept(data: xr.Dataset) -> list[str]:
    """List the dimensions that need a role: depth first, as it matters most, then the longest."""
    dims = [dim for dim in schema.sweep_dims(data) if dim not in ("seed", "claim", "form")]
    several = [dim for dim in dims if data.sizes[dim] > 1]
    return sorted(several, key=lambda dim: (dim != "depth", -data.sizes[dim]))


def _part(
    data: xr.Dataset,
    room: Mapping[str, int],
    first: Sequence[str] = (),
    without: Collection[Any] = (),
) -> _Part:
    """Give dimensions their roles. Of a long one take evenly spaced labels; of the rest, one."""
    dims = [*first, *(dim for dim in _swept(data) if dim not in (*first, *without))]
    roles, notes, chosen = dict(zip(room, dims, strict=False)), [], {}
    for role, dim in roles.items():
        if (size := data.sizes[dim]) > room[role]:
            chosen[dim] = np.linspace(0, size - 1, room[role]).round().astype(int)
            if dim == "initialization" and len(labels.start_grid(data)) > 1:
                # Even steps through a flattened grid may all land on its diagonal.
                chosen[dim] = np.sort(np.random.default_rng(0).choice(size, room[role], False))
            notes.append(f"{room[role]} of the {size} labels of {labels.words(dim)}")
    for dim in dims[len(roles) :]:
        chosen[dim] = np.array([0])
        notes.append(f"only {labels.words(dim)} = {labels.of(data, dim)[0]}")
    if "time" in data.dims and data.sizes.get("seed", 1) > MOST_SEEDS:
        notes.append(f"the first {MOST_SEEDS} of {data.sizes['seed']} seeds")
        data = data.isel(seed=slice(MOST_SEEDS))
    note = f" Shown: {labels.listing(notes, 20)}. The tables cover every run." if notes else ""
    return _Part(data.isel(chosen), dict.fromkeys(room) | roles, note)


def _cells(data: xr.Dataset) -> _Part:
    """Lay out one number per cell: as a map if the starts form a grid in two or more ways."""
    grid = labels.start_grid(data)
    full = math.prod(np.unique(data[name]).size for name in grid) == data.sizes.get(
        "initialization"
    )
    if len(grid) < 2 or not full:
        return _part(data, _POINT_ROLES)
    data = unstack_grid(computed(data), "initialization")
    return _part(data, _MAP_ROLES, sorted(grid, key=lambda name: -data.sizes[name])[:2])


def _has(runs: xr.Dataset, name: str) -> bool:
    return name in runs and bool(computed(runs[name].notnull().any()))


def _falls_far(runs: xr.Dataset) -> bool:
    deep = runs["log_gap"].where(np.isfinite).min() < _DEEP_LOG_GAP
    return bool(deep) and not schema.gap_name(runs)


def _while_turning(part: _Part) -> _Part:
    """Stop before the growth of the norms hides how the paths turn."""
    largest = part.data["norm"].max({*part.data["norm"].dims} - {"time"}).values
    if not (far := largest > _FARTHEST_PATH * max(largest[0], 1)).any():
        return part
    data = part.data.isel(time=slice(far.argmax() + 1))
    return _Part(data, part.roles, f" They end at time {data['time'].values[-1]:.3g}.{part.note}")


def _bounds(runs: xr.Dataset, found: xr.Dataset, options: Options) -> Iterator[_Figure]:
    """Draw the bounds on the direction, for the cells in which any of them could be judged."""
    judged = computed((found["n_runs"] > 0).any("form"))
    judged &= found["quantity"].isin(OF_DIRECTION)
    if not judged.any():
        return
    where = {dim: judged.any(set(judged.dims) - {dim}).values for dim in judged.dims}
    wanted = judged["claim"].values[where.pop("claim")]
    known = (
        claims_for(runs, options.claims) if options.claims or not decoding.unstated(runs) else []
    )
    claims = [claim for claim in known if claim.label in wanted]
    if own := [repr(str(label)) for label in wanted if label not in {c.label for c in claims}]:
        warnings.warn(
            f"a file keeps no formulas, so the bounds of {labels.listing(own)} are only in its PNG "
            "figures; draw them with plot.convergence(runs, bounds=...)",
            stacklevel=2,
        )
    if not claims:
        return
    restart = options.restart
    if isinstance(restart, Mapping):
        restart = {c.label: restart[c.label] for c in claims if c.label in restart}
    part = _part(runs.isel(where), _PANEL_ROLES)
    some = " Cells in which no bound applies are left out." * (not all(map(all, where.values())))
    part = part._replace(data=computed(part.data), note=some + part.note)
    keywords: dict[str, Any] = {"bounds": claims, "restart": restart}
    yield _Figure("bounds_cosine", part, convergence, keywords | {"y": "cosine"})
    keywords |= {"y": "u"} if _falls_far(part.data) else {}
    yield _Figure("bounds_gap", part, convergence, keywords)


def _over_time(runs: xr.Dataset, rates: xr.Dataset, flow: xr.Variable | None) -> Iterator[_Figure]:
    part = _part(runs, _CURVE_ROLES)
    if flow is not None:
        shown = _part(first_seeds(runs).assign({FLOW_GAP: flow}), _CURVE_ROLES).data
        part = part._replace(data=shown)
    part = part._replace(data=computed(part.data))
    stated = not decoding.unstated(runs)
    flows = stated and is_exact(runs, "flow")
    # GD under an optimizer that has no flow would be drawn over itself.
    noise_free = flows or (stated and "optimizer" in runs.coords and is_exact(runs, "gd"))
    extras = {
        "flow": stated and "initialization_spec" in runs.coords and not noise_free,
        "floor": stated and "norm" in runs,
    }
    yield _Figure("convergence", part, convergence, extras)
    if _falls_far(part.data):
        yield _Figure("u", part, convergence, {"y": "u", "log_time": True})
    if "neuron" in runs.coords and _has(part.data, "angle"):
        yield _Figure("angle", part, convergence, {"y": "angle"})
    # As a derivative it shows little but noise, unless of a flow or beside a predicted limit.
    if runs["time"].max() > 0 and (flows or _has(rates, "predicted_exponent")):
        yield _Figure("local_exponent", part, exponents.local_exponent)
    if _has(part.data, "norm"):
        yield _Figure("norm", part, magnitudes.norm)
    if _has(part.data, "loss") and schema.gap_name(runs) != "loss":
        yield _Figure("loss", part, magnitudes.loss)
    simulated = stated or ("source" in runs.coords and (runs["source"] == "simulated").all())
    if simulated and _has(part.data, "error"):
        yield _Figure("error", part, magnitudes.error)
    if simulated and _has(part.data, "imbalance"):
        yield _Figure("imbalance", part, magnitudes.imbalance)
    if _has(part.data, "norm") and _has(part.data, "angle"):
        yield _Figure("paths", _while_turning(part), plane.paths)


def _of_training(runs: xr.Dataset) -> Iterator[_Figure]:
    """Draw the margin on a finite training set, and for a network what else tells its progress."""
    if runs["time"].max() <= 0 or "normalized_margin" not in runs:
        return
    if not has_networks(runs):
        part = _part(runs, {"hue": 6, "row": 3})
        yield _Figure("margin", part, margins.margin, {})
        return
    part = _part(runs, _CURVE_ROLES)
    if "l2" in runs.indexes.get("margin_norm", ()):
        part = part._replace(data=part.data.sel(margin_norm="l2"))
    for name in _OF_NETWORK:
        if _has(part.data, name):
            yield _Figure(name, part, margins.margin, {"y": name})


def _per_cell(groups: Mapping[str, xr.Dataset], options: Options) -> Iterator[_Figure]:
    rates, level = groups["rates"], {"level": options.level}
    if (found := groups.get("violations")) is not None:
        part = _part(found, _VERDICT_ROLES)
        if computed((part.data["n_runs"] + part.data["n_undecided"]).any()):
            yield _Figure("violations", part, verdict_map.violations)
    if rates["slope"].size == 1:  # A figure of one number adds nothing to the sentence.
        return
    if _has(rates, "slope"):
        part = _cells(rates[list(estimates.FIT_VARIABLES)])
        yield _Figure("rates", part, estimates.rates, level | {"exponent": options.exponent})
    if computed(rates["n_arrived"].any()):
        part = _cells(rates[[name for name in estimates.ARRIVAL_VARIABLES if name in rates]])
        yield _Figure("hitting_time", part, estimates.arrivals, level | {"gap": options.gap})


def _across_cells(
    runs: xr.Dataset, groups: Mapping[str, xr.Dataset], options: Options
) -> Iterator[_Figure]:
    shares = groups.get(SHARES)
    # One factor beside plain seeds explains nearly everything, as the other figures show.
    several = len(_swept(runs)) > 1 or decoding.drawn_cells(runs).any()
    if shares is not None and several and shares["share"].count():
        keywords: dict[str, Any] = {"what": "the logarithm"}
        part = _Part(shares, {"col": "outcome"}, "")
        yield _Figure("variance_shares", part, across.shares_picture, keywords)
    fits = groups.get(SCALING)
    if fits is not None and fits["exponent"].sel(outcome=ARRIVAL).count():
        outcomes = Outcomes.of(runs, groups["rates"])
        assert outcomes is not None
        against, times = fits["parameter"].values.tolist(), outcomes.arrival
        fitted = {dim for name in against for dim in times[name].dims}
        part = _part(
            times.reset_coords("watched_until"),
            {"hue": 4 // times.sizes.get("neuron", 1), "row": 3},
            without=fitted,
        )
        keywords = {"against": against, "level": options.level}
        yield _Figure("scaling", part, _arrival_scaling, keywords)


def _arrival_scaling(data: xr.Dataset, **keywords: Any) -> Picture:
    times = data.set_coords("watched_until")["passage_time"]
    return across.scaling(times.assign_attrs(long_name=ARRIVAL), **keywords)


def _chosen(
    runs: xr.Dataset,
    groups: Mapping[str, xr.Dataset],
    options: Options,
    flow: xr.Variable | None = None,
) -> list[_Figure]:
    first, *others = _over_time(followed(runs), groups["rates"], flow)
    training = list(_of_training(runs))
    if has_networks(runs):
        training += [figure for figure in others if figure.name == "error"]
        others = [figure for figure in others if figure.name != "error"]
    leads = has_networks(runs) or training_sets.in_every_cell(runs)
    opening = [*training, first] if leads else [first, *training]
    bounds = _bounds(runs, groups["violations"], options) if "violations" in groups else ()
    across_cells = _across_cells(followed(runs), groups, options)
    return [*opening, *bounds, *_per_cell(groups, options), *across_cells, *others]


def pictures(
    runs: xr.Dataset, groups: Mapping[str, xr.Dataset], options: Options
) -> Iterator[tuple[str, Picture]]:
    """Compute anew, with their names, the figures of a summary that was read from its file."""
    renames, kept = user_names.suffixed(runs), user_names.clashes(runs, *groups.values())
    rest = {old: new for old, new in renames.items() if old not in kept}
    groups = {name: user_names.rename(group, rest) for name, group in groups.items()}
    chosen = _chosen(user_names.rename(runs, renames), groups, options)
    return ((figure.name, figure.picture()) for figure in chosen)


def figures(
    runs: xr.Dataset,
    groups: Mapping[str, xr.Dataset],
    options: Options,
    progress: Callable[[int, int], None],
    flow: xr.Variable | None = None,
) -> xr.Dataset:
    """Draw what suits these runs and their summary groups. ``flow`` is its log_gap, if known."""
    chosen = _chosen(runs, groups, options, flow)
    images: list[Any] = []
    captions = []
    missing: set[str] = set()
    for figure in chosen:
        progress(len(images), len(chosen))
        picture = figure.picture()
        captions.append(picture.caption + figure.part.note)
        with noting_glyphs(missing):
            images.append(np.frombuffer(to_png(picture), np.uint8))
    warn_of_glyphs(missing)
    progress(len(images), len(chosen))
    longest = max(map(len, images))
    variables = {
        "png": (("figure", "byte"), [np.pad(image, (0, longest - len(image))) for image in images]),
        "n_bytes": ("figure", [len(image) for image in images]),
        "caption": ("figure", captions),
    }
    return schema.describe(xr.Dataset(variables, {"figure": [f.name for f in chosen]}), _FIELDS)
