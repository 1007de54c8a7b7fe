"""Looking up many contig names in a store that may have many contigs."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from dscan.genotypes.calls import bare_contig
from dscan.genotypes.chromosomes import non_autosomes

# Unlike a piece of one, such as chrX_random.
_WHOLE_CHROMOSOME = re.compile(r"(chr)?(\d+|[xy]|mt?)|nc_[\d.]+", re.IGNORECASE)


class ContigIndex:
    """A store's contigs by name, under the rule of `find_contig` but in constant time each."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._codes = {name: code for code, name in reversed([*enumerate(names)])}

    def code_of(self, name: str) -> int | None:
        """Return the code of a contig, whose name may gain or lose a `chr`; None if unknown."""
        if name in self._codes:
            return self._codes[name]
        return self._codes_by_bare_name.get(bare_contig(name))

    def codes_of(self, names: Sequence[str]) -> dict[str, int]:
        """Map those of a table's contigs that are here to their codes.

        X may also be 23, Y 24 and MT 26 or M, on either side, unless that side's other names show
        these to be autosomes.
        """
        codes = {name: code for name in names if (code := self.code_of(name)) is not None}
        if any(_WHOLE_CHROMOSOME.fullmatch(name) for name in names if name not in codes):
            taken = set(codes.values())
            kinds = _whole_non_autosomes(self._names).items()
            free = {
                kind: self._codes[name] for name, kind in kinds if self._codes[name] not in taken
            }
            for name, kind in _whole_non_autosomes(names).items():
                if kind in free:
                    codes.setdefault(name, free[kind])
        return codes

    @cached_property
    def _codes_by_bare_name(self) -> dict[str, int]:
        """Map each contig's name without `chr` to its code, unless two contigs share that name."""
        bare_names = [*map(bare_contig, self._names)]
        times = Counter(bare_names)
        return {name: code for code, name in enumerate(bare_names) if times[name] == 1}


def _whole_non_autosomes(names: Sequence[str]) -> dict[str, str]:
    """Map the names of whole chromosomes that are no autosomes to their kinds, such as X."""
    return non_autosomes([*filter(_WHOLE_CHROMOSOME.fullmatch, names)])
