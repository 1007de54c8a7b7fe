"""Finding the files that options name."""

import os
from collections.abc import Iterator

from dscan.options.declare import (
    Options,
    declared_in,
)
from dscan.options.kinds import (
    FILE,
    FILES,
    Frame,
    as_list,
)
from dscan.options.kinship import KINSHIP, KINSHIP_WORDS, kinship_files
from dscan.options.variant_sets import words_in


def files_named_in(options: Options) -> Iterator[str]:
    """Yield the path of each side file, such as a list of samples, that `options` name."""
    for declared in declared_in(type(options)):
        kind = declared.metadata["kind"]
        given = as_list(getattr(options, declared.name))
        values = [value for value in given if not isinstance(value, Frame)]
        if kind in (FILE, FILES):
            yield from values
        elif kind is KINSHIP:
            for prefix in set(values).difference(KINSHIP_WORDS):
                yield from kinship_files(prefix)
        elif kind.may_be_file:
            paths = (os.path.expanduser(word) for value in values for word in words_in(value))
            yield from (os.path.abspath(path) for path in paths if os.path.isfile(path))
