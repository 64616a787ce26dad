"""The figures of positive quantities over time: the norm, the loss, the error and the imbalance."""

import dataclasses
from typing import NamedTuple, Unpack

import xarray as xr

from ..dataset import schema
from ..theory import catalogue
from .bands import VerticalAxis
from .canvas import Picture
from .facets import arrange
from .layout import Keywords
from .overlays import bounds_on, needed, noise_free
from .spread import over_time


class _Magnitude(NamedTuple):
    name: str
    label: str
    words: str

    def plot(
        self,
        runs: xr.Dataset,
        *,
        hue: str | None = None,
        col: str | None = None,
        row: str | None = None,
        x: str = "time",
        flow: bool = False,
        bounds: bool | catalogue.Claims = False,
        log_time: bool | None = None,
        band: float = 0.9,
        **layout: Unpack[Keywords],
    ) -> Picture:
        """Plot ‖w‖, the loss, or an `MLP`'s error or imbalance, over time.

        The axis is logarithmic if that suits the curves. The parameters are as in `convergence`;
        ``bounds`` takes claims on the norm or the loss.
        """
        schema.require_runs(runs, gap=False)
        runs, facets = arrange(runs, hue=hue, col=col, row=row)
        values, found = needed(runs, self.name), bounds_on(runs, bounds, None, [self.name])
        guides, notes = noise_free(runs, flow, lambda data: needed(data, self.name))
        if "neuron" in values.dims:
            notes.append(found and "Bounds are on both neurons together")
        else:
            runs = runs.isel(neuron=0, missing_dims="ignore")
            dims = {role: dim for role, dim in facets.dims.items() if dim != "neuron"}
            facets = dataclasses.replace(facets, dims=dims)
        return over_time(
            runs,
            facets,
            values,
            VerticalAxis(self.label, self.words, positive=True),
            x=x,
            band=band,
            log_time=log_time,
            guides=guides,
            bounds=found,
            notes=notes,
        )


norm = _Magnitude("norm", r"norm $\Vert w\Vert$", "The norm of the weights").plot
loss = _Magnitude("loss", "loss $L(w)$", "The loss").plot
error = _Magnitude("error", "error", "The share of the inputs that are misclassified").plot
imbalance = _Magnitude(
    "imbalance", "imbalance", "The largest imbalance between neighbouring layers"
).plot
