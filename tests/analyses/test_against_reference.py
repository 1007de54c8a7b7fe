"""Whole scans against the per-pair reference, on seeded studies and options."""

import numpy as np
import pytest

import dscan
from dscan.native import native
from dscan.stats import calibration
from tests import reference
from tests.helpers import assert_hits
from tests.studies import make_study

SAMPLES = [31, 32, 33, 63, 64, 65, 127, 129, 255, 257, 513]
MISSING = [0, 0.01, 0.3, 0.9]


def draw_case(seed, block_size, monkeypatch, **study_options):
    rng = np.random.default_rng(seed)
    sets = native.instruction_sets()
    monkeypatch.setenv("DSCAN_ISA", sets[seed % len(sets)])
    block_size(int(rng.choice([3, 7, 16, 17, 64])))
    samples, missing = SAMPLES[seed % len(SAMPLES)], MISSING[seed % len(MISSING)]
    study = make_study(seed, 54, samples, missing=missing, contigs=("1", "2", "X"), **study_options)
    at = study.position
    regions = [
        {},
        {"region": "2"},
        {"region": "2", "region_b": "1"},
        {"region": f"1:{at[0]}-{at[11]}", "region_b": f"1:{at[5]}-{at[17]}"},
        {},
        {"region": f"1:{at[11]}-{at[17]}", "region_b": f"1:{at[0]}-{at[7]}"},
        {"region": "1", "region_b": f"1:{at[4]}-{at[12]}"},
    ][seed % 7]
    if seed % 4 == 1:
        regions["min_distance_kb"] = [0.001, 0.101, 1.1][seed % 3]
    return rng, study, regions | ({"maf": 0.05} if rng.random() < 0.3 else {})


@pytest.mark.parametrize("seed", range(28))
def test_epistasis(tmp_path, block_size, monkeypatch, seed):
    rng, study, options = draw_case(seed, block_size, monkeypatch, haploid=0.05)
    # On a sex chromosome, sex would be a covariate.
    study.contig = [name.replace("X", "MT") for name in study.contig]
    # Some variants are marginal, and some samples have no phenotype.
    study.alleles[::9, study.status == 1, 0] = np.where(study.ploidy[::9, study.status == 1], 1, -1)
    study.status[rng.random(len(study.status)) < 0.05] = -1
    options |= {
        "ld_width": int(rng.choice([0, 1, 4])),
        "marginal": str(rng.choice(["drop", "keep", "interacting"])),
        "pseudocount": str(rng.choice(["paper", "proportional"])),
        "keep_nonautosomal": bool(rng.integers(2)),
        "max_p": [1.0, 0.7, None][rng.integers(3)],
    }
    result = dscan.epistasis(
        study.write_vcf(tmp_path / "in.vcf"),
        tmp_path / "out",
        pheno=study.write_phenotypes(tmp_path / "pheno.tsv"),
        kinship="none",
        **options,
    )
    assert_hits(result, study, *reference.epistasis(study, **options))


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 9, 10])
@pytest.mark.parametrize("test", ["boost", "odds-ratio", "correlation"])
def test_interaction(tmp_path, block_size, monkeypatch, test, seed):
    _, study, options = draw_case(seed, block_size, monkeypatch, haploid=0.05)
    options |= {"test": test, "ld_width": 1}
    options |= {"max_p": 0.8} if seed % 2 else {"min_statistic": 0.0123}
    result = dscan.epistasis(
        study.write_vcf(tmp_path / "in.vcf"),
        tmp_path / "out",
        pheno=study.write_phenotypes(tmp_path / "pheno.tsv"),
        **options,
    )
    saddlepoint = {
        "odds-ratio": calibration.sparse_table_odds_ratio,
        "correlation": calibration.sparse_table_correlation,
    }.get(test)
    expected = reference.epistasis(study, marginal="keep", saddlepoint=saddlepoint, **options)
    assert_hits(result, study, *expected, atol=1e-5 if test == "boost" else 1e-12)


@pytest.mark.parametrize("seed", range(28))
@pytest.mark.parametrize("method", ["haplotype", "genotype"])
def test_ld(tmp_path, block_size, monkeypatch, method, seed):
    haploid = [0, 0, 0.3, 0, 1][seed % 5]
    rng, study, options = draw_case(seed, block_size, monkeypatch, haploid=haploid)
    options |= {"method": method, "min_r2": float(rng.choice([0, 0.2, 0.25, 1]))}
    if options.get("region_b") != "1":
        options |= [
            {},
            {"window_kb": 3.101},
            {"window_variants": 7},
            {"window_kb": 4, "window_variants": 9},
        ][rng.integers(4)]
    result = dscan.ld(study.write_vcf(tmp_path / "in.vcf"), tmp_path / "out", **options)
    assert_hits(result, study, *reference.ld(study, **options))


def test_more_than_65535_samples(tmp_path):
    study = make_study(5, 9, 140_001, missing=0.001)
    store = dscan.import_genotypes(study.write_vcf(tmp_path / "in.vcf"), tmp_path / "store")
    options = {"ld_width": 0, "max_p": 1.0}
    pheno = study.write_phenotypes(tmp_path / "pheno.tsv")
    result = dscan.epistasis(store, tmp_path / "epistasis", pheno=pheno, **options)
    assert_hits(result, study, *reference.epistasis(study, **options))
    for method in ("haplotype", "genotype"):
        result = dscan.ld(store, tmp_path / method, method=method, min_r2=0)
        assert_hits(result, study, *reference.ld(study, method=method, min_r2=0))


@pytest.mark.parametrize("pseudocount", ["paper", "proportional"])
def test_a_single_case(tmp_path, pseudocount):
    study = make_study(6, 30, missing=0.1)
    study.status[:] = np.arange(90) == 40
    options = {"ld_width": 0, "max_p": 1.0, "pseudocount": pseudocount}
    result = dscan.epistasis(study.write_bed(tmp_path / "in.bed"), tmp_path / "out", **options)
    assert_hits(result, study, *reference.epistasis(study, **options))


@pytest.mark.parametrize(
    ("scan", "options"),
    [
        (dscan.epistasis, {"ld_width": 3, "max_p": 0.9}),
        (dscan.epistasis, {"ld_width": 3, "max_p": 0.9, "test": "boost"}),
        (dscan.ld, {"min_r2": 0.01}),
    ],
)
def test_rows_are_the_same_bit_for_bit_however_they_were_computed(
    tmp_path, block_size, monkeypatch, scan, options
):
    bed = make_study(7, 40, 300).write_bed(tmp_path / "in.bed")
    tables = []
    for run, (size, threads) in enumerate([(2048, 1), (2, 3), (5, 2), (16, 2)]):
        block_size(size)
        monkeypatch.setenv("DSCAN_ISA", (native.instruction_sets() * 4)[run])
        tables.append(scan(bed, tmp_path / str(run), threads=threads, **options).to_arrow())
    assert len(tables[0]) > 50
    assert all(table.equals(tables[0]) for table in tables)


def test_a_threshold_equal_to_a_hits_own_value_keeps_it_and_the_next_float_does_not(tmp_path):
    study = make_study(8, 30, 3000)
    store = dscan.import_genotypes(study.write_bed(tmp_path / "in.bed"), tmp_path / "store")
    for scan, option, column, loosest, stricter, options in [
        (dscan.epistasis, "max_p", "p", 1, 0, {"ld_width": 0}),
        (
            dscan.epistasis,
            "min_statistic",
            "statistic",
            0,
            np.inf,
            {"ld_width": 0, "test": "boost"},
        ),
        (dscan.ld, "min_r2", "r2", 0, 1, {}),
    ]:

        def values(threshold, scan=scan, option=option, column=column, options=options):
            result = scan(store, tmp_path / "out", overwrite=True, **options, **{option: threshold})
            return result.to_arrow()[column].to_pylist()

        everything = sorted(set(values(loosest)) - {0, 1})
        for value in everything[:: len(everything) // 3]:
            assert value in values(value)
            assert value not in values(float(np.nextafter(value, stricter)))
