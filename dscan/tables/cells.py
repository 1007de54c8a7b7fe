"""What one cell of a table means, as people and spreadsheets write it."""

import re

from dscan.options.limits import MAX_DIGITS

MISSING_WORDS = frozenset(
    ["", ".", "-", "?", "na", "n/a", "#na", "#n/a", "<na>", "nan", "null", "missing", "unknown"]
)
"""The cells that mean a missing value, in lower case."""

COMMENT = re.compile(r"#(?!N/?A\b|[A-Z/0]+[!?])")
"""The start of a comment. A missing value or a spreadsheet's error may start with a # too."""

_NUMBER = re.compile(r"[-+]?(\d++[.,]?\d*+|[.,]\d++)(e[-+]?\d++)?", re.IGNORECASE)


def plain_name(heading: str) -> str:
    """Return a heading in lower case, without spaces and punctuation."""
    return re.sub(r"[\W_]", "", heading.casefold())


def as_number(cell: str) -> float | None:
    """Read a number with a decimal point or comma; None if the cell is no plain number."""
    cell = cell.replace("\N{MINUS SIGN}", "-")
    return float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else None


def as_contig(cell: str) -> str:
    """Read a contig's name, turning the 1.0 that pandas and spreadsheets may write into 1."""
    number = None if cell.isascii() and cell.isdecimal() else as_number(cell)
    return f"{number:.0f}" if number is not None and number.is_integer() and number < 100 else cell


def as_position(cell: str) -> int | None:
    """Read a whole number of at most MAX_DIGITS digits, as people and spreadsheets write it."""
    if cell.isdecimal() and len(cell) <= MAX_DIGITS:
        return int(cell)
    if re.fullmatch(r"\d{1,3}(([,'\s]\d{3}){1,5}|(\.\d{3}){2,5})", cell):
        return int(re.sub(r"\D", "", cell))
    # 50.000 may be fifty, or fifty thousand.
    number = None if re.fullmatch(r"\d{1,3}\.\d{3}", cell) else as_number(cell)
    if number is None or not number.is_integer():
        return None
    return int(number) if 0 <= number < 10**MAX_DIGITS else None
