"""The first release's import paths for subclassing. New code imports `dirconv_xr.extend`."""

import sys

from .core import laws, rules
from .problem import distributions, schedules, starts

for _module in (distributions, laws, rules, schedules, starts):
    sys.modules[f"{__name__}.{_module.__name__.rpartition('.')[2]}"] = _module
