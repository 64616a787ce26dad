"""Claims held against runs: verdicts, violations and counterexamples."""
