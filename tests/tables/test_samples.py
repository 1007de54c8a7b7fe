"""Samples are matched in one way: at import, between two inputs, and with a table."""

import numpy as np
import pytest

import dscan
from dscan.tables.samples import Samples, sample_order
from tests.studies import make_study


@pytest.mark.parametrize(
    ("first", "other", "order"),
    [
        (Samples("abc"), Samples("abc"), None),
        (Samples("abc", "fff"), Samples("cab", "000"), [1, 2, 0]),
        (Samples("abc"), Samples("cx"), [-1, -1, 0]),
        (Samples("aab", "fgh"), Samples("baa", "hgf"), [2, 1, 0]),
        (Samples("ab", "fg"), Samples(["g_b", "f_a"]), [1, 0]),
        (Samples("12", "fg"), Samples(["g_2", "f_1"]), [1, 0]),
        (Samples(["g_2", "f_1"]), Samples("12", "fg"), [1, 0]),
        (Samples("12", "ff"), Samples("12", "gf"), [-1, 1]),
        (Samples("12", "ff"), Samples("12", "02"), None),
        (Samples("ab", "ff"), Samples("ab", "gg"), None),
    ],
)
def test_families_count_only_where_a_name_is_repeated_or_a_number(first, other, order):
    found = sample_order(first, other, ["one", "two"])
    assert (found if found is None else found.tolist()) == order


def test_a_repeated_name_without_families_is_refused():
    with pytest.raises(dscan.InputError, match="two repeats the sample name 'a'"):
        sample_order(Samples("ab"), Samples("baa"), ["one", "two"])


def test_import_and_a_second_input_agree(tmp_path):
    study = make_study(1, 20)
    two = make_study(2, 20, contigs=("2",))
    order = np.random.default_rng(0).permutation(len(two.samples))
    expected = dscan.ld_matrix(
        study.write_bed(tmp_path / "1.bed"), input_b=two.write_bed(tmp_path / "same.bed")
    )
    two.alleles = two.alleles[:, order]
    two.write_bed(tmp_path / "2.bed")
    (tmp_path / "2.fam").write_text("".join(f"0 s{n} 0 0 0 -9\n" for n in order))
    store = dscan.import_genotypes([tmp_path / "1.bed", tmp_path / "2.bed"], tmp_path / "store")
    assert "other families" in str(store)
    np.testing.assert_array_equal(dscan.ld_matrix(store, region="1", region_b="2"), expected)
    apart = dscan.ld_matrix(tmp_path / "1.bed", input_b=tmp_path / "2.bed")
    np.testing.assert_array_equal(apart, expected)


def test_many_families_that_number_their_members_alike_are_told_apart():
    families = [f"F{number // 2}" for number in range(2000)]
    names = ["1", "2"] * 1000
    order = sample_order(Samples(names, families), Samples(names[::-1], families[::-1]), "ab")
    assert order.tolist() == list(reversed(range(2000)))
