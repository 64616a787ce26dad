"""Compiling kernels with numba, and keeping their machine code on disk."""

import time

# A source file that changes after this moment may not be the code that this process runs.
IMPORTED_AT = time.time()
