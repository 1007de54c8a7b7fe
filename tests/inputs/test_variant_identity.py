"""Statistics, annotations, sets and pairs all know a variant by its ID, position and alleles."""

import re
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest

import dscan
from dscan.arrow import from_text
from dscan.study.identity import SpeltNames
from dscan.study.key_index import KeyIndex

VARIANTS = pd.DataFrame(
    [
        ("rs1", "chr1", 1000, "A", "G"),
        ("rs2", "chr1", 2000, "C", "T"),
        ("rs2", "chr1", 2000, "C", "A"),
        (".", "chr1", 3000, "A", "AT"),
        (".", "chr1", 3000, "AT", "A"),
        ("rs5", "chr1", 5000, "G", "GC"),
        ("rs6", "chrX", 6000, "G", "T"),
    ],
    columns=["ids", "contigs", "positions", "ref", "alt"],
)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    counts = np.random.default_rng(0).binomial(2, 0.4, (len(VARIANTS), 300))
    path = tmp_path_factory.mktemp("identity") / "store"
    return dscan.from_array(counts, path, **VARIANTS.to_dict("list"))


def significant(store, stats):
    """Return the index of each variant that has a significant p, and the warnings."""
    made = dscan.clump(store, stats=stats)
    return sorted(made.to_pandas()["index"]), " ".join(made.info()["warnings"])


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("1:500", ("1", 500, "", "")),
        ("chr1:1,500", ("chr1", 1500, "", "")),
        ("1:500:a:gt", ("1", 500, "A", "GT")),
        ("1:500:A:G:imp:v1", ("1", 500, "A", "G")),
        ("1:500_A/G", ("1", 500, "A", "G")),
        ("1:500:A>G", ("1", 500, "A", "G")),
        ("1:500:SNP", ("1", 500, "", "")),
        ("1:500:A:<DUP:TANDEM>", ("1", 500, "A", "<DUP:TANDEM>")),
        ("X-500-A-G", ("X", 500, "A", "G")),
        ("chr1_500_A_G_b38", ("chr1", 500, "A", "G")),
        ("scaffold_7_500_A_G", ("scaffold_7", 500, "A", "G")),
        ("scaffold_7_500", ("scaffold_7", 500, "", "")),
        ("NC_000001.11:500:A:G", ("NC_000001.11", 500, "A", "G")),
        *((name, ("", 0, "", "")) for name in ["rs5", "", ":", "1:", "1:5-9", "1:" + "9" * 30]),
    ],
)
def test_an_id_may_spell_a_position_and_alleles(name, parts):
    spelt = SpeltNames(from_text(["2:1:C:T", name]).slice(1))
    first, second = (alleles[0].as_py() for alleles in spelt.alleles())
    assert (spelt.contigs()[0].as_py(), spelt.positions[0], first, second) == parts


@pytest.mark.parametrize("seed", range(10))
def test_the_key_index_finds_what_a_dict_does(seed):
    rng = np.random.default_rng(seed)
    keys, wanted = (rng.integers(0, 400, rng.integers(0, 600)) << 4 * seed for _ in range(2))
    rows_of = defaultdict(list)
    for row, key in enumerate(keys.tolist()):
        rows_of[key] += [row] if key else []
    expected = [(at, row) for at, key in enumerate(wanted.tolist()) for row in rows_of[key]]
    assert sorted(zip(*KeyIndex(keys).find(wanted), strict=True)) == expected


def test_a_key_that_all_share_does_not_pair_all_with_all():
    keys = np.append(np.ones(5000, np.int64), 2)
    assert [*map(list, KeyIndex(keys).find(keys))] == [[5000], [5000]]
    assert len(KeyIndex(keys).find(keys[:1])[0]) == 5000


NAMED = [
    ("ID REF ALT", "rs2 C A", 2),
    ("ID A1 A2", "rs2 A C", 2),
    ("ID A1 A2", "rs2 t g", 2),
    ("ID", "1:2000:C:A", 2),
    ("ID", "chr1_2000_A_C", 2),
    ("CHR POS REF ALT", "1 3000 AT A", 4),
    ("CHR POS REF ALT", "1 3000 A AT", 3),
    ("ID A1 A2", "1:3000:AT:A A AT", 4),
    ("ID A1 A2", "1:3000:AT:A D I", 4),
    ("ID CHR POS", "NA 23 6000", 6),
    ("ID REF ALT", "rs5 GT GCT", 5),
]


@pytest.mark.parametrize(("headings", "cells", "index"), NAMED)
def test_every_kind_of_file_finds_the_same_variant(store, side_file, headings, cells, index):
    path = side_file(f"{headings} p", f"{cells} 1e-9")
    assert significant(store, path) == ([index], "")
    assert store.variants(variants=path).index.tolist() == [index]
    scores = dscan.ld_score(store, annotations=path, window_kb=1).to_pandas()
    assert scores.pL2.argmax() == index
    hits = dscan.ld(store, set_a=path, set_b="rs1", min_r2=0).to_pandas()
    assert {*hits.index_a, *hits.index_b} == {0, index}


@pytest.mark.parametrize(
    "lines",
    [
        ["1-3000-AT-A rs1"],
        ["ID_A CHROM_A POS_A REF_A ALT_A ID_B", ". 1 3000 AT A rs1"],
        ["SNP1 SNP2", "1:3000:AT:A rs1 note"],
        ["SNP1 SNP2", "chr1:3000:AT:A chr1_1000_A_G_b38"],
    ],
)
def test_a_list_of_pairs_finds_it_too(store, side_file, lines):
    hits = dscan.ld(store, variant_pairs=side_file(*lines), min_r2=0).to_pandas()
    assert sorted([*hits.index_a, *hits.index_b]) == [0, 4]


@pytest.mark.parametrize(
    ("header", "row", "warning"),
    [
        ("ID A1 A2", "rs6 G C", "a variant's ID but other alleles.*: rs6"),
        ("ID", "rs2", "no REF and ALT .* left out: rs2"),
        ("CHR POS A1 A2", "1 3000 A AT", "no REF and ALT .* left out: 1:3000"),
        ("ID REF ALT", "rs5 GC G", "a variant's ID but other alleles.*: rs5"),
        ("ID REF ALT", "rs5 G GA", "a variant's ID but other alleles.*: rs5"),
        ("ID A1 A2", "X:6000:INDEL I D", "lack 1 significant variant"),
        ("CHR POS REF ALT", "X 6000 G *", "lack 1 significant variant"),
        ("ID REF ALT A1", "rs6 G T,C C", "a variant's ID but other alleles.*: rs6"),
        ("CHR POS REF ALT", "1 5000 GC G", "lack 1 significant variant"),
    ],
)
def test_no_variant_gets_a_p_that_may_be_anothers(store, side_file, header, row, warning):
    known = {"ID": "rs1", "CHR": "1", "POS": "1000", "A1": "G", "A2": "A", "REF": "A", "ALT": "G"}
    first = " ".join(known[heading] for heading in header.split())
    indexes, warnings = significant(
        store, side_file(f"{header} P", f"{first} 1e-9", f"{row} 1e-20")
    )
    assert indexes == [0]
    assert re.search(warning, warnings)


@pytest.mark.parametrize("rows", [slice(2, 5), slice(4, 7), slice(1, 2)])
def test_a_slice_of_a_frame_keeps_its_alleles(store, rows):
    chosen = store.variants()[rows]
    assert store.variants(variants=chosen).equals(chosen)


def test_a_row_with_the_very_alleles_displaces_a_vaguer_one(store, side_file):
    stats = side_file("ID A1 A2 P", "rs1 1 2 1e-9", "rs1 T C 1e-9", "rs1 A G 0.5", "rs6 G T 1e-9")
    assert significant(store, stats)[0] == [6]


def test_a_lone_allele_of_the_other_strand_is_counted(store, side_file):
    assert "fits only the other strand" in significant(store, side_file("ID A1 P", "rs6 C 1e-9"))[1]


@pytest.mark.parametrize(
    "lines",
    [
        ["SNP note", "rs1 top hit", "rs6 second hit"],
        ["SNP", "rs1\tBRCA1", "rs6\tTP53"],
        ["ID\trsid", "rs1\tss9", "rs6\tss8"],
        ["Marker,Chr,Pos", "rs1,1,12.5", "rs6,X,unmapped"],
        ["1 1000 A G", "1 2000 C G", "X 6000 G T"],
    ],
)
def test_a_list_may_have_more_than_its_headings_say(store, side_file, lines):
    assert store.variants(variants=side_file(*lines)).index.tolist() == [0, 6]


def test_an_indel_may_be_swapped_where_snps_are_too(store, side_file):
    stats = side_file("CHR POS REF ALT P", "1 1000 G A 1e-9", "1 5000 GC G 1e-9")
    assert significant(store, stats) == ([0, 5], "")


def test_rows_without_alleles_go_in_order_if_each_variant_has_one(store, side_file):
    indexes, warnings = significant(store, side_file("SNP P", "rs2 0.5", "rs2 1e-9"))
    assert indexes == [2]
    assert "matched in order" in warnings


@pytest.mark.parametrize("name", ["rs1", "1:1000:A:G"])
def test_an_id_at_another_variants_position_is_counted(store, side_file, name):
    rows = [f"{name} 1 5000 0.5", "rs6 X 6000 1e-9"]
    _, warnings = significant(store, side_file("SNP CHR BP P", *rows))
    assert f"1 row with an ID of one variant and the position of another: {name}." in warnings


@pytest.fixture(scope="module")
def locus(tmp_path_factory):
    """Give genotypes, and statistics in which two A/T variants and one A/G are flipped."""
    frequencies = np.array([0.2, 0.2, 0.8, 0.2, 0.8, 0.2, 0.5])
    counts = np.random.default_rng(0).binomial(2, frequencies[:, None], (7, 500))
    ids = [f"v{n}" for n in range(7)]
    path = tmp_path_factory.mktemp("locus") / "store"
    store = dscan.from_array(counts, path, ids=ids, ref="A", alt=[*"GGGTTTT"])
    stats = {"SNP": ids, "A1": [*"CGGTAAT"], "A2": [*"TAAATTA"], "EAF": frequencies, "Z": 3.0}
    return store, pd.DataFrame(stats)


def test_frequencies_tell_the_strand_of_ambiguous_variants(locus):
    made = dscan.ld_matrix(locus[0], stats=locus[1])
    assert made.variants.counted_allele.tolist() == [*"GGGTTT"]
    assert made.variants.allele_match.tolist()[3:] == ["by_frequency"] * 3
    np.testing.assert_allclose(made.r, np.corrcoef(locus[0].genotypes()[:6]), atol=1e-12)
    assert made.info()["stats_left_out"] == {"ambiguous": ["v6"]}
    assert "--ambiguous-strand same" in " ".join(made.info()["warnings"])


@pytest.mark.parametrize("frequency", [np.nan, 0.2])
def test_no_frequency_or_that_of_the_minor_allele_tells_nothing(locus, frequency):
    made = dscan.ld_matrix(locus[0], stats=locus[1].assign(EAF=frequency))
    assert made.info()["stats_left_out"] == {"ambiguous": ["v3", "v4", "v5", "v6"]}


def test_an_option_keeps_ambiguous_variants_as_they_are_written(locus):
    made = dscan.ld_matrix(locus[0], stats=locus[1], ambiguous_strand="same")
    assert made.variants.counted_allele.tolist() == [*"GGGTAAT"]
