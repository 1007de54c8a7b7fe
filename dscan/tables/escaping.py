"""How users' names are written in text tables, and recognised when such a table is read again.

A name must not run as a formula in a spreadsheet, and must stay one cell and one member of a list.
All other names are written as they are, since PLINK and ldsc match them letter by letter.
"""

import re
from collections.abc import Collection, Iterable, Set

FORMULA_SIGNS = "=+-@"

# A name that has apostrophes before its sign gains one more, so that one can always be taken off.
_SIGN = rf"['\s]*[{re.escape(FORMULA_SIGNS)}]"
_FORMULA = re.compile(_SIGN + ".", re.DOTALL)
# UK Biobank gives such IDs to withdrawn samples.
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?(e[-+]?[0-9]+)?")
_NEEDS_QUOTES = re.compile(r'["\t\r\n]')
_WHITE_SPACE = re.compile(r"\s")
_MAY_BE_RESPELT = re.compile(rf"^{_SIGN}|\s")


def as_cell(name: str) -> str:
    """Escape a name for a table whose cells lie between tabs."""
    cell = add_apostrophe(name)
    return _quote(cell) if _NEEDS_QUOTES.search(cell) else cell


def as_word(name: str, list_separator: str = "") -> str:
    """Escape a name, or a list from `join_names`, for a table that is split at white space."""
    word = replace_white_space(name) or "."
    if list_separator:
        # Even a lone sign or a number starts a formula when the rest of the list follows it.
        members = word.split(list_separator)
        word = list_separator.join(
            f"'{member}" if re.match(_SIGN, member) else member for member in members
        )
    else:
        word = add_apostrophe(word)
    # Only a quote at the start would open a quoted cell, and PLINK needs any others as they are.
    return _quote(word) if word.startswith('"') else word


def join_names(names: Collection[str], separator: str) -> str:
    """Join names to a list, in which `urllib.parse.unquote` restores each member."""
    joined = separator.join(names)
    if "%" not in joined and joined.count(separator) < len(names):
        return joined
    ambiguous = re.compile(rf"{re.escape(separator)}|%(?=[0-9A-Fa-f]{{2}})")
    return separator.join(ambiguous.sub(lambda sign: f"%{ord(sign[0]):X}", name) for name in names)


def add_apostrophe(name: str) -> str:
    """Put an apostrophe before a name that a spreadsheet would run as a formula."""
    is_formula = _FORMULA.match(name) and not _NEGATIVE_NUMBER.fullmatch(name)
    return f"'{name}" if is_formula else name


def remove_apostrophe(cell: str) -> str:
    """Take off the apostrophe that `add_apostrophe` has put before a name."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def replace_white_space(name: str) -> str:
    """Turn each character of white space into an underscore."""
    return _WHITE_SPACE.sub("_", name)


def written_spellings(names: Iterable[str]) -> dict[str, str]:
    """Map each cell that a written name is read back as, if that is not the name, to the name."""
    spellings: dict[str, str] = {}
    # Most studies have no such name, which one text shows much sooner than a search of each.
    joined = "\0" + "\0".join(names)
    signs = [sign for sign in f"'{FORMULA_SIGNS}" if sign in joined]
    if joined.split() == [joined] and not any(f"\0{sign}" in joined for sign in signs):
        return spellings
    for name in filter(_MAY_BE_RESPELT.search, names):
        cell = add_apostrophe(name).strip()
        # The readers of side files strip cells, and turn line breaks in them into spaces.
        on_one_line = re.sub(r"\r*\n+|\r", " ", cell)
        word = add_apostrophe(replace_white_space(name))
        spellings |= dict.fromkeys({cell, on_one_line, word} - {name, ""}, name)
    return spellings


def original_names(cells: Set[str], names: Iterable[str]) -> dict[str, str]:
    """Map those of a file's cells that are escaped to the names that they stand for.

    `names` are all that the study has, and are gone through twice.
    """
    spellings = written_spellings(names)
    escaped = {cell: name for cell, name in spellings.items() if cell in cells}
    if not escaped:
        return {}
    # A cell may also be another name. `a_b` then means itself, and not `a b`. `'=a` means `=a`,
    # unless the file has `=a` too, which shows that nothing in it was escaped.
    for cell in escaped.keys() & names:
        name = escaped[cell]
        if cell != f"'{name}" or (name in cells and name not in spellings):
            del escaped[cell]
    return escaped


def _quote(text: str) -> str:
    """Put text between double quotes, doubling any that it holds."""
    return '"' + text.replace('"', '""') + '"'
