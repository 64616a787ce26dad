"""What ``--dry-run`` says, against the time that the whole command then takes."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from dirconv_xr.io.shipped import shipped

from .measure import DIRCONV, run_process, show

RANDOM_STARTS = {
    "two_neurons_gaussian": """
        distribution = "gaussian"
        seed = { count = 100 }
        model = { kind = "two_neuron" }
        method = { kind = "sgd", learning_rate = 0.01, batch_size = 32, steps = 3000 }
    """,
    "linear_long": """
        seed = { count = 2000 }
        model = { kind = "linear" }
        method = { kind = "sgd", learning_rate = 0.01, batch_size = 32, steps = 1e5 }
    """,
    "large_batch": """
        dimension = 10
        seed = { count = 100 }
        model = { kind = "linear" }
        method = { kind = "sgd", learning_rate = 0.001, batch_size = 1000, steps = 3e4 }
    """,
}


def estimated(command, folder):
    said = subprocess.run([*command, "--dry-run"], cwd=folder, capture_output=True, text=True)
    hours, minutes, seconds = map(int, re.search(r"(\d+):(\d\d):(\d\d)", said.stdout).groups())
    return 3600 * hours + 60 * minutes + seconds


def main(folder, names):
    for name in names:
        study = name
        if name in RANDOM_STARTS:
            (study := folder / f"{name}.toml").write_text(RANDOM_STARTS[name])
        command = [*DIRCONV, "run", study]
        said, (took, _) = estimated(command, folder), run_process(command, folder)
        if took > 2 * said:  # It may have had to compile.
            took, _ = run_process(command, folder)
        show(name, max(said / took, took / said), f"said {said} s, took {took:.0f} s", at_most=3)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), sys.argv[1:] or [*RANDOM_STARTS, *shipped()])
