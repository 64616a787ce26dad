"""One file with the runs, what is learnt from them, and their figures."""
