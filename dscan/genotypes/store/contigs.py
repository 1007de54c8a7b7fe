"""Finding a contig by the name that a user gives."""

from collections.abc import Sequence

from dscan.genotypes.calls import same_contig
from dscan.messages.display import listing, quoted
from dscan.messages.errors import InputError


def find_contig(wanted: str, names: Sequence[str]) -> int:
    """Return the offset of `wanted` in `names`, allowing for a `chr` that one of them lacks."""
    if wanted in names:
        return names.index(wanted)
    alike = [offset for offset, name in enumerate(names) if same_contig(name, wanted)]
    if len(alike) == 1:
        return alike[0]
    form = " A region is CHR or CHR:START-END." if ":" in wanted else ""
    raise InputError(f"There is no contig {quoted(wanted)}.{form} Choose one of: {listing(names)}.")
