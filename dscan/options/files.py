"""Finding the files that options name."""

import os
from collections.abc import Iterator

from dscan.options.declare import FILE, FILES, Options, as_list, declared_in
from dscan.options.variant_sets import words_in


def files_named_in(options: Options) -> Iterator[str]:
    """Yield the side files that `options` name to be read."""
    for declared in declared_in(type(options)):
        kind = declared.metadata["kind"]
        values = as_list(getattr(options, declared.name))
        if kind in (FILE, FILES):
            yield from values
        elif kind.may_be_file:
            paths = (os.path.expanduser(word) for text in values for word in words_in(text))
            yield from (os.path.abspath(path) for path in paths if os.path.isfile(path))
