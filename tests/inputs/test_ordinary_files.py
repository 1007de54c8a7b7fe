"""Small files of the kinds that people really have, each with the value that it must give.

The values come from PLINK, vcftools, bcftools, pandas or NumPy.
"""

import re
import sys
from pathlib import Path

import pytest

import dscan
from dscan import InputError

FILES = Path(__file__).with_name("files")
# Variants, pairs, and the first pair's r2 and n: of a whole study, and with three calls missing.
WHOLE = (6, 15, 0.546314, 12)
GAPPED = (6, 15, 0.451760, 10)
FIRST_THREE = (3, 3, 0.546314, 12)
ALIGNMENT = (4, 6, 0.64, 9)


@pytest.fixture
def scan(tmp_path, monkeypatch):
    """Return a function that scans every pair of a file, from within the file's folder."""

    def scan(kind, file, **options):
        """Run the scan `kind`, "ld" or "epistasis", and keep every pair."""
        monkeypatch.chdir((FILES / file).parent)
        options |= {"min_r2": 0} if kind == "ld" else {"max_p": 1, "ld_width": 0}
        return getattr(dscan, kind)(FILES / file, tmp_path / "out", overwrite=True, **options)

    return scan


def sizes(result):
    """Return a result's numbers of variants used and pairs tested."""
    return result.info()["variants"]["used"], result.info()["pairs_tested"]


def first_pair(result):
    return result.to_pandas().sort_values(["index_a", "index_b"]).iloc[0]


@pytest.mark.parametrize(
    ("file", "options", "expected", "in_summary"),
    [
        ("gap-allele/aln.vcf", {}, ALIGNMENT, "N or an IUPAC code, read as missing: 5"),
        ("gap-allele/aln.fasta", {}, ALIGNMENT, ""),
        ("minus-one-coding/geno.tsv", {"coding": "-1/0/1"}, WHOLE, ""),
        ("minus-one-coding/geno.tsv", {"coding": "0/1/2"}, (6, 15, 0.111111, 6), "missing: 28"),
        ("depth-zero-calls/calls.vcf", {}, (6, 15, 0.163636, 12), "--min-dp is given: 3"),
        ("depth-zero-calls/calls.vcf", {"min_dp": 1}, GAPPED, "--min-gq, read as missing: 3"),
        ("depth-zero-calls/calls.vcf", {"min_gq": 20}, GAPPED, ""),
        ("ped-dash-missing/study.ped", {}, GAPPED, ""),
        ("hapmap-table/two.hmp.txt", {}, GAPPED, ""),
        ("hapmap-table/one.hmp.txt", {}, GAPPED, ""),
        ("numeric-table-without-class/geno.tsv", {}, GAPPED, ""),
        ("chrom-pos-list/calls.vcf", {"variants": "sites.txt"}, FIRST_THREE, ""),
        ("merged-isolates/merged.vcf", {"missing_calls": "ref"}, (6, 15, 0.444444, 24), "ref: 41"),
        ("ped-without-pedigree/study.ped", {}, GAPPED, ""),
        ("dosage-only-vcf/ds.vcf", {}, WHOLE, "within 0.1 of a whole number"),
        ("dosage-only-vcf/hds.vcf", {}, WHOLE, "within 0.1 of a whole number"),
        ("bgen-as-fasta/small.bgen", {}, WHOLE, ""),
        *(
            (f"other-formats/{name}", {}, GAPPED, "")
            for name in ("study.traw", "study.gen", "tassel.txt", "study.012")
        ),
        ("other-formats/aln.phy", {}, ALIGNMENT, ""),
        ("repeated-region/calls.vcf", {"region": ["1", "2"]}, WHOLE, ""),
        ("range-list/calls.vcf", {"exclude_variants": "ranges.txt"}, FIRST_THREE, ""),
        ("range-list/calls.vcf", {"variants": "genes.bed"}, FIRST_THREE, ""),
    ],
)
def test_each_file_gives_its_known_ld(scan, file, options, expected, in_summary):
    result = scan("ld", file, **options)
    pair = first_pair(result)
    assert (*sizes(result), round(pair.r2, 6), pair.n) == expected
    assert in_summary in str(result)


@pytest.mark.parametrize(
    ("file", "options"),
    [
        ("sex-chromosome-names/yeast.vcf", {"pheno": "status.tsv"}),
        ("windows-1252/calls.vcf", {"pheno": "status.csv"}),
        (
            "wrong-status-column/calls.vcf",
            {"pheno": "clinic.csv", "case_value": "AD", "control_value": "CN"},
        ),
        ("doubled-names/doubled.vcf", {"pheno": "status.tsv"}),
        ("doubled-names/zero.vcf", {"pheno": "status.tsv"}),
        ("gemma-phenotypes/study.bed", {"pheno": "pheno.txt", "pheno_in_order": True}),
    ],
)
def test_each_phenotype_file_gives_the_known_statistic(scan, file, options):
    result = scan("epistasis", file, **options)
    pair = first_pair(result)
    assert (*sizes(result), pair.n_case, pair.n_control) == (6, 15, 6, 6)
    assert pair.statistic == pytest.approx(2.0)


@pytest.mark.parametrize(
    ("file", "options", "kept", "in_summary"),
    [
        ("x-by-number/human.vcf", {"pheno": "status.tsv"}, 4, r"23 \(X\)\..*--autosomes N"),
        ("x-by-number/dog.bed", {"autosomes": 38}, 4, r"left out: 39 \(X\)\n"),
        ("sheep-autosomes/sheep.bed", {}, 3, r"23 \(X\), 24 \(Y\), 26 \(MT\)\..*--autosomes N"),
        ("sheep-autosomes/sheep.bed", {"autosomes": 26}, 6, "6 of 6 used"),
        ("sex-chromosome-names/bird.vcf", {"pheno": "status.tsv"}, 4, "left out: Z, W\n"),
        (
            "sex-chromosome-names/refseq.vcf",
            {"pheno": "status.tsv"},
            4,
            r"NC_000023.11 \(X\), NC_012920.1 \(MT\)",
        ),
    ],
)
def test_epistasis_is_of_autosomes(scan, file, options, kept, in_summary):
    result = scan("epistasis", file, **options)
    assert sizes(result) == (kept, kept * (kept - 1) // 2)
    assert re.search(in_summary, str(result))


@pytest.mark.parametrize(
    ("kind", "file", "options", "message"),
    [
        ("ld", "minus-one-coding/geno.tsv", {}, "holds -1 and no 2.*--coding=-1/0/1"),
        ("epistasis", "x-by-number/dog.bed", {}, "up to 39.*--autosomes N"),
        (
            "ld",
            "merged-isolates/merged.vcf",
            {},
            "no call holds REF.*--missing-calls ref.*merge -0",
        ),
        (
            "epistasis",
            "wrong-status-column/calls.vcf",
            {"pheno": "clinic.csv"},
            "smoker, diagnosis. Choose one with --pheno-name",
        ),
        ("epistasis", "gemma-phenotypes/study.bed", {"pheno": "pheno.txt"}, "--pheno-in-order"),
        ("ld", "position-zero/study.ped", {"min_distance_kb": 500}, "of unknown distance"),
        ("ld", "chromosome-zero/study.ped", {"window_kb": 5}, "6 unplaced, at .* on contig 0"),
    ],
)
def test_what_a_file_cannot_show_is_asked_for(scan, tmp_path, kind, file, options, message):
    with pytest.raises(InputError, match=message):
        scan(kind, file, **options)
    assert not (tmp_path / "out").exists()


def test_a_sheeps_autosomes_have_a_hardy_weinberg_p(scan):
    variants = scan("epistasis", "sheep-autosomes/sheep.bed", autosomes=26).variants()
    assert variants.set_index("id").hwe_p["v4"] == pytest.approx(0.4805, abs=5e-5)


@pytest.mark.parametrize("file", ["hapmap-table/two.hmp.txt", "other-formats/study.012"])
def test_names_and_positions_are_kept(tmp_path, scan, file):
    assert scan("ld", file).variants().pos.tolist() == [1000, 2000, 3000, 4000, 5000, 6000]
    for path in (file, "numeric-table-without-class/geno.tsv"):
        store = dscan.import_genotypes(FILES / path, tmp_path / "store", overwrite=True)
        assert store.samples == [f"S{n:02}" for n in range(1, 13)]


def test_a_list_of_positions_keeps_them_or_the_others(scan):
    def used(**options):
        """Return the positions of the variants that a scan with these options uses."""
        variants = scan("ld", "chrom-pos-list/calls.vcf", **options).variants()
        return [f"{v.chrom}:{v.pos}" for v in variants.itertuples() if v.status == "used"]

    assert used(variants="sites.txt") == ["1:1000", "1:2000", "2:3000"]
    assert used(exclude_variants="sites.txt") == ["1:3000", "2:1000", "2:2000"]


def test_unplaced_variants_are_near_nothing(scan):
    result = scan("ld", "position-zero/study.ped", window_kb=901)
    assert (result.info()["pairs_tested"], result.info()["unplaced_variants"]) == (10, 1)
    assert scan("ld", "chromosome-zero/scaffolds.vcf", window_kb=5).info()["pairs_tested"] == 6


def test_a_bgen_that_begins_like_fasta_is_a_bgen(scan, monkeypatch):
    assert (FILES / "bgen-as-fasta/study.bgen").read_bytes()[:1] == b">"
    assert scan("ld", "bgen-as-fasta/study.bgen").info()["samples"]["used"] == 58
    monkeypatch.setitem(sys.modules, "bgen", None)
    with pytest.raises(InputError, match="from dscan's bgen extra"):
        scan("ld", "bgen-as-fasta/small.bgen")


def test_a_region_that_is_given_twice_adds_up(tmp_path, command_output):
    vcf = FILES / "repeated-region/calls.vcf"
    regions = ["--region", 1, "--region", 2]
    assert "6 of 6 used" in command_output("ld", vcf, *regions, "-o", tmp_path / "hits")
    command_output("import", vcf, *regions, "-o", tmp_path / "store")
    assert dscan.open_store(tmp_path / "store").n_variants == 6


def test_covariates_in_another_encoding_than_the_genotypes_lose_no_sample(scan, tmp_path):
    hits = scan("epistasis", "windows-1252/calls.vcf", pheno="status.csv")
    refined = dscan.refine(hits, tmp_path / "refined", covar="covar.csv", covar_name="age")
    assert refined.info()["samples"]["used"] == 12


@pytest.mark.parametrize(
    ("codes", "expected"), [([-1, -3], (0.561105, 108)), ("none", (0.790955, 120))]
)
def test_negative_answer_codes_are_what_the_user_says(scan, tmp_path, codes, expected):
    hits = scan("epistasis", "negative-answer-codes/study.bed")
    out = tmp_path / "refined"
    with pytest.raises(InputError, match=r"line 2: smoking is '-3'.*--missing-codes=-1,-3;"):
        dscan.refine(hits, out, covar="covar.csv")
    refined = dscan.refine(hits, out, covar="covar.csv", missing_codes=codes)
    statistic = round(refined.to_pandas().lrt_statistic[0], 6)
    assert (statistic, refined.info()["samples"]["used"]) == expected
