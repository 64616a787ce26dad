"""Run the sections asked for, each in a process of its own."""

import subprocess
import sys

import dirconv_xr as dc

SECTIONS = (
    "kernels",
    "seeds",
    "networks",
    "training_sets",
    "first_run",
    "flow",
    "fits",
    "functions",
    "job",
    "summaries",
    "estimates",
    "prediction",
    "scale",
)

if __name__ == "__main__":
    chosen = sys.argv[1:] or SECTIONS
    if unknown := set(chosen) - set(SECTIONS):
        sys.exit(f"unknown section {', '.join(unknown)}; choose from: {', '.join(SECTIONS)}")
    print(dc.simulate(dc.Linear(), dc.Flow(1)).attrs["package_versions"])
    for section in chosen:
        print(f"\n## {section}", flush=True)
        subprocess.run([sys.executable, "-m", f"benchmarks.{section}"], check=True)
