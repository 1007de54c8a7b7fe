"""Looking up many contig names in a store that may have many contigs."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from dscan.genotypes.calls import bare_contig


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

    @cached_property
    def _codes_by_bare_name(self) -> dict[str, int]:
        """Map each contig's name without `chr` to its code, unless two contigs share that name."""
        bare_names = [*map(bare_contig, self._names)]
        times = Counter(bare_names)
        return {name: code for code, name in enumerate(bare_names) if times[name] == 1}
