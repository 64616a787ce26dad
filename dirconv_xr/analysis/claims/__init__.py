"""Claims checked on runs: verdicts, violations and counterexamples."""
