"""Reading genetic maps."""

import gzip

import numpy as np
import pytest

from dscan import InputError
from dscan.tables import lists
from dscan.tables.genetic_map import read_genetic_map
from dscan.tables.samples import Samples


def as_lists(genetic_map):
    """Return a map's points as plain lists, by contig."""
    return {name: (bp.tolist(), cm.tolist()) for name, (bp, cm) in genetic_map.items()}


def test_shuffled_points_of_many_contigs_are_gathered_and_sorted(file):
    lines = [f"c{n} {bp} {n + bp / 4}" for n in range(3000) for bp in (1, 2, 3)]
    np.random.default_rng(0).shuffle(lines)
    genetic_map = read_genetic_map(file("\n".join(["chr position cM", *lines])))
    assert as_lists(genetic_map) == {
        f"c{n}": ([1, 2, 3], [n + 0.25, n + 0.5, n + 0.75]) for n in range(3000)
    }


def test_a_contig_without_a_usable_point_is_left_out(file):
    path = file("chr position cM\n1 0 1\n2 9 2\n3 5 NA\n4 7 3\n5 0 0\n")
    assert as_lists(read_genetic_map(path)) == {"2": ([9], [2]), "4": ([7], [3])}


def test_a_map_without_contigs_has_the_key_none(file):
    assert as_lists(read_genetic_map(file("position cM\n9 2\n5 1\n"))) == {None: ([5, 9], [1, 2])}


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_long_and_short_tables_refuse_a_workbook_alike(file, compress):
    path = file(compress(b"PK\x03\x04sheet"))
    with pytest.raises(InputError, match="is a workbook"):
        read_genetic_map(path)
    with pytest.raises(InputError, match="is a workbook"):
        lists.listed_samples(path, Samples(["a"]))
