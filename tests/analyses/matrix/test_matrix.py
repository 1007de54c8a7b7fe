"""The values of an LD matrix, and which variants they belong to."""

import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import dscan
from dscan.kernels import Screen
from dscan.native import native
from tests.studies import make_study


def varying(genotypes):
    return np.flatnonzero([len(set(row[row >= 0])) > 1 for row in genotypes])


def imputed_r(genotypes):
    calls = np.ma.masked_less(genotypes, 0)
    return np.corrcoef(np.where(calls.mask, calls.mean(axis=1)[:, None], genotypes))


def spaced(study):
    """Variant v lies at position v + 1."""
    return replace(study, position=range(1, len(study.contig) + 1))


@pytest.fixture(scope="module")
def study():
    study = spaced(make_study(1, 150, 70, missing=0.15, haploid=0.05))
    study.alleles[3] = [0, 1]
    study.alleles[4] = -1
    # No sample is called at both 10 and 11. At those of 10, variant 12 has one genotype.
    study.alleles[10:13] = np.random.default_rng(0).integers(0, 2, (3, 70, 2))
    study.alleles[10, :35] = study.alleles[11, 35:] = -1
    study.alleles[12, 35:] = 1
    study.alleles[20], study.alleles[21] = study.alleles[10], study.alleles[10]
    study.alleles[21, 35:] ^= 1
    return study


@pytest.fixture(scope="module")
def store(study, tmp_path_factory):
    folder = tmp_path_factory.mktemp("matrix")
    return dscan.import_genotypes(study.write_vcf(folder / "in.vcf"), folder / "store")


@pytest.fixture(scope="module")
def whole(store):
    return dscan.ld_matrix(store)


def test_missing_calls_count_as_their_variants_mean(study, whole):
    kept, variants = varying(study.genotypes), whole.variants
    assert not {3, 4} & {*kept}
    np.testing.assert_allclose(whole.r, imputed_r(study.genotypes[kept]), rtol=0, atol=1e-14)
    assert variants["index"].tolist() == kept.tolist()
    assert variants["id"].tolist() == [f"v{v}" for v in kept]
    assert variants["pos"].tolist() == (kept + 1).tolist()
    labels = variants[["chrom", "ref", "alt", "counted_allele"]].drop_duplicates()
    assert labels.to_numpy().tolist() == [["1", "A", "C", "C"]]
    alleles = np.ma.masked_less(study.alleles[kept].reshape(len(kept), -1), 0)
    np.testing.assert_allclose(variants["frequency"], alleles.mean(axis=1))
    np.testing.assert_allclose(variants["missing_rate"], (study.genotypes[kept] < 0).mean(axis=1))
    assert whole.variants_b.equals(variants)


def test_one_regions_matrix_is_symmetric_and_semidefinite_with_a_unit_diagonal(study, whole):
    r, place = np.asarray(whole), whole.variants["index"].tolist().index
    assert r is whole.r
    assert (r == r.T).all()
    assert (r.diagonal() == 1).all()
    assert r[place(10), [place(11), place(20), place(21)]].tolist() == [0, 1, -1]
    assert abs(np.linalg.eigvalsh(r)[0]) < 1e-13
    # Over the samples called at both variants, these calls give nothing like that.
    calls = pd.DataFrame(study.genotypes[whole.variants["index"]].T)
    assert np.linalg.eigvalsh(calls[calls >= 0].corr().fillna(0))[0] < -0.1


def test_complete_calls_give_the_matrix_of_numpy_and_of_plink(tmp_path, program, block_size):
    block_size(64)
    study = make_study(2, 200, 300, missing=0, contigs=("1", "2"))
    kept = varying(study.genotypes)
    r = dscan.ld_matrix(study.write_bed(tmp_path / "in.bed")).r
    np.testing.assert_allclose(r, np.corrcoef(study.genotypes[kept]), rtol=0, atol=1e-14)
    job = ["--bfile", "in", "--r", "square", "bin", "--keep-allele-order", "--memory", "256"]
    subprocess.run([program("plink1.9"), *job], cwd=tmp_path, check=True, capture_output=True)
    theirs = np.fromfile(tmp_path / "plink.ld.bin").reshape(200, 200)
    np.testing.assert_allclose(r, theirs[np.ix_(kept, kept)], rtol=0, atol=1e-13)


@pytest.mark.parametrize("instruction_set", native.instruction_sets())
def test_tiles_and_instruction_sets_change_no_bit(
    store, whole, block_size, monkeypatch, instruction_set
):
    # The last block then holds one variant.
    block_size(len(whole.r) - 1 if instruction_set == "portable" else 17)
    monkeypatch.setenv("DSCAN_ISA", instruction_set)
    assert dscan.ld_matrix(store).r.tobytes() == whole.r.tobytes()


def test_float32_is_float64_rounded(store, whole):
    assert dscan.ld_matrix(store, dtype="float32").r.tobytes() == whole.r.astype("f4").tobytes()


@pytest.mark.parametrize(
    ("rows", "columns"),
    [
        ((1, 40), (90, 150)),
        ((90, 150), (1, 40)),
        ((1, 90), (50, 150)),
        ((50, 150), (1, 90)),
        ((1, 150), (45, 100)),
        ((45, 100), (1, 150)),
        ((30, 80), (30, 80)),
        ((11, 11), (1, 150)),
        ((1, 150), (11, 11)),
        ((11, 11), (11, 11)),
        ((1, 5), (4, 20)),
    ],
)
def test_two_regions_give_their_block_of_the_joint_matrix(store, whole, block_size, rows, columns):
    block_size(32)
    a, b = (f"1:{first}-{last}" for first, last in (rows, columns))
    matrix, variants = dscan.ld_matrix(store, region=a, region_b=b), whole.variants
    inside = [variants["pos"].between(*ends) for ends in (rows, columns)]
    np.testing.assert_array_equal(matrix.r, whole.r[np.ix_(*inside)], strict=True)
    for found, flags in zip((matrix.variants, matrix.variants_b), inside, strict=True):
        assert found.equals(variants[flags].reset_index(drop=True))


def test_a_second_input_gives_the_columns_with_samples_matched_by_name(study, store, tmp_path):
    order = np.random.default_rng(1).permutation(70)[:60]
    other = make_study(5, 40, 70).genotypes
    names = np.array(study.samples)[order]
    second = dscan.from_array(other[:, order], tmp_path / "other", samples=names, contigs="7")
    matrix = dscan.ld_matrix(store, input_b=second)
    a, b = (calls[:, order][varying(calls[:, order])] for calls in (study.genotypes, other))
    expected = imputed_r(np.vstack([a, b]))[: len(a), len(a) :]
    np.testing.assert_allclose(matrix.r, expected, rtol=0, atol=1e-14)
    assert matrix.variants_b["index"].tolist() == varying(other[:, order]).tolist()
    assert {*matrix.variants_b["chrom"]} == {"7"}


def test_means_and_filters_are_of_the_chosen_samples(study, store, tmp_path, caplog):
    (groups := tmp_path / "groups.tsv").write_text(
        "".join(f"{name}\t{'in' if i < 50 else 'out'}\n" for i, name in enumerate(study.samples))
    )
    (listed := tmp_path / "variants.txt").write_text("\n".join(f"v{v}" for v in range(99, -1, -1)))
    matrix = dscan.ld_matrix(
        store, groups=groups, group="in", variants=listed, max_missing_rate=0.2
    )
    calls = study.genotypes[:100, :50]
    vary = varying(calls)
    kept = vary[(calls[vary] < 0).mean(axis=1) <= 0.2]
    np.testing.assert_allclose(matrix.r, imputed_r(calls[kept]), rtol=0, atol=1e-14)
    assert matrix.variants["index"].tolist() == kept.tolist()
    assert matrix.info()["samples"]["used"] == 50
    fixed, gone = 100 - len(vary), len(vary) - len(kept)
    assert (
        f"{len(kept)} of 150 used; left out: 50 not in the list, {fixed} that do not vary, "
        f"{gone} above --max-missing-rate"
    ) in str(matrix)
    assert f"leaves out {fixed} variants" in caplog.text


@pytest.mark.parametrize("never_called", [0, 1])
def test_millions_of_samples_overflow_nothing(never_called):
    n, tables = 6_000_000, np.int32([[2, 0, 1, 0, 0, 0, 1, 0, 2], [3, 0, 0, 0, 0, 0, 0, 0, 3]])
    moments, out = np.int64([[n, n, n * n]] * 2), np.empty((1, 2))
    a, b = ((np.int32(places), moments, np.empty((2, 0))) for places in ([0, 0], [0, 1]))
    pairs = tables.reshape(2, 1, 3, 3) * (n // 6), a, b
    native.fill_correlations(*pairs, n + never_called, 0, 0, False, out)
    assert out.tolist() == [[pytest.approx(1 / 3, abs=1e-15), 1]]
    with pytest.raises(ValueError, match="outside"):
        native.fill_correlations(*pairs, n, 0, 1, False, out)


def test_a_kernel_that_passes_over_pairs_is_an_error(store, monkeypatch):
    monkeypatch.setattr(
        "dscan.analyses.matrix.analysis.Correlations.screen", lambda *_: Screen("r2_genotype", 0.5)
    )
    with pytest.raises(dscan.DscanError, match=r"counted [\d,]+ of [\d,]+ pairs"):
        dscan.ld_matrix(store)


def test_worker_processes_give_the_same_matrix_though_one_dies(store, whole, rig, block_size):
    block_size(16)
    rig.scheduler()
    doomed, _ = rig.workers(2, preload=False)
    seen = []

    def progress(now):
        if now.stage == "correlate" and now.done:
            seen.append(now)
            doomed.kill()

    matrix = dscan.ld_matrix(store, rig.folder / "r.npy", scheduler=rig.address, progress=progress)
    assert matrix.r.tobytes() == whole.r.tobytes()
    pairs = len(whole.r) * (len(whole.r) + 1) // 2
    assert seen[0].done < seen[-1].done == seen[-1].total == pairs
