"""Uncertainty studies of how gradient methods converge in direction.

Names load on first use (``__init__.pyi`` lists them), so importing the package costs almost
nothing, and the ``dirconv`` accessor is registered whenever xarray is imported, before or after.
"""

from typing import Any

import lazy_loader
import wrapt

__version__ = "2.0.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


@wrapt.when_imported("xarray")
def _register_accessor(xarray: Any) -> None:
    from .accessor import Accessor

    xarray.register_dataset_accessor("dirconv")(Accessor)
