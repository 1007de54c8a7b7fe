"""Crosses coded A, H and B, R/qtl's layouts, BIMBAM, and tables of polyploids."""

from pathlib import Path

import numpy as np
import pytest
import zarr

import dscan
from dscan import InputError
from tests.genotypes import writers
from tests.genotypes.oracles import labels
from tests.helpers import stored_genotypes

FILES = Path(__file__).with_name("files")
CALLS = [[0, 2, 1, -1], [1, 1, 0, 2], [2, 0, 0, 1]]
NAMES = ["S1", "S2", "S3", "S4"]
CROSS = [
    ["id", "m1", "m2", "m3"],
    ["S1", *"AHB"],
    ["S2", *"BHA"],
    ["S3", *"HAA"],
    ["S4", *"-BH"],
]
BIMBAM = "m1 G A 0 2 1 NA\nm2 T C 1 1 0 2\nm3 AT A 2 0 0 1\n"


def text_of(rows, separator=","):
    return "".join(separator.join(row) + "\n" for row in rows)


def rqtl(*traits, cm=True, rotated=False):
    """Return the cross as R/qtl's rows, with these columns of phenotypes before it."""
    blank = [""] * (len(traits) + 1)
    rows = [[*(trait[i] for trait in traits), *row] for i, row in enumerate(CROSS)]
    rows[1:1] = [[*blank, "1", "1", "X"], [*blank, "0", "2.5", "40"]][: 1 + cm]
    return [*zip(*rows, strict=True)] if rotated else rows


def column(store, name):
    return zarr.open_group(store.path, mode="r")[name][:].tolist()


@pytest.mark.parametrize(
    "file", ["cross-tables/abh.csv", "cross-tables/rqtl.csv", "bimbam/geno.txt"]
)
def test_the_pairs_are_those_that_numpy_gives(tmp_path, file):
    pairs = dscan.ld(FILES / file, tmp_path / "ld", min_r2=0).to_arrow().to_pylist()
    first = min(pairs, key=lambda pair: (pair["id_a"], pair["id_b"]))
    assert (len(pairs), first["n"]) == (15, 40)
    assert first["r2"] == pytest.approx(0.721411, abs=1e-6)


@pytest.mark.parametrize("missing", ["-", "NA", ""])
@pytest.mark.parametrize("letters", ["AHB", "ahb", "aHb"])
@pytest.mark.parametrize("rows", [CROSS, [*zip(*CROSS, strict=True)]], ids=["samples", "variants"])
def test_a_cross_may_lie_either_way(load, rows, letters, missing):
    text = text_of(rows).translate(str.maketrans("AHB", letters)).replace("-", missing)
    store = load(text)
    assert (store.samples, stored_genotypes(store).tolist()) == (NAMES, CALLS)
    assert {label[2:] for label in labels(store)} == {("A", "B")}


@pytest.mark.parametrize(("other", "copies"), [("H", 1), ("B", 2)])
def test_a_backcross_or_inbred_lines_have_two_letters(load, other, copies):
    store = load(f"id,m1,m2\nS1,A,{other}\nS2,{other},A\n")
    assert stored_genotypes(store).tolist() == [[0, copies], [copies, 0]]


def test_partly_informative_calls_are_missing_and_counted(load):
    store = load("id,m1,m2\nS1,A,C\nS2,D,B\nS3,H,C\n")
    assert stored_genotypes(store).tolist() == [[0, -1, 1], [-1, 2, -1]]
    assert store.info()["notes"]["partly informative calls (C and D), read as missing"] == 3


@pytest.mark.parametrize("rotated", [False, True])
@pytest.mark.parametrize("cm", [False, True])
@pytest.mark.parametrize("separator", [",", ";", "\t", ", "])
def test_rqtl_gives_names_chromosomes_centimorgans_and_a_phenotype(load, rotated, cm, separator):
    traits = ["bp", "1", "0", "-", "1"], ["sex", *"fmfm"], ["pgm", *"0011"]
    store = load(text_of(rqtl(*traits, cm=cm, rotated=rotated), separator))
    assert (store.samples, stored_genotypes(store).tolist()) == (NAMES, CALLS)
    assert [label[0] for label in labels(store)] == ["1", "1", "X"]
    assert column(store, "variant_id") == ["m1", "m2", "m3"]
    assert "2 cases, 1 controls" in str(store)
    if cm:
        assert column(store, "variant_cm") == [0, 2.5, 40]


@pytest.mark.parametrize("rotated", [False, True])
@pytest.mark.parametrize("count", [4, 90])
def test_none_of_many_phenotypes_is_chosen(load, rotated, count):
    traits = ([f"t{n}", *"0110"] for n in range(count))
    store = load(text_of(rqtl(*traits, rotated=rotated)))
    assert stored_genotypes(store).tolist() == CALLS
    assert "cases" not in str(store)


def test_rqtl_may_have_pairs_of_letters(load):
    store = load("y,m1,m2\n,1,1\n0.5,AA,AB\n1.5,BB,-\n7,AB,AA\n")
    assert stored_genotypes(store).tolist() == [[0, 2, 1], [1, -1, 0]]


def test_ld_scores_use_rqtls_centimorgans(tmp_path):
    path = FILES / "cross-tables/rqtl.csv"
    rows = [line.split(",")[1:] for line in path.read_text().splitlines()]
    cm = np.array(rows[2], float)
    r2 = np.corrcoef([["AHB".index(call) for call in row] for row in rows[3:]], rowvar=False) ** 2
    expected = ((r2 - (1 - r2) / 38) * (abs(cm - cm[:, None]) <= 3)).sum(axis=1)
    dscan.ld_score(path, tmp_path / "scores", window_cm=3)
    (scores,) = tmp_path.glob("scores*.l2.ldscore*")
    assert np.loadtxt(scores, skiprows=1, usecols=-1) == pytest.approx(expected, abs=1e-3)


def test_a_table_of_two_bases_is_no_cross(load):
    text = "id,m1,m2\nS1,A,C\nS2,C,A\nS3,A,A\n"
    assert [label[2:] for label in labels(load(text))] == [("A", "C")] * 2
    assert stored_genotypes(load(text, coding="A/H/B")).tolist() == [[0, -1, 0], [-1, 0, 0]]


@pytest.mark.parametrize(
    ("text", "cross", "bases"),
    [
        ("marker,S1,S2,S3\nm1,A,H,C\n", [0, 1, -1], [0, -1, 2]),
        ("marker,alleles,S1,S2,S3\nm1,A/G,A,H,B\n", [0, 1, 2], [0, -1, -1]),
    ],
)
def test_letters_that_could_be_either_are_asked_about(load, text, cross, bases):
    with pytest.raises(InputError, match="--coding A/H/B or --coding bases"):
        load(text)
    assert stored_genotypes(load(text, coding="A/H/B")).tolist() == [cross]
    assert stored_genotypes(load(text, coding="bases")).tolist() == [bases]


@pytest.mark.parametrize(
    ("first", "last", "remedy"), [("A,H", "G,A", "bases"), ("A,A", "H,B", "A/H/B")]
)
def test_late_letters_of_the_other_kind_are_refused(load, first, last, remedy):
    with pytest.raises(InputError, match=f"line 22, column 2.*--coding {remedy}"):
        load("IID,m1,m2\n" + f"S1,{first}\n" * 20 + f"S2,{last}\n")


@pytest.mark.parametrize(
    "text",
    [
        *(BIMBAM.replace(" ", separator) for separator in (" ", ",", ", ", " , ", "\t", ";")),
        *(BIMBAM.replace(" ", ", ", 3).replace("m2 T C", "m2,T,C"), BIMBAM.replace(" 1", ",1,")),
        "m1 G A 0,2,1,NA\nm2 T C 1,1,0,2\nm3 AT A 2,0,0,1\n",
        "m1 G A 0,0 2,0 1,0 NA\nm2 T C 1,0 1,0 0,0 2,0\nm3 AT A 2,0 0,0 0,0 1,0\n",
        "m1 G A 0.04 1.95 1.1 0.5\nm2 T C 1 9.8e-01 0 2\nm3 AT A 2.000 0 0 1\n",
    ],
)
def test_bimbam_counts_its_first_allele(load, text):
    store = load(text)
    assert stored_genotypes(store).tolist() == CALLS
    assert [label[2:] for label in labels(store)] == [("A", "G"), ("C", "T"), ("A", "AT")]
    assert column(store, "variant_id") == ["m1", "m2", "m3"]


def test_bimbam_with_numbers_for_alleles_needs_its_format(load):
    store = load("m1 1 2 0.3 1.7\n", format="bimbam", hard_call_threshold=0.4)
    assert stored_genotypes(store).tolist() == [[0, 2]]


@pytest.mark.parametrize(
    "input",
    [
        FILES / "tetraploid-table/letters.csv",
        FILES / "tetraploid-table/counts.csv",
        "taxa,m1,m2,m3\nS1,6,5,5\nS2,4,4,3\nS3,3,6,4\n",
        "taxa,m1,m2,m3\nS1,4,4,3\nS2,0,1,2\nS3,1,0,2\n",
        "CHROM POS S1 S2 S3\n1 5 0/0/0/1 0/0/1/1 0/1/1/1\n",
        "m1, G, A, 0, 1, 3.2, 2, 2, 4\n",
    ],
)
def test_a_table_of_polyploids_is_refused_as_such(load, input):
    with pytest.raises(InputError, match="polyploids are not supported"):
        load(input)


def test_wide_rows_keep_their_empty_cells(load, tmp_path):
    counts = np.random.default_rng(1).integers(-1, 3, (20, 9000))
    rows = [[f"S {n}", *np.array(["AA", "AG", "GG", ""])[row]] for n, row in enumerate(counts)]
    header = ["IID", *(f"rs{n}" for n in range(9000))]
    store = load(writers.lines(tmp_path / "wide.tsv", [header, *rows], "\t"))
    assert np.array_equal(stored_genotypes(store), counts.T)


def recoded(rows, calls):
    """Return the text of a cross with these three `calls` for A, H and B."""
    codes = dict(zip("AHB", calls, strict=True))
    return text_of([codes.get(cell, cell) for cell in row] for row in rows)


@pytest.mark.parametrize("coding", [None, "A/H/B"])
@pytest.mark.parametrize("letters", ["BHD", "bhd", "BBD", "DHH", "BHC"])
@pytest.mark.parametrize("rows", [CROSS, [*zip(*CROSS, strict=True)], rqtl(), rqtl(rotated=True)])
def test_a_cross_of_other_parents_is_refused(load, rows, letters, coding):
    with pytest.raises(InputError, match=r"has no A\. Recode one parent as A"):
        load(recoded(rows, letters), coding=coding)


def test_another_parent_is_noticed_after_the_first_rows(load):
    with pytest.raises(InputError, match="has no A"):
        load("IID,m1,m2\n" + "".join(f"S{n},B,H\n" for n in range(20)) + "S20,D,D\n")


@pytest.mark.parametrize(("rows", "letters"), [(CROSS, "AHD"), (rqtl(), "AHC")])
def test_partly_informative_calls_without_b_need_the_coding(load, rows, letters):
    with pytest.raises(InputError, match=r"has no B.*--coding A/H/B"):
        load(recoded(rows, letters))
    store = load(recoded(rows, letters), coding="A/H/B")
    assert stored_genotypes(store)[0].tolist() == [0, -1, 1, -1]


@pytest.mark.parametrize("cm", ["", ",0,2.5,40\n", ",0,1,0\n"])
@pytest.mark.parametrize("contigs", ["1,1,2", "1,1,1", "1,2,X", "7,8,10"])
def test_rqtl_may_have_counts(load, contigs, cm):
    store = load(f"id,m1,m2,m3\n,{contigs}\n{cm}" + recoded(CROSS[1:], "012"))
    assert (store.samples, stored_genotypes(store).tolist()) == (NAMES, CALLS)
    assert [label[0] for label in labels(store)] == contigs.split(",")
    if cm:
        assert column(store, "variant_cm") == [*map(float, cm[1:].split(","))]


@pytest.mark.parametrize(
    "text",
    [
        "id,m1,m2,m3\n,0,0,2\n" + recoded(CROSS[1:], "012"),
        "y,m1,m2,m3\n,1,1,2\n5.5,0,1,2\n6.5,2,1,0\n7.5,1,0,0\n8.5,-,2,1\n",
        *(recoded(rqtl(cm=cm, rotated=True), "012") for cm in (False, True)),
        recoded(rqtl(rotated=True), "012").replace("m1,1", "m1,X").replace("m2,1", "m2,X"),
    ],
)
def test_chromosomes_that_could_be_counts_are_asked_about(load, text):
    with pytest.raises(InputError, match=r"holds chromosomes.*--format rqtl or --format table"):
        load(text)
    assert stored_genotypes(load(text, format="rqtl")).tolist() == CALLS


def test_a_first_sample_without_a_phenotype_is_no_row_of_chromosomes(load):
    store = load("status,rs1,rs2,rs3\n,1,0,1\n1,2,1,0\n0,0,1,2\n")
    assert stored_genotypes(store).tolist() == [[1, 2, 0], [0, 1, 1], [1, 0, 2]]


@pytest.mark.parametrize("numbers", ["123", "122"])
def test_rqtls_own_numbers_are_refused(load, numbers):
    with pytest.raises(InputError, match=r"numbers calls from 1.*Recode"):
        load(recoded(rqtl(), numbers))


def with_alleles(pair, separator=","):
    rows = ([f"v{n}", *pair.split(","), *map(str, row)] for n, row in enumerate(CALLS))
    return text_of(rows, separator).replace("-1", "NA")


@pytest.mark.parametrize("separator", [",", ", ", " ", "\t"])
@pytest.mark.parametrize("pair", ["NA,NA", "X,Y", "x,y", ".,.", "-,-", "N,N", "?,?", "minor,major"])
def test_bimbam_may_have_placeholders_for_alleles(load, pair, separator):
    store = load(with_alleles(pair, separator))
    assert stored_genotypes(store).tolist() == CALLS
    alt, ref = pair.upper().split(",")
    alleles = {(ref.upper(), alt.upper()) for *_, ref, alt in labels(store)}
    assert alleles == {(".", ".") if ref == alt else (ref, alt)}


@pytest.mark.parametrize(
    "text",
    [
        *map(with_alleles, ["0,0", "1,2", "0,1"]),
        with_alleles("1,2").replace("v1,1,2", "v1,2,1"),
        with_alleles("NA,NA").replace("v", "S"),
    ],
)
def test_alleles_that_could_be_calls_are_asked_about(load, text):
    with pytest.raises(InputError, match="--format bimbam or --format table"):
        load(text)
    assert stored_genotypes(load(text, format="bimbam")).tolist() == CALLS
    assert stored_genotypes(load(text, format="table")).size == 18


@pytest.mark.parametrize("pair", ["NA,NA", "0,0", "1,2", ".,."])
def test_bimbam_with_placeholders_may_mix_its_separators(load, pair):
    text = with_alleles(pair, " ").replace(" ".join(pair.split(",")) + " ", pair + ", ", 1)
    assert stored_genotypes(load(text, format="bimbam")).tolist() == CALLS
