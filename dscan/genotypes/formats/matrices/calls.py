"""Chooses how a table's cells are coded, and turns their codes into variants."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from dscan.arrays import Codes
from dscan.genotypes.calls import VariantBatch
from dscan.genotypes.formats import dosages
from dscan.genotypes.formats.alleles import Site, from_genotypes, from_letters
from dscan.genotypes.formats.matrices import cells
from dscan.genotypes.formats.matrices.table import EXAMINED_COLUMNS, GenotypeTable
from dscan.genotypes.formats.reading import ReadContext
from dscan.messages.errors import InputError
from dscan.options import ReadOptions

NO_POSITION = "variants without a position, placed by their order"
_PARTLY_KNOWN = "partly informative calls (C and D), read as missing"
_RECODE = "Recode one parent as A, the heterozygote as H, the other parent as B and the rest as NA."


def choose_coding(table: GenotypeTable, options: ReadOptions) -> cells.CellCoding:
    """Choose the coding of a table's calls by --coding, or else from its first rows."""
    calls = [call.upper() for call in table.cells(*table.calls[:EXAMINED_COLUMNS])]
    if options.coding == "bases":
        return cells.BASES
    if table.layout.format == "rqtl" and not options.coding and set() < {*calls} <= {*"12345"}:
        raise InputError(f"{table.path} numbers calls from 1. {_RECODE} Or give --coding 0/1/2.")
    if options.coding == "A/H/B" or _is_cross(table, {*calls}):
        return cells.CROSS
    # Zeros occur among letters too.
    calls = [call for call in calls if call not in ("0", "0/0")]
    if 2 * sum(map(cells.is_letters, calls)) > len(calls):
        return cells.TASSEL_LETTERS if table.layout.format == "hapmap" else cells.LETTERS
    return cells.count_coding(options, table.layout.dosages)


def _is_cross(table: GenotypeTable, calls: set[str]) -> bool:
    """Tell whether a table with these `calls` is a cross. Refuse one that could be of bases."""
    is_rqtl = table.layout.format == "rqtl"
    if not calls <= cells.CROSS_CODES.keys() or (calls.isdisjoint("HB") and not is_rqtl):
        return False
    # Some programs write H for any heterozygote of bases.
    has_bases = calls & {"B", "C"} == {"C"} or table.column("alleles", "ref") is not None
    if has_bases and not is_rqtl:
        raise InputError(
            f"{table.path} does not show whether its calls ({', '.join(sorted(calls))}) are of a "
            "cross or are bases. Say so with --coding A/H/B or --coding bases."
        )
    return True


def codes_to_variants(
    table: GenotypeTable,
    coding: cells.CellCoding,
    batches: Iterable[tuple[Sequence[Site], Codes]],
    context: ReadContext,
) -> Iterator[VariantBatch]:
    """Convert batches of a table's cell codes to variants, and refuse a -1 of doubtful meaning.

    The codes are [variant, sample] for counts, and [variant, sample, copy] for letters.
    """
    notes = context.notes
    is_stated = table.layout.format in ("raw", "traw", "012", "bimbam")
    seen: set[int] = set()
    for sites, codes in batches:
        if codes.ndim == 3:
            _name_alleles_beside_gaps(sites, codes)
            long_alleles = [()] * len(sites)
            yield from_letters(
                sites, codes, long_alleles, cells.UNKNOWN_LETTERS, context.keeps_half_calls, b"-"
            )
            continue
        if coding is cells.CROSS:
            sites = [site._replace(ref="A", alts=["B"]) for site in sites]
            notes[_PARTLY_KNOWN] += int(np.count_nonzero(codes == cells.PARTLY_KNOWN))
        highest = codes.max()
        if highest >= cells.UNCERTAIN:
            has_dosages = (codes >= cells.UNCERTAIN).any(axis=1)
            notes[dosages.dosage_note(context.options)] += int(has_dosages.sum())
            notes[dosages.UNCERTAIN] += int(np.count_nonzero(codes == cells.UNCERTAIN))
            codes = codes % cells.DOSAGE
        if highest >= cells.MINUS_ONE and not is_stated:
            notes["cells of -1, read as missing"] += int(np.sum(codes == cells.MINUS_ONE))
        seen |= {code for code in {*range(highest + 1)} - seen if code in codes}
        yield from_genotypes(sites, codes)
    if cells.PARTLY_KNOWN in seen and not (0 in seen and (2 in seen or context.options.coding)):
        lack = "B (if they are partly informative, give --coding A/H/B)" if 0 in seen else "A"
        raise InputError(f"{table.path} has C or D for a parent, since it has no {lack}. {_RECODE}")
    if cells.MINUS_ONE in seen and not (is_stated or 2 in seen or context.options.coding):
        raise InputError(
            f"{table.path} holds -1 and no 2, so -1 could be a genotype or a missing call. If the "
            "genotypes are -1, 0 and 1, give --coding=-1/0/1; if -1 is missing, --coding 0/1/2."
        )


def _name_alleles_beside_gaps(sites: Sequence[Site], codes: Codes) -> None:
    """Give TASSEL's heterozygous deletions their site's other allele, or none if it has several."""
    is_beside_gap = codes == ord(cells.BESIDE_GAP)
    for offset in np.flatnonzero(is_beside_gap.any(axis=(1, 2))).tolist():
        site = sites[offset]
        alleles = {*codes[offset].tobytes().decode(), site.ref, *site.alts}
        first, *others = alleles & {"+"} or alleles & {*"ACGT"} or {"+"}
        codes[offset, is_beside_gap[offset, :, 0]] = list(b"NN" if others else f"{first}-".encode())
