"""Options that take files of variants, or their names between commas, or both."""

import re
from os.path import dirname, expanduser, isdir, isfile

from dscan.options.kinds import (
    Kind,
    name_list,
    one_or_more,
)

FILE_NAME = re.compile(r".*\.(txt|[ct]sv|list|fam|bim|bed|in|out|gz)")
"""Matches a word that is meant as a file's name, even if there is no such file."""
_THOUSANDS = re.compile(r":\d+(,\d{3})*(-\d+(,\d{3})*)?(?=,|$)")


def variant_set(metavar: str, expected: str) -> Kind:
    """Make the kind that takes files of variants, variants' names, or a mix of both."""
    return one_or_more(name_list(metavar, expected))._replace(may_be_file=True)


def is_file_name(word: str) -> bool:
    """Tell whether a word names an existing file, or has the suffix of a list's file."""
    return isfile(word) or bool(FILE_NAME.fullmatch(word))


def words_in(text: str) -> list[str]:
    """Split text at commas into files and variants' names.

    A comma within a file's path, or between the thousands of a position, does not split.
    """
    path = expanduser(text)
    folder = dirname(path)
    if isfile(path) or ("," in folder and isdir(folder)):
        return [text]
    words = _THOUSANDS.sub(lambda position: position[0].replace(",", ""), text).split(",")
    return [word.strip() for word in words if word.strip()]
