"""Speed and memory, as ratios measured in one run. Use ``python -m benchmarks [SECTION ...]``."""
