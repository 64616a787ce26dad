"""A small set whose ℓ1, ℓ2 and ℓ∞ max-margin directions all differ, and one of three classes.

``separable.json`` holds them, their greatest margins, and runs from w = 0: descents checked against
60-digit arithmetic, and flows on which Radau and DOP853 agree. Its ``margin_gap`` is absolute.
"""

import json
from pathlib import Path

import numpy as np

KNOWN = json.loads(Path(__file__).with_suffix(".json").read_text())
X, Y = (np.array(KNOWN[name], float) for name in "Xy")
X3, Y3 = (np.array(KNOWN["many_classes"][name], float) for name in "Xy")
