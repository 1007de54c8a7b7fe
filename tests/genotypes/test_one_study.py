"""One study, written in every format that can hold it, gives one hit table."""

import dataclasses
import shutil
from functools import partial

import numpy as np
import pytest

import dscan
from tests.genotypes import writers
from tests.helpers import stored_calls
from tests.studies import make_study


def write_in_format(format, study, folder, program):
    """Write a study in this format, and return its path, or its store if a path is not enough."""
    path = folder / format
    if format in ("vcf", "bed"):
        return getattr(study, f"write_{format}")(path.with_suffix(f".{format}"))
    if format in ("bcf", "pgen"):
        return getattr(writers, format)(study, path, program)
    if format == "vcz_zip":
        writers.vcz(study, path, zarr_format=2)
        return shutil.make_archive(path, "zip", folder, format)
    if format == "array":
        return dscan.from_array(
            np.where((study.ploidy == 1)[..., None] & (study.alleles < 0), -2, study.alleles),
            path,
            samples=study.samples,
            phenotype=study.status,
            contigs=study.contig,
            positions=study.position,
            ids=[f"v{v}" for v in range(len(study.contig))],
            ref="A",
            alt="C",
            phased=study.phased,
        )
    path = getattr(writers, format)(study, path)
    if format.startswith("chi8"):
        return dscan.import_genotypes(path, folder / "store", cases=int(study.status.sum()))
    return path


@pytest.fixture(scope="module")
def unphased(tmp_path_factory):
    """Return a study that even a bare matrix can hold, and its table of hits.

    Its cases come first, and its positions count from 1.
    """
    study = make_study(5, 40, 70, phased=False)
    study = dataclasses.replace(
        study, position=list(range(1, 41)), status=np.sort(study.status)[::-1]
    )
    folder = tmp_path_factory.mktemp("unphased")
    return study, epistasis(study.write_bed(folder / "in.bed"), folder)


def epistasis(input, folder, **options):
    return dscan.epistasis(input, folder / "hits", ld_width=0, max_p=0.9, **options).to_arrow()


@pytest.mark.parametrize(
    ("format", "lacks"),
    [
        *((format, "phenotype") for format in ("vcf", "bcf", "pgen", "vcz", "vcz_zip")),
        *((format, "") for format in ("ped", "tped", "raw", "array")),
        *((format, "") for format in ("gen", "bgen")),
        *(
            (format, "phenotype")
            for format in ("hapmap", "hapmap_iupac", "traw", "table_by_variant")
        ),
        *((format, "phenotype ref alt") for format in ("table", "tassel")),
        ("table_of_letters", "phenotype"),
        ("vcftools_012", "phenotype id ref alt"),
        ("gametes", "ref alt"),
        ("chi8_letters", "id"),
        *((format, "id ref alt") for format in ("boost", "chi8", "chi8_joined")),
    ],
)
def test_genotypes_give_one_epistasis_table(unphased, tmp_path, program, format, lacks):
    study, expected = unphased
    options = {"pheno": study.write_phenotypes(tmp_path / "status")} if "phenotype" in lacks else {}
    hits = epistasis(write_in_format(format, study, tmp_path, program), tmp_path, **options)
    compared = [name for name in expected.column_names if name[:-2] not in lacks.split()]
    assert expected.num_rows > 50
    assert hits.select(compared).equals(expected.select(compared))


@pytest.mark.parametrize("format", ["bcf", "pgen", "vcz", "array"])
def test_phase_and_ploidy_give_one_ld_table(tmp_path, program, format):
    # A .pgen has no haploid calls.
    study = make_study(6, contigs=("2", "1"), haploid=0 if format == "pgen" else 0.1)
    vcf = study.write_vcf(tmp_path / "in.vcf")
    other = write_in_format(format, study, tmp_path, program)
    expected = dscan.ld(vcf, tmp_path / "vcf.ld", method="haplotype").to_arrow()
    assert expected.num_rows > 10
    assert dscan.ld(other, tmp_path / "other.ld", method="haplotype").to_arrow().equals(expected)


@pytest.mark.parametrize(
    "write",
    [
        writers.fasta,
        writers.phylip,
        partial(writers.phylip, width=25),
        partial(writers.phylip, width=25, name="{:10}"),
        partial(writers.phylip, width=25, interleaved=True),
        partial(writers.phylip, width=20, interleaved=True, name="{:10}"),
    ],
)
def test_an_alignment_gives_the_ld_of_its_haploid_vcf(tmp_path, load, write):
    study = make_study(7, haploid=1)
    study.alleles[:, 0, 0] = 0
    study.position = list(range(1, 61))
    store = load(write(study, tmp_path / "in.fa"), reference="s0")
    hits = dscan.ld(store, tmp_path / "fasta.ld").to_arrow()
    expected = dscan.ld(study.write_vcf(tmp_path / "in.vcf"), tmp_path / "vcf.ld").to_arrow()
    compared = [name for name in expected.column_names if name[:-2] not in ("index", "id")]
    assert expected.num_rows > 10
    assert hits.select(compared).equals(expected.select(compared))
    calls = stored_calls(store)
    assert (calls["haploid"] != calls["missing"]).all()
