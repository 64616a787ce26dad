"""Text as LaTeX that prints it, and needs no package."""

import re

# What LaTeX can print as it comes: most Latin and Greek letters, punctuation and common symbols.
_PRINTABLE = re.compile(
    r"(?![«»ÐÞðþĄąĐđĘęĮįŉŊŋŲų΢ΐ])"
    r"[ -~\xa0-žΑ-ώϑϕϵ–—‖‘’“”†‡•…′⁰⁴-⁾₀-₎€ℓ←-↕⇒⇔∀∂∃∆-∉∏∑−√∝∞∥∼≈≠≡≤≥≪≫⊥⋅]"
)


def _character(character: str) -> str:
    from pylatexenc.latexencode import unicode_to_latex

    if _PRINTABLE.match(character):
        options = {"replacement_latex_protection": "braces-all", "unknown_char_warning": False}
        return str(unicode_to_latex(character, **options))
    # XeLaTeX and LuaLaTeX take any character. pdfLaTeX would stop at this one, so it prints a code.
    return rf"{{\ifdefined\Umathcode {character}\else U+{ord(character):04X}\fi}}"


def escaped(text: str) -> str:
    """Write one line of text so that nothing in it is a command."""
    line = "".join(map(_character, re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)))
    # A table's \\ would take a leading [ or * for its own, and -- would become a dash.
    line = re.sub(r"-(?=-)|[!?](?=`)", r"\g<0>{}", line).replace("|", r"{\textbar}")
    return "{}" + line if line.lstrip().startswith(("[", "*")) else line
