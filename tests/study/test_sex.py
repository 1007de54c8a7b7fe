"""The samples' sex, from their files and from their calls."""

import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import dscan
from dscan.fs import folder_at
from dscan.genotypes.store.reader import StoreReader
from dscan.options import ScanOptions
from dscan.study import Chooser
from dscan.study.sex import sex_chromosomes, sex_of
from tests.studies import make_study

IS_MALE = np.arange(40) % 3 == 0
NOBODY = np.zeros(40, bool)
# The variants from 100 on are on the sex chromosome, and its first ten are pseudoautosomal.
SEX_LINKED = slice(110, None)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def chosen(path, **options):
    store = dscan.import_genotypes(path, "store", overwrite=True, **options)
    return Chooser(StoreReader(folder_at(store.path)), {}, ScanOptions()).study()


def on_chromosome(name, has_one):
    """Make a study in which these samples have one copy of X, Y, Z or W."""
    study = make_study(1, 200, 40, contigs=("1", name))
    alleles = np.random.default_rng(0).integers(0, 2, study.alleles.shape)
    alleles[study.alleles < 0] = -1
    alleles[SEX_LINKED, has_one, 1] = -1
    if name in "YW":
        alleles[SEX_LINKED, ~has_one] = -1
    return replace(study, alleles=alleles)


def write_fileset(study, codes):
    bed = study.write_bed("in.bed")
    rows = (f"f s{sample} 0 0 {code} 1\n" for sample, code in enumerate(codes))
    Path("in.fam").write_text("".join(rows))
    return bed


def assert_sex(study, values, source):
    sex = sex_of(study)
    np.testing.assert_array_equal(sex.values, values)
    assert sex.source == source


@pytest.mark.parametrize(
    ("flags", "file", "source"),
    [
        ("--make-bed", "out.bed", "the .fam"),
        ("--make-pgen", "out.pgen", "the .psam"),
        ("--export ped", "out.ped", "the .ped"),
        ("--export tped", "out.tped", "the .tfam"),
        ("--export A", "out.raw", "the .raw"),
        ("--export oxford", "out.gen", "the .sample"),
    ],
)
def test_each_format_s_sex_is_kept(program, flags, file, source):
    write_fileset(make_study(1, 20, 40), [0, *np.where(IS_MALE, 1, 2)[1:]])
    command = [program("plink2"), "--bfile", "in", "--out", "out", *flags.split()]
    subprocess.run(command, check=True, capture_output=True)
    assert_sex(chosen(file), [np.nan, *IS_MALE[1:]], source)


def test_sex_is_no_part_of_the_fingerprint():
    study = make_study(1, 20, 40)
    without = chosen(write_fileset(study, [0] * 40))
    assert sex_of(without) is None
    with_sex = chosen(write_fileset(study, ["F"] * 40))
    assert_sex(with_sex, NOBODY, "the .fam")
    assert with_sex.stores.fingerprint == without.stores.fingerprint
    dscan.verify("store")


@pytest.mark.parametrize(
    ("name", "has_one", "source"),
    [
        ("X", IS_MALE, "the calls' ploidy"),
        ("Z", ~IS_MALE, "the calls' ploidy"),
        ("Y", IS_MALE, "the calls on Y"),
        ("W", ~IS_MALE, "the calls on W"),
    ],
)
def test_the_calls_show_sex(name, has_one, source):
    study = chosen(on_chromosome(name, has_one).write_vcf("in.vcf"))
    assert_sex(study, IS_MALE, source)
    assert sex_chromosomes(study, np.arange(200)) == [name]
    assert sex_chromosomes(study, np.arange(100)) == []


@pytest.mark.parametrize("half_calls", ["missing", "haploid"])
def test_half_calls_show_sex_however_they_are_imported(half_calls):
    vcf = on_chromosome("X", IS_MALE).write_vcf("in.vcf")
    rows = [line.split("\t") for line in vcf.read_text().splitlines()]
    for row in rows[3:]:
        row[9:] = [f"{call}/." if len(call) == 1 else call for call in row[9:]]
    vcf.write_text("".join("\t".join(row) + "\n" for row in rows))
    assert_sex(chosen(vcf, half_calls=half_calls), IS_MALE, "the calls' ploidy")


def test_the_calls_fill_in_what_the_file_leaves_unknown():
    codes = np.where(IS_MALE, 1, 2) * (np.arange(40) < 20)
    study = chosen(write_fileset(on_chromosome("Y", IS_MALE), codes))
    assert_sex(study, IS_MALE, "the .fam and the calls on Y")
    assert sex_of(study.narrowed(np.arange(40) < 20)).source == "the .fam"


def test_all_samples_may_be_of_one_sex():
    males = on_chromosome("X", ~NOBODY).write_vcf("in.vcf")
    assert_sex(chosen(males), ~NOBODY, "the calls' ploidy")
    females = on_chromosome("X", NOBODY).write_vcf("in.vcf")
    assert_sex(chosen(females), NOBODY, "the heterozygous calls on X")


def test_males_that_are_written_as_diploid_are_not_taken_for_females():
    assert sex_of(chosen(on_chromosome("X", IS_MALE).write_bed("in.bed"))) is None


def test_the_males_of_1000_genomes_are_found(data):
    values = sex_of(chosen(data / "1kg_chrX_ssimp/chrX.vcf.gz")).values
    assert np.bincount(values.astype(int)).tolist() == [1271, 1233]
