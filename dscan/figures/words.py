"""Names, numbers and distances, as the pictures spell them."""

from dscan.messages.display import printable

LOG_P = "\N{MINUS SIGN}log₁₀ p"

_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def short_label(text: str, most_letters: int = 32) -> str:
    """Put a name from a user's file on one line, and cut out its middle if it is too long."""
    text = printable(text).replace("\n", "\\n")
    if len(text) <= most_letters:
        return text
    return f"{text[: most_letters // 2]}…{text[1 - most_letters // 2 :]}"


def format_p(neglog10_p: float) -> str:
    """Spell a p-value, given its -log10, with a power of ten if it is below 0.001."""
    if neglog10_p <= 3:
        return f"{10**-neglog10_p:.2g}"
    # The p itself may be too small for a float.
    exponent, fraction = divmod(-neglog10_p, 1)
    mantissa, carry = f"{10**fraction:.1e}".split("e")
    raised = str(int(exponent) + int(carry)).translate(_SUPERSCRIPTS)
    return f"{mantissa} \N{MULTIPLICATION SIGN} 10{raised}"


def unit_of_distance(bases: float) -> tuple[int, str]:
    """Return the size and the name of the unit that suits a distance: bp, kb or Mb."""
    if bases >= 10**6:
        return 10**6, "Mb"
    if bases >= 1000:
        return 1000, "kb"
    return 1, "bp"


def format_distance(bases: float) -> str:
    """Spell a distance in bp, kb or Mb."""
    unit_size, unit_name = unit_of_distance(bases)
    return f"{bases / unit_size:,.10g} {unit_name}"
