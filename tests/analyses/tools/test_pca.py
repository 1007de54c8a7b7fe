"""pca against PLINK 1.9 and NumPy."""

import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dscan
from dscan import InputError
from tests.helpers import run, stored_genotypes


def test_pca_is_plinks_on_the_same_variants(data, program, tmp_path):
    prefix = data / "snpstats/for_exercise"
    dscan.prune(prefix, tmp_path / "common", maf=0.05)
    command = [
        program("plink1.9"),
        "--bfile",
        prefix,
        "--extract",
        "common.prune.in",
        "--pca",
        "4",
        "header",
        "--allow-no-sex",
    ]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert run("pca", prefix, "-o", tmp_path / "ours.eigenvec", "--pcs", 4).returncode == 0
    theirs, ours = (pd.read_csv(tmp_path / f"{n}.eigenvec", sep=r"\s+") for n in ("plink", "ours"))
    assert list(ours) == list(theirs)
    assert ours.IID.tolist() == theirs.IID.tolist()
    # With missing calls, PLINK divides each relationship by its own number of variants.
    for name, least in (("PC1", 0.99999), ("PC2", 0.99)):
        assert abs(ours[name] @ theirs[name]) > least
    values = [np.loadtxt(tmp_path / f"{name}.eigenval") for name in ("ours", "plink")]
    np.testing.assert_allclose(*values, rtol=0.03)
    assert (tmp_path / "ours.png").stat().st_size


@pytest.mark.parametrize("most_dense", [4000, 0])
def test_both_solvers_give_numpys_components(tmp_path, monkeypatch, most_dense):
    monkeypatch.setattr("dscan.analyses.pca.sweeps.MOST_SAMPLES_FOR_GRAM", most_dense)
    study = dscan.simulate(
        tmp_path / "in",
        quantitative=True,
        samples=300,
        variants=900,
        populations=4,
        missing_rate=0.02,
    )
    g = stored_genotypes(dscan.open_store(study))
    g = np.where(g < 0, np.nan, g)
    p = np.nanmean(g, axis=1, keepdims=True) / 2
    x = np.nan_to_num((g - 2 * p) / np.sqrt(2 * p * (1 - p)))[np.minimum(p, 1 - p)[:, 0] >= 0.05]
    values, vectors = np.linalg.eigh(x.T @ x / len(x))
    found = dscan.pca(study, pcs=3, max_r2=1)
    np.testing.assert_allclose(found.eigenvalues, values[:-4:-1], rtol=1e-5)
    ours = found.to_pandas()[["PC1", "PC2", "PC3"]].to_numpy()
    np.testing.assert_allclose(abs(ours.T @ vectors[:, :-4:-1]), np.eye(3), atol=1e-3)
    np.testing.assert_array_equal(found.plot().axes[0].collections[0].get_offsets(), ours[:, :2])


def test_a_file_of_components_gives_the_rows_of_pcs(tmp_path):
    study = dscan.simulate(
        tmp_path / "in.bed", quantitative=True, samples=400, variants=300, populations=2
    )
    dscan.pca(study, tmp_path / "pcs.eigenvec", pcs=2)
    own, given = (
        dscan.epistasis(study, tmp_path / name, top=20, **{name: value}).to_pandas()
        for name, value in (("pcs", 2), ("covar", tmp_path / "pcs.eigenvec"))
    )
    np.testing.assert_allclose(given.statistic, own.statistic, rtol=1e-5)
    with pytest.raises(InputError, match=r"give at most .* Lower --pcs"):
        dscan.pca(study, pcs=350)


@pytest.mark.parametrize("most_dense", [4000, 0])
def test_a_sample_without_calls_is_left_out_and_counted(tmp_path, monkeypatch, most_dense):
    monkeypatch.setattr("dscan.analyses.pca.sweeps.MOST_SAMPLES_FOR_GRAM", most_dense)
    rng = np.random.default_rng(0)
    genotypes = rng.binomial(2, rng.uniform(0.1, 0.9, (60, 2))[:, np.arange(120) % 2])
    # The second has calls, but only on X.
    genotypes[:, 3] = genotypes[:50, 7] = -1
    names = np.array([f"s{sample}" for sample in range(120)])
    is_called = ~np.isin(names, ["s3", "s7"])
    contigs = ["1"] * 50 + ["X"] * 10
    found, expected = (
        dscan.pca(
            dscan.from_array(
                genotypes[:, kept], tmp_path / name, samples=names[kept], contigs=contigs
            ),
            pcs=1,
        )
        for name, kept in (("all", slice(None)), ("called", is_called))
    )
    assert "118 of 120 used; left out: 2 without a call" in str(found)
    pd.testing.assert_frame_equal(found.to_pandas(), expected.to_pandas(), atol=1e-3)


def test_plink_2_and_dscan_read_the_components_of_samples_without_families(program, tmp_path):
    vcf = Path(__file__).parents[2] / "inputs/files/gene-tables/calls.vcf"
    dscan.pca(vcf, tmp_path / "pcs.eigenvec", pcs=1)
    assert (tmp_path / "pcs.eigenvec").read_text().startswith("IID\tPC1\n")
    assert dscan.ld_matrix(vcf, covar=tmp_path / "pcs.eigenvec").info()["samples"]["used"] == 40
    command = [program("plink2"), "--vcf", vcf, "--covar", "pcs.eigenvec", "--write-covar"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert pd.read_csv(tmp_path / "plink2.cov", sep="\t").PC1.notna().sum() == 40
