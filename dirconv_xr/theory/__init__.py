"""The paper's claims, and laws beyond it, as declarative records."""
