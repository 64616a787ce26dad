"""The sentences of findings, for tests to read."""

from dirconv_xr.reporting import wording
from dirconv_xr.reporting.findings import Findings, findings


def said(source):
    """Join all that the page says of a file, or of its findings."""
    found = source if isinstance(source, Findings) else findings(source)
    sentences = (each for section in wording.sections(found) for each in section.read())
    return " ".join(f"{case}: {text}" if case else text for text, case, _ in sentences)


def tables(source):
    found = source if isinstance(source, Findings) else findings(source)
    return {table.name: table for table in wording.tables(found)}
