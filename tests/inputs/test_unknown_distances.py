"""Variants without positions, and maps in the wrong unit. The values are PLINK's and NumPy's."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dscan
from dscan import InputError
from dscan.jobs import Fingerprint
from dscan.options import ScoreOptions
from tests.helpers import stored_genotypes

FILES = Path(__file__).with_name("files")
RAD = FILES / "pca-without-positions/rad.bed"
MORGANS = FILES / "map-in-morgans"
MEAN_SCORE = pytest.approx(1.968559, abs=1e-6)


def with_bim(bed, folder, **columns):
    """Copy a fileset, with other values in some columns of its .bim."""
    for suffix in (".bed", ".fam"):
        shutil.copy(bed.with_suffix(suffix), folder / f"copy{suffix}")
    names = ["contig", "id", "cm", "position", "alt", "ref"]
    bim = pd.read_csv(bed.with_suffix(".bim"), sep="\t", names=names).assign(**columns)
    bim.to_csv(folder / "copy.bim", sep="\t", header=False, index=False)
    return folder / "copy.bed"


@pytest.fixture(scope="module")
def rad(tmp_path_factory):
    return stored_genotypes(dscan.import_genotypes(RAD, tmp_path_factory.mktemp("rad") / "store"))


def as_table(rad, folder, **labels):
    samples = {f"S{sample}": calls for sample, calls in enumerate(rad.T)}
    table = pd.DataFrame({"marker": [f"L{v}" for v in range(240)], **labels, **samples})
    table.to_csv(folder / "calls.csv", index=False)
    return folder / "calls.csv"


@pytest.mark.parametrize(
    "make",
    [
        lambda rad, folder: RAD,
        lambda rad, folder: with_bim(RAD, folder, contig=1),
        lambda rad, folder: with_bim(RAD, folder, position=7 * np.arange(240)),
        lambda rad, folder: dscan.from_array(rad, folder / "store"),
        as_table,
        lambda rad, folder: as_table(rad, folder, chrom=1 + np.arange(240) % 3),
    ],
    ids=["neither", "position 0", "contig 0", "array", "table", "table with contigs"],
)
def test_pca_prunes_no_variant_of_unknown_distance(rad, tmp_path, make):
    components = dscan.pca(make(rad, tmp_path), pcs=2)
    assert components.info()["kept"] == 229
    assert components.eigenvalues[0] == pytest.approx(5.92629, abs=1e-5)
    is_north = np.loadtxt(RAD.with_suffix(".fam"), str, usecols=0) == "north"
    r = np.corrcoef(components.to_pandas().PC1, is_north)[0, 1]
    assert r**2 == pytest.approx(0.989096, abs=1e-6)
    assert "but for 229 variants without a position" in str(components)


def test_pca_prunes_the_placed_variants_beside_unplaced_ones(tmp_path):
    is_placed = np.arange(240) % 2
    bed = with_bim(RAD, tmp_path, contig=1, position=is_placed * 100 * np.arange(240))
    placed = dscan.prune(bed, maf=0.05).info()
    assert placed["kept"] < placed["variants"]["used"]
    unplaced = placed["variants"]["removed"]["unplaced"]
    assert dscan.pca(bed, pcs=2).info()["kept"] == placed["kept"] + unplaced


def test_pcs_prunes_no_variant_of_unknown_distance(rad, tmp_path):
    store = dscan.from_array(rad, tmp_path / "store")
    dscan.pca(store, tmp_path / "all.eigenvec", pcs=1, max_r2=1)
    own, given = (
        dscan.ld_score(store, window_kb=1, **covariates).to_pandas().L2
        for covariates in ({"pcs": 1}, {"covar": tmp_path / "all.eigenvec"})
    )
    np.testing.assert_allclose(own, given, atol=1e-4)


def test_a_result_whose_components_were_pruned_otherwise_is_another_job(rad, tmp_path, monkeypatch):
    store = dscan.from_array(rad, tmp_path / "store")
    options = {"pheno": np.random.default_rng(0).normal(size=rad.shape[1]), "pcs": 1, "top": 1}
    absent = Fingerprint(None, "")
    with monkeypatch.context() as earlier:
        earlier.setattr("dscan.analyses.null_model.fitting.pruning_fingerprint", lambda *_: absent)
        dscan.epistasis(store, tmp_path / "hits", **options)
    assert len(dscan.open_result(tmp_path / "hits").to_pandas()) == 1
    with pytest.raises(InputError, match="principal components were not these"):
        dscan.epistasis(store, tmp_path / "hits", **options)
    for _ in range(2):
        assert len(dscan.refine(tmp_path / "hits", tmp_path / "refined", pcs=2).to_pandas()) == 1


@pytest.mark.parametrize("genetic_map", [None, MORGANS / "morgans.map"])
def test_a_map_in_morgans_needs_its_window(genetic_map):
    def scores(**window):
        return dscan.ld_score(MORGANS / "study.bed", genetic_map=genetic_map, **window).info()

    with pytest.raises(InputError, match=r"0\.01 cM per Mb.* Morgans.* --window-cm 0\.01"):
        scores()
    narrow = scores(window_cm=0.01)
    assert (narrow["mean_score"], narrow["warnings"]) == (MEAN_SCORE, [])
    wide = scores(window_cm=1)
    assert wide["mean_score"] == pytest.approx(2.448393, abs=1e-6)
    assert "Morgans" in wide["warnings"][0]


def test_low_recombination_is_not_taken_for_morgans(tmp_path):
    steps = np.arange(1, 7)
    wheat = with_bim(MORGANS / "study.bed", tmp_path, cm=0.7 * steps, position=7_000_000 * steps)
    assert dscan.ld_score(wheat).info()["mean_score"] == MEAN_SCORE
    centromere = with_bim(MORGANS / "study.bed", tmp_path, cm=[0, 1e-4, 2e-4, 2, 3, 4])
    assert dscan.ld_score(centromere, region="1:1-2100000").info()["warnings"] == []


@pytest.mark.parametrize("spacing", [100, 700_000])
@pytest.mark.parametrize("is_in_bim", [False, True])
def test_base_positions_are_no_centimorgans(tmp_path, spacing, is_in_bim):
    positions = spacing * np.arange(1, 7)
    # The second are those of another genome build.
    for cm, window in ((positions, 1), (positions + 5, None)):
        bed = with_bim(MORGANS / "study.bed", tmp_path, cm=cm, position=positions)
        genetic_map = None if is_in_bim else bed.with_suffix(".bim")
        with pytest.raises(InputError, match=r"base positions.*--window-kb"):
            dscan.ld_score(bed, genetic_map=genetic_map, window_cm=window)


def test_a_linkage_map_with_made_up_positions_is_used(tmp_path):
    steps = np.arange(1, 7)
    numbered = with_bim(MORGANS / "study.bed", tmp_path, cm=0.7 * steps, position=steps)
    assert dscan.ld_score(numbered).info()["mean_score"] == MEAN_SCORE
    shifted = with_bim(MORGANS / "study.bed", tmp_path, cm=0.7 * steps, position=100 + steps)
    assert dscan.ld_score(shifted, window_cm=1).info()["mean_score"] == MEAN_SCORE


def test_the_default_window_is_the_same_job_as_one_centimorgan():
    default, given = ({"window_cm": cm, "window_kb": None} for cm in (None, 1.0))
    assert ScoreOptions.compared(default) == ScoreOptions.compared(given)
