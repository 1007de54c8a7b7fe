"""Tables as R, pandas and spreadsheets save them: with other columns, odd calls or a cut end."""

import gzip

import pytest
import zarr

from dscan import InputError
from dscan.genotypes.source import find_source
from dscan.options import ImportOptions
from tests.genotypes import writers
from tests.genotypes.oracles import labels
from tests.helpers import stored_genotypes
from tests.studies import make_study

CALLS = [[0, 2, 1], [1, 1, 0]]
HAPMAP = "rs# alleles chrom pos strand assembly# center protLSID assayLSID panelLSID QCcode"


def table(text):
    """Return a table's text, from rows that are separated by spaces."""
    return text.replace(" ", "\n") + "\n"


def hapmap(alleles="A/G", calls=("AA GG AG", "AG AG AA"), header=HAPMAP):
    """Return the text of a HapMap table of three samples."""
    rows = [f"rs{n} {alleles} 1 {n} + {'NA ' * 6}{row}" for n, row in enumerate(calls, 1)]
    return "\n".join([f"{header} S1 S2 S3", *rows, ""]).replace(" ", "\t")


def ids(store):
    return zarr.open_group(store.path, mode="r")["variant_id"][:].tolist()


def samples_and_calls(store):
    return store.samples, stored_genotypes(store).tolist()


@pytest.mark.parametrize(
    ("index", "heading", "names"),
    [
        ('""', "ID", ["7", "3", "12"]),
        ("", "Patient", ["7", "3", "12"]),
        ("Unnamed:0", "Dog", ["Rex", "Bo", "Al"]),
        ("", "Dog", ["Rex", "Bo", "Al"]),
    ],
)
@pytest.mark.parametrize("status", ["status", "Class"])
def test_row_numbers_do_not_name_samples_that_have_names(load, index, heading, names, status):
    rows = "1,{},0,1,1 2,{},2,1,0 3,{},1,0,1".format(*names)
    assert samples_and_calls(load(table(f"{index},{heading},rs1,rs2,{status} {rows}"))) == (
        names,
        CALLS,
    )


def test_row_numbers_beside_other_numbers_are_asked_about(load):
    text = table(",Dog,rs1,rs2 1,7,0,1 2,3,2,1 3,12,1,0")
    with pytest.raises(InputError, match=r"column 1 or by Dog.*--ignore-columns 1"):
        load(text)
    assert load(text, ignore_columns="1").samples == ["7", "3", "12"]
    assert load(text, ignore_columns="dog").samples == ["1", "2", "3"]
    with pytest.raises(InputError, match="no column 'cat'"):
        load(text, ignore_columns="cat")


def test_row_numbers_do_not_name_variants(load):
    store = load(table(",ID,CHR,POS,S1,S2,S3 0,rs1,1,5,0,2,1 1,rs2,1,9,1,1,0"))
    assert ids(store) == ["rs1", "rs2"]


@pytest.mark.parametrize(
    ("text", "left_out"),
    [
        ("SNP,CHR,POS,A1,A2,S1,S2,S3 a,1,5,A,G,AA,GG,AG b,1,9,A,G,AG,AG,AA", "A1, A2"),
        ("SNP,A1,A2,S1,S2,S3 a,A,G,A,G,R b,A,G,R,R,A", "A1, A2"),
        ("SNP,major,minor,S1,S2,S3 a,A,G,A,G,R b,A,G,R,R,A", "major, minor"),
        ("SNP,top,low,S1,S2,S3 a,A,G,AA,GG,AG b,A,G,AG,AG,AA", "top, low"),
        ("SNP,LG,cM,S1,S2,S3 a,1,0.1,0,2,1 b,1,0.2,1,1,0", "cM"),
        ("SNP,bin,cM,S1,S2,S3 a,1,0.1,0,2,1 b,2,0.2,1,1,0", "bin, cM"),
        ("SNP,chr,pos,class,S1,S2,S3 a,1,5,exon,0,2,1 b,1,9,exon,1,1,0", "class"),
        ("rs,alleles,chrom,pos,strand,S1,S2,S3 a,A/G,1,5,+,A,G,R b,A/G,1,9,+,R,R,A", "strand"),
        ("IID,smoker,status,rs1,rs2 S1,0,1,0,1 S2,1,0,2,1 S3,1,1,1,0", "smoker"),
        ("IID,rs1,rs2,Class,smoker S1,0,1,1,0 S2,2,1,0,1 S3,1,0,1,1", "smoker"),
        ("FID,IID,sex,Class,rs1,rs2 f,S1,1,1,0,1 f,S2,2,0,2,1 f,S3,1,1,1,0", "sex"),
    ],
)
def test_other_columns_are_left_out_by_name(load, text, left_out):
    store = load(table(text))
    assert samples_and_calls(store) == (["S1", "S2", "S3"], CALLS)
    assert f"hold no genotypes ({left_out}), left out" in str(store)


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("IID,T2D,rs1,rs2 S1,0,0,1 S2,1,2,1 S3,1,1,0", "T2D"),
        ("IID,rs1,rs2,smoker S1,0,1,0 S2,2,1,1 S3,1,0,1", "smoker"),
        ("IID,smoker,status,x,y S1,0,1,0,1 S2,1,0,2,1 S3,1,1,1,0", "smoker"),
        ("SNP,bin,S1,S2,S3 a,1,0,2,1 b,2,1,1,0", "bin"),
    ],
)
def test_a_column_that_may_hold_genotypes_is_asked_about(load, text, column):
    with pytest.raises(InputError, match=f"--ignore-columns {column};.*--ignore-columns none"):
        load(table(text))
    assert samples_and_calls(load(table(text), ignore_columns=column)) == (
        ["S1", "S2", "S3"],
        CALLS,
    )
    assert stored_genotypes(load(table(text), ignore_columns="none")).size > 6


@pytest.mark.parametrize("names", ["PC1,PC2,N1", "A1,A2,A3", "A1,A2,B1"])
@pytest.mark.parametrize("rows", ["a,0,2,1 b,1,1,0", "a,A,G,R b,R,R,A"])
def test_samples_may_be_named_like_other_columns(load, names, rows):
    assert samples_and_calls(load(table(f"marker,{names} {rows}"))) == (names.split(","), CALLS)


@pytest.mark.parametrize(
    ("old", "new"), [("alleles", "allele"), ("chrom pos", "chromosome position")]
)
def test_a_hapmaps_headings_may_vary(load, old, new):
    assert samples_and_calls(load(hapmap(header=HAPMAP.replace(old, new)))) == (
        ["S1", "S2", "S3"],
        CALLS,
    )


@pytest.mark.parametrize(
    ("alleles", "letters"),
    [("AG", "AG"), ("A>G", "AG"), ("[G/A]", "GA"), ("A/G", "TC"), ("A/G", "AC"), ("A/G", "CG")],
)
def test_listed_alleles_add_no_variants(load, alleles, letters):
    calls = [row.translate(str.maketrans("AG", letters)) for row in ("AA GG AG", "AG AG AA")]
    store = load(hapmap(alleles, calls))
    assert [ref + alt for *_, ref, alt in labels(store)] == [letters] * 2
    assert stored_genotypes(store).tolist() == CALLS
    assert ("gave way" in str(store)) == (alleles == "A/G")


@pytest.mark.parametrize(
    "header", ["rs1_1,rs1_2,rs2_1,rs2_2", "rs1,rs1.1,rs2,rs2.1", "rs1a,rs1b,rs2a,rs2b", "rs1,,rs2,"]
)
def test_a_variant_may_have_a_column_for_each_allele(load, header):
    store = load(table(f"IID,{header} S1,A,A,C,T S2,G,G,T,C S3,A,G,C,C"))
    assert samples_and_calls(store) == (["S1", "S2", "S3"], CALLS)
    assert ids(store) == ["rs1", "rs2"]
    with pytest.raises(InputError, match=r"two columns for each variant.*Join each pair"):
        load(table(f"IID,{header} S1,1,1,1,2 S2,2,2,0,0 S3,1,2,1,1"))


def test_columns_of_counts_that_pair_up_are_variants(load):
    assert load(table("IID,c1_1,c1_2,c2_1,c2_2 S1,0,1,2,2 S2,2,1,0,1")).n_variants == 4


def test_calls_may_be_written_as_in_a_vcf(load):
    store = load(table("CHROM,POS,S1,S2,S3 1,5,0/0,1/1,1|0 1,9,0/1,./.,."))
    assert stored_genotypes(store).tolist() == [[0, 2, 1], [1, -1, -1]]
    with pytest.raises(InputError, match="'1/2' is not a genotype"):
        load(table("CHROM,POS,S1,S2,S3 1,5,0/0,1/1,0/0 1,9,0/1,0/0,1/2"))


@pytest.mark.parametrize(
    "text",
    [
        hapmap()[:-2],
        hapmap()[:-3],
        gzip.compress(hapmap()[:-2].encode()),
        "IID,rs1,rs2\nS1,0,NA\nS2,2,",
        "IID,rs1,rs2\nS1,0/0,0/1\nS2,.,1",
        "IID,rs1,rs2\nS1,2,-1\nS2,0,-",
        "rs1,rs2,Class\n0,1,1\n2,1,",
    ],
)
def test_a_cut_in_the_last_cell_is_refused(load, text):
    with pytest.raises(InputError, match=r"line 3: the file stops without a line end.*truncated"):
        load(text)


@pytest.mark.parametrize("format", ["traw", "vcftools_012"])
def test_a_programs_table_that_is_cut_after_its_last_tab_is_refused(load, tmp_path, format):
    path = getattr(writers, format)(make_study(3, 8, 6, phased=False), tmp_path / "in")
    path.write_text(path.read_text().rpartition("\t")[0] + "\t")
    with pytest.raises(InputError, match="stops without a line end, at an empty cell"):
        load(path)


@pytest.mark.parametrize(
    ("end", "last"),
    [("S1,0,1\nS2,2,\n", -1), ("S1,,1\nS2,2,", -1), ("S1,0,1\nS2,2,1", 1), ("S1,A,A\nS2,AG,A", 0)],
)
def test_a_whole_last_cell_needs_no_line_end(load, end, last):
    assert stored_genotypes(load(f"IID,rs1,rs2\n{end}"))[-1, -1] == last


@pytest.mark.parametrize("format", ["traw", "vcftools_012"])
def test_a_coding_is_not_for_formats_that_have_their_own(load, tmp_path, format):
    study = make_study(3, 8, 6, phased=False)
    coded = tmp_path / "coded.csv"
    rows = [f"{name},-1,1\n" for name in study.samples]
    coded.write_text("".join(["IID,x,y\n", *rows]))
    path = getattr(writers, format)(study, tmp_path / "in")
    both = stored_genotypes(load([path, coded], coding="-1/0/1")).tolist()
    assert sorted(both) == sorted([*study.genotypes.tolist(), [0] * 6, [2] * 6])


def test_an_input_beside_another_passes_over_options_for_other_formats(tmp_path):
    path = writers.traw(make_study(3, 8, 6, phased=False), tmp_path / "in")
    options = ImportOptions(coding="-1/0/1", snps_only=True)
    with pytest.raises(InputError, match="--coding is for a table"):
        find_source([path], options)
    assert find_source([path], options, is_alone=False).choices == {"snps_only": True}


@pytest.mark.parametrize(
    ("alleles", "calls", "named", "counts"),
    [
        ("C/-", "C 0 -", ("C", "-"), [0, 1, 2]),
        ("-/C", "0 0 C", ("-", "C"), [1, 1, 2]),
        ("+/-", "+ 0 -", ("+", "-"), [0, 1, 2]),
        ("A/G", "A 0 G", ("A", "G"), [0, -1, 2]),
    ],
)
def test_a_hapmaps_zero_is_a_heterozygous_deletion(load, alleles, calls, named, counts):
    store = load(hapmap(alleles, [calls]))
    assert [label[2:] for label in labels(store)] == [named]
    assert stored_genotypes(store).tolist() == [counts]
