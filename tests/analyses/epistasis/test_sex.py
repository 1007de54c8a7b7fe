"""Where a sex chromosome is scanned, a trait that depends only on sex gives no hit."""

import numpy as np
import pandas
import pytest

import dscan
from tests.studies import Study

IS_MALE = np.arange(800) % 2 == 0
OPTIONS = {"keep_nonautosomal": True, "ld_width": 0, "kinship": "none", "condition": "none"}
OPTIONS |= {"alpha": 0.005}


@pytest.fixture(scope="module")
def study():
    """Males are haploid on X, and so look homozygous in a .bed."""
    rng = np.random.default_rng(0)
    alleles = (rng.random((60, 800, 2)) < 0.4).astype(np.int8)
    alleles[20:, IS_MALE, 1] = -1
    status = 1 * (rng.random(800) < np.where(IS_MALE, 0.85, 0.15))
    return Study(alleles, ["1"] * 20 + ["X"] * 40, [*range(1, 61)], status)


def write_bed(study, path, has_sex):
    study.write_bed(path)
    fam = pandas.read_csv(path.with_suffix(".fam"), sep=" ", header=None)
    fam[4] = np.where(IS_MALE, 1, 2) * has_sex
    fam.to_csv(path.with_suffix(".fam"), sep=" ", header=False, index=False)
    return path


@pytest.mark.parametrize("test", ["chi8", "boost", "interaction", "quantity"])
@pytest.mark.parametrize("source", ["fam", "ploidy"])
def test_sex_is_a_covariate(study, tmp_path, test, source):
    path = (
        write_bed(study, tmp_path / "s.bed", True)
        if source == "fam"
        else study.write_vcf(tmp_path / "s.vcf")
    )
    quantity = 3 * IS_MALE + np.random.default_rng(1).normal(size=800)
    pheno = pandas.Series(quantity if test == "quantity" else study.status, study.samples)
    options = OPTIONS | {"pheno": pheno, "test": "interaction" if test == "quantity" else test}
    result = dscan.epistasis(path, marginal="keep", **options)
    assert result.info()["hits"] == 0
    assert source in result.info()["null_model"]["sex"]
    refined = dscan.refine(dscan.epistasis(path, top=20, **options))
    assert refined.info()["significant"]["hits"] == 0
    unrelated = pandas.DataFrame({"sex": np.arange(800) // 2 % 2}, study.samples)
    if test in ("interaction", "quantity"):
        assert dscan.epistasis(path, covar=unrelated, **options).info()["hits"] > 0


def test_without_any_sex_the_scan_stops_and_a_covariate_gives_it(study, tmp_path):
    alleles = np.where(study.alleles < 0, 0, study.alleles)
    diploid = Study(alleles, study.contig, study.position, study.status)
    path = write_bed(diploid, tmp_path / "s.bed", has_sex=False)
    with pytest.raises(dscan.InputError, match="Give --covar with a column named sex"):
        dscan.epistasis(path, **OPTIONS)
    covar = pandas.DataFrame({"Sex": np.where(IS_MALE, "m", "f")}, study.samples)
    assert dscan.epistasis(path, covar=covar, **OPTIONS).info()["hits"] == 0
    assert dscan.epistasis(path, region="1", **OPTIONS).info()["null_model"]["sex"] is None
