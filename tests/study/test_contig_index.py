"""The index of contigs finds what a search through all their names finds."""

import pytest

from dscan import InputError
from dscan.genotypes.store.contigs import find_contig
from dscan.study.contig_index import ContigIndex

NAMES = ["chr1", "2", "chr3", "3", "X", "scaffold 7"]


@pytest.mark.parametrize("name", [*NAMES, "1", "chr2", "CHR3", "chrx", "scaffold_7", "4", ""])
def test_the_index_agrees_with_find_contig(name):
    try:
        expected = find_contig(name, NAMES)
    except InputError:
        expected = None
    assert ContigIndex(NAMES).code_of(name) == expected
