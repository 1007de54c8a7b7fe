"""What a scan decides for itself, and what it refuses."""

import itertools
import re

import numpy as np
import pytest

import dscan
from dscan import InputError
from dscan.study.pairs import Loci, PairRule, count_pairs
from tests.studies import make_study


@pytest.mark.parametrize(
    ("study", "options", "method", "reason"),
    [
        ({}, {}, "haplotype", "every heterozygous call is phased"),
        ({"phased": False}, {}, "genotype", "phase is unknown"),
        ({"contigs": ("1", "2")}, {}, "haplotype", "phased"),
        ({"contigs": ("1", "2")}, {"region": "1", "region_b": "2"}, "genotype", "cross contigs"),
        ({"contigs": ("1", "2")}, {"window_kb": 5}, "haplotype", "phased"),
        ({"contigs": ("1", "2")}, {"region": "chr2"}, "haplotype", "phased"),
        ({"contigs": ("1", "2"), "haploid": 1}, {}, "haplotype", "haploid"),
    ],
)
def test_auto_names_its_method_and_reason(tmp_path, study, options, method, reason):
    vcf = make_study(1, **study).write_vcf(tmp_path / "in.vcf")
    result = dscan.ld(vcf, tmp_path / "out", **options)
    assert result.info()["method"] == method
    assert reason in result.info()["method_reason"]
    assert ("dprime" in result.to_arrow().schema.names) == study.get("phased", True)


def test_phase_sets_turn_auto_to_genotypes_only_if_calls_have_them(tmp_path):
    vcf = make_study(1).write_vcf(tmp_path / "in.vcf")
    text = vcf.read_text().replace("\tGT\t", "\tGT:PS\t")
    for value, method in [(".", "haplotype"), ("100", "genotype")]:
        vcf.write_text(text.replace("0|1", f"0|1:{value}"))
        assert dscan.ld(vcf, tmp_path / method).info()["method"] == method


def test_haplotypes_are_never_invented_and_warned_of_across_contigs(tmp_path, caplog):
    vcf = make_study(1, contigs=("1", "2")).write_vcf(tmp_path / "in.vcf")
    dscan.ld(vcf, tmp_path / "across", method="haplotype")
    assert "phase means nothing there" in caplog.text
    vcf.write_text(vcf.read_text().replace("0|1", "0/1", 1))
    with pytest.raises(InputError, match=r"unknown in 1 heterozygous call\..*--method ml"):
        dscan.ld(vcf, tmp_path / "unphased", method="haplotype")


def test_the_share_of_hits_with_a_rare_allele_is_counted(tmp_path):
    study = make_study(3)
    result = dscan.ld(study.write_vcf(tmp_path / "in.vcf"), tmp_path / "out")
    rare = np.minimum(*((study.alleles == allele).sum(axis=(1, 2)) for allele in (0, 1))) < 5
    hits = result.to_pandas()
    assert result.info()["rare_hits"] == np.sum(rare[hits.index_a] | rare[hits.index_b]) > 0


def test_plinks_sex_chromosomes_are_left_out_and_counted(tmp_path):
    study = make_study(1, contigs=("1", "23", "25"))
    result = dscan.epistasis(study.write_bed(tmp_path / "in.bed"), tmp_path / "out", max_p=1)
    assert result.info()["variants"]["removed"]["nonautosomal"] == 20
    assert set(result.to_pandas().chrom_b) == {"25"}


def test_a_scan_in_which_every_variant_is_marginal_has_no_hits(tmp_path):
    study = make_study(1, 5, missing=0)
    study.alleles[:] = study.status[:, None]
    info = dscan.epistasis(
        study.write_bed(tmp_path / "in.bed"), tmp_path / "out", ld_width=0
    ).info()
    assert (info["marginal"]["count"], info["pairs_done"], info["hits"]) == (5, 10, 0)


def null_study(tmp_path, cases, controls):
    """Import a study without any effect, whose allele frequencies run from 0.002 to 0.5."""
    rng = np.random.default_rng(1)
    study = make_study(1, 60, cases + controls)
    frequency = np.geomspace(0.002, 0.5, 60)[:, None, None]
    study.alleles = (rng.random(study.alleles.shape) < frequency).astype(np.int8)
    study.status = (np.arange(cases + controls) < cases).astype(int)
    return dscan.import_genotypes(study.write_bed(tmp_path / "in.bed"), tmp_path / "store")


def test_an_unbalanced_study_takes_proportional_pseudocounts_and_refuses_the_papers(tmp_path):
    store = null_study(tmp_path, 300, 30_000)
    with pytest.raises(
        InputError, match=r"against a threshold.*--maf.*proportional.*boost"
    ) as refusal:
        dscan.epistasis(store, tmp_path / "out", ld_width=0, pseudocount="paper")
    assert not (tmp_path / "out").exists()
    maf = float(re.search(r"--maf ([\d.]+),", str(refusal.value))[1])
    common = dscan.epistasis(store, tmp_path / "maf", ld_width=0, maf=maf)
    assert (common.info()["hits"], "with paper pseudocounts" in str(common)) == (0, True)
    other = dscan.epistasis(store, tmp_path / "other", ld_width=0, pseudocount="proportional")
    assert other.info()["hits"] == 0
    usual = dscan.epistasis(store, tmp_path / "usual", ld_width=0, top=5)
    assert "with proportional pseudocounts (as the paper's would mislead" in str(usual)
    asked = dscan.epistasis(store, ld_width=0, top=5, pseudocount="proportional")
    assert usual.to_arrow() == asked.to_arrow()
    assert dscan.epistasis(store, tmp_path / "usual", ld_width=0, top=5).complete
    with pytest.raises(InputError, match="--pseudocount was auto and is now paper"):
        dscan.epistasis(store, tmp_path / "usual", ld_width=0, top=5, pseudocount="paper")


@pytest.mark.parametrize("max_p", [None, 0.5])
def test_wtcccs_two_cases_to_three_controls_pass(tmp_path, max_p):
    result = dscan.epistasis(
        null_study(tmp_path, 1963, 2938), tmp_path / "out", ld_width=0, max_p=max_p
    )
    assert result.info()["warnings"] == []


@pytest.mark.parametrize(
    ("scan", "options", "message"),
    [
        (dscan.epistasis, {}, "--ld-width 0"),
        (dscan.epistasis, {"max_p": 0}, "--max-p must be a number above 0 and at most 1, not 0"),
        (dscan.epistasis, {"ld_width": 1.5}, "--ld-width must be a whole number"),
        (dscan.epistasis, {"pheno": "absent.tsv"}, "--pheno must be a file that exists"),
        (dscan.epistasis, {"case_value": 1}, "go together"),
        (dscan.epistasis, {"min_r2": 0.5}, "no option 'min_r2'"),
        (dscan.ld, {"minr2": 0.5}, "Did you mean min_r2"),
        (dscan.ld, {"min_r2": float("nan")}, "--min-r2 must be"),
        (dscan.ld, {"method": "em"}, "one of: auto, haplotype, genotype"),
        (dscan.ld, {"region": "1:9-5"}, "ends before it starts"),
        (dscan.ld, {"region": "1:5"}, "A region is CHR or CHR:START-END"),
        (dscan.ld, {"region": "1:9,000,000-9,000,001"}, "holds no variants"),
        (dscan.ld, {"region_b": "1"}, "Give --region too"),
        (dscan.ld, {"maf": 0.5, "region": "1:1-1001"}, "No pair is left"),
        (dscan.ld, {"client": "localhost"}, "client must be"),
    ],
)
def test_options_that_cannot_work_are_refused(tmp_path, scan, options, message):
    with pytest.raises(InputError, match=message):
        scan(make_study(1).write_bed(tmp_path / "in.bed"), tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_a_variant_called_in_few_cases_makes_no_hit(tmp_path):
    study = make_study(1, 40, 2000)
    study.alleles[7] = np.random.default_rng(1).random((2000, 2)) < 0.2
    study.alleles[7, np.flatnonzero(study.status)[5:]] = -1
    result = dscan.epistasis(study.write_bed(tmp_path / "in.bed"), tmp_path / "out", ld_width=0)
    assert result.info()["hits"] == 0
    bed = tmp_path / "in.bed"
    assert dscan.epistasis(bed, tmp_path / "statistic", ld_width=0, min_statistic=100).info()[
        "hits"
    ]


def test_a_scan_of_a_file_reports_what_the_import_met(tmp_path):
    vcf = make_study(1).write_vcf(tmp_path / "in.vcf")
    vcf.write_text(vcf.read_text().replace("0|1", "0|.", 3))
    assert "half calls, read as missing: 3" in str(dscan.ld(vcf, tmp_path / "out"))


@pytest.mark.parametrize("seed", range(60))
def test_a_tile_that_is_taken_to_be_whole_is_whole(seed):
    rng = np.random.default_rng(seed)
    n = 40
    contig = np.sort(rng.integers(0, 2, n))
    loci = Loci(np.arange(n), contig, np.cumsum(rng.integers(0, 3, n)), np.arange(n), np.arange(n))
    a, b = (range(*np.sort(rng.choice([0, n, *rng.integers(0, n, 2)], 2, False))) for _ in "ab")
    limits = [{}, {"ld_width": 3}, {"window_bases": 12}, {"window_ranks": 9}, {"min_bases": 5}][
        seed % 5
    ]
    rule = PairRule(a=a, b=a if seed % 3 else b, **limits)
    blocks = [Loci(*(column[first : first + 3] for column in loci)) for first in range(0, n, 3)]
    for x, y in itertools.product(blocks, repeat=2):
        whole = count_pairs(rule.spans(x, y)) == len(x.row) * len(y.row)
        covered = rule.covers(x.ends(), y.ends())
        assert covered <= whole
        assert covered == whole or x.row[0] > y.row[0]
