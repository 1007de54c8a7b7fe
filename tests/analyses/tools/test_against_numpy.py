"""LD scores, window summaries, adjusted r and the hand-over of a matrix, against NumPy."""

import numpy as np
import pandas as pd
import pytest

import dscan
from dscan import InputError
from tests.helpers import stored_genotypes
from tests.studies import make_study


@pytest.fixture(params=[0, 0.05])
def study(request, tmp_path, block_size):
    block_size(16)
    made = make_study(3, 120, 150, missing=request.param, contigs=("1", "2"))
    made.bed = made.write_bed(tmp_path / "in.bed")
    made.covariates = np.random.default_rng(0).normal(size=(3, 150)) + made.genotypes[[5, 9, 70]]
    made.covar = tmp_path / "covar.tsv"
    pd.DataFrame(made.covariates.T, made.samples, [*"uvw"]).to_csv(made.covar, index_label="IID")
    return made


def correlations(genotypes, covariates=()):
    x = np.where(genotypes < 0, np.nan, genotypes)
    x = np.nan_to_num(x - np.nanmean(x, axis=1, keepdims=True)).T
    design = np.column_stack([np.ones(len(x)), *covariates])
    return np.corrcoef((x - design @ np.linalg.lstsq(design, x)[0]).T)


def score_terms(genotypes, covariates=()):
    """Return what each variant adds to each other's score."""
    is_called = genotypes >= 0
    called = is_called.sum(axis=1)
    called_at_both = is_called @ is_called.T.astype(float)
    x = np.where(is_called, genotypes, np.nan)
    x = np.nan_to_num((x - np.nanmean(x, axis=1)[:, None]) / np.nanstd(x, axis=1)[:, None]).T
    design = np.column_stack([np.ones(len(x)), *covariates])
    residuals = x - design @ np.linalg.lstsq(design, x)[0]
    left = (residuals**2).sum(axis=0) / called
    variance = np.maximum(1 - (1 - left) * len(x) / called, left / 2)
    covariance = residuals.T @ residuals / called_at_both
    r2 = np.minimum(covariance**2 / np.outer(variance, variance), 1)
    terms = r2 - (1 - r2) / (called_at_both - 2 - len(covariates))
    np.fill_diagonal(terms, 1)
    return terms


def scores(study, rows, coordinates, reach, covariates=()):
    contig = np.array(study.contig)[rows]
    is_near = (contig[:, None] == contig) & (
        abs(coordinates[rows, None] - coordinates[rows]) <= reach
    )
    return score_terms(study.genotypes[rows], covariates) * is_near


def rows_of(table):
    return table.SNP.str[1:].astype(int).to_numpy()


@pytest.mark.parametrize("is_adjusted", [False, True])
def test_scores_and_the_files_of_ldsc(study, tmp_path, is_adjusted):
    options = {"covar": study.covar} if is_adjusted else {}
    made = dscan.ld_score(study.bed, tmp_path / "out", window_kb=6, **options)
    table = pd.read_csv(tmp_path / "out.l2.ldscore.gz", sep=r"\s+")
    assert list(table) == ["CHR", "SNP", "BP", "L2"]
    rows = rows_of(table)
    expected = scores(
        study, rows, np.array(study.position), 6000, study.covariates if is_adjusted else ()
    )
    for scored in (table, made.to_pandas()):
        np.testing.assert_allclose(scored.L2, expected.sum(axis=1), rtol=0, atol=1e-9)
    p = np.nanmean(np.where(study.genotypes < 0, np.nan, study.genotypes), axis=1) / 2
    counts = [float((tmp_path / f"out.l2.{end}").read_text()) for end in ("M", "M_5_50")]
    assert counts == [len(rows), np.sum(abs(p - 0.5) < 0.45)]
    np.testing.assert_allclose(made.plot().axes[0].collections[0].get_offsets()[:, 1], table.L2)


@pytest.mark.parametrize("is_adjusted", [False, True])
def test_missing_calls_do_not_lower_scores(tmp_path, is_adjusted):
    rng = np.random.default_rng(0)
    population = np.arange(2000) % 2
    frequency = rng.uniform(0.1, 0.9, (30, 2))[:, population]
    founders = (rng.random((2, 30, 2000)) < frequency).repeat(10, axis=1)
    genotypes = (founders ^ (rng.random(founders.shape) < 0.05)).sum(axis=0)
    samples = [f"s{number}" for number in range(2000)]
    covar = tmp_path / "covar.csv"
    pd.DataFrame({"IID": samples, "population": population}).to_csv(covar, index=False)
    options = {"covar": covar} if is_adjusted else {}

    def mean_score(missing):
        calls = np.where(rng.random(genotypes.shape) < missing, -1, genotypes)
        store = dscan.from_array(calls, tmp_path / str(missing), samples=samples)
        return dscan.ld_score(store, window_kb=1000, **options).info()["mean_score"]

    assert mean_score(0.13) == pytest.approx(mean_score(0), rel=0.005)


def test_a_pair_with_under_three_samples_in_common_adds_nothing_to_a_score(tmp_path):
    calls = [
        [0, 1, 2, 0, -1, -1, -1, -1],
        [-1, -1, -1, -1, 0, 2, 1, 0],
        [-1, -1, 2, 0, 0, 2, -1, -1],
    ]
    store = dscan.from_array(np.array(calls), tmp_path / "store")
    assert dscan.ld_score(store, window_kb=1).to_pandas().L2.tolist() == [1, 1, 1]


def test_scores_by_centimorgans_and_annotation(study, tmp_path):
    with pytest.raises(InputError, match=r"only zeros.*--genetic-map.*--window-kb"):
        dscan.ld_score(study.bed)
    rng = np.random.default_rng(1)
    positions = np.array(study.position)
    points = np.linspace(1, positions[-1], 9).astype(int), rng.random(9).cumsum()
    cm = np.interp(positions, *points)
    lines = [f"chr{c} {at} 0 {value}" for c in "12" for at, value in zip(*points, strict=True)]
    (tmp_path / "map").write_text(
        "\n".join(["chr position COMBINED_rate(cM/Mb) Genetic_Map(cM)", *lines])
    )
    weights = {"base": 1, "coding": rng.integers(0, 2, 120), "age": rng.normal(0, 900, 120)}
    annotations = pd.DataFrame(
        {
            "CHR": study.contig,
            "BP": positions,
            "SNP": [f"v{v}" for v in range(120)],
            "CM": 0,
            **weights,
        }
    )
    annotations[::-1].to_csv(tmp_path / "full.annot.gz", sep="\t", index=False)
    annotations[[*weights]].to_csv(tmp_path / "thin.annot", sep="\t", index=False)
    by_map = dscan.ld_score(
        study.bed, genetic_map=tmp_path / "map", annotations=tmp_path / "full.annot.gz"
    )
    before = dscan.import_genotypes(study.bed, tmp_path / "before").info()["fingerprint"]
    bim = pd.read_csv(tmp_path / "in.bim", sep="\t", header=None)
    bim[2] = cm
    bim.to_csv(tmp_path / "in.bim", sep="\t", header=False, index=False)
    store = dscan.import_genotypes(study.bed, tmp_path / "store")
    assert (store.info()["fingerprint"], dscan.verify(store)) == (before, [])
    for made in (by_map, dscan.ld_score(store, annotations=tmp_path / "thin.annot")):
        rows = rows_of(table := made.to_pandas())
        values = annotations[[*weights]].to_numpy()[rows]
        error = table[[f"{name}L2" for name in weights]] - scores(study, rows, cm, 1.0) @ values
        assert (abs(error) < 1e-9 * abs(values).max(axis=0)).all(axis=None)
        np.testing.assert_allclose(made.info()["M"], values.sum(axis=0))
    bim.loc[30, 2] = 0
    bim.to_csv(tmp_path / "in.bim", sep="\t", header=False, index=False)
    with pytest.raises(InputError, match="centimorgans fall from"):
        dscan.ld_score(study.bed)


def zns_and_omega(r2):
    size = len(r2)
    omegas = {}
    upper = np.where(np.triu(np.ones(r2.shape), 1), r2, np.nan)
    for left in range(2, size - 1):
        within = np.append(upper[:left, :left], upper[left:, left:])
        omegas[left] = np.nanmean(within) / np.nanmean(upper[:left, left:])
    return np.nanmean(upper), omegas


@pytest.mark.parametrize(("length", "step"), [(5000, None), (5000, 2000), (3000, 7000)])
def test_window_summaries(study, tmp_path, length, step):
    how = {"window_kb": length / 1000, "step_kb": step and step / 1000, "maf": 0.05}
    made = dscan.ld_windows(study.bed, tmp_path / "out.tsv", **how)
    table = pd.read_csv(tmp_path / "out.tsv", sep="\t", dtype={"chrom": str})
    genotypes = pd.DataFrame(np.where(study.genotypes < 0, np.nan, study.genotypes).T)
    positions = np.array(study.position)
    expected = 0
    for contig in "12":
        for start in range(1, positions[-1] + 1, step or length):
            inside = (
                (np.array(study.contig) == contig)
                & (start <= positions)
                & (positions < start + length)
            )
            if (inside := inside & (abs(genotypes.mean() - 1) <= 0.9).to_numpy()).sum() < 2:
                continue
            row = table.iloc[expected]
            expected = expected + 1
            zns, omegas = zns_and_omega(genotypes.loc[:, inside].corr().to_numpy() ** 2)
            assert (row.chrom, row.start, row.variants) == (contig, start, inside.sum())
            assert row.zns == pytest.approx(zns, abs=1e-9)
            assert row.omega == pytest.approx(
                max(omegas.values(), default=np.nan), rel=1e-9, nan_ok=True
            )
            assert row.split == (
                positions[inside][max(omegas, key=omegas.get) - 1] if omegas else 0
            )
    assert len(table) == len(made) == expected > 3


def test_adjusted_r_is_that_of_the_residuals(study, tmp_path):
    matrix = dscan.ld_matrix(study.bed, covar=study.covar)
    rows = matrix.variants["index"].to_numpy()
    expected = correlations(study.genotypes[rows], study.covariates)
    np.testing.assert_allclose(matrix, expected, rtol=0, atol=1e-9)
    hits = dscan.ld(study.bed, tmp_path / "out", covar=study.covar, min_r2=0.1).to_pandas()
    a, b = np.nonzero(np.triu(expected**2 >= 0.1, 1))
    assert (hits.index_a.tolist(), hits.index_b.tolist()) == (rows[a].tolist(), rows[b].tolist())
    np.testing.assert_allclose(hits.r, expected[a, b], rtol=0, atol=1e-9)


def test_components_take_away_the_ld_of_admixture(tmp_path):
    study = dscan.simulate(tmp_path / "in", variants=600, populations=2, fst=0.3, planted_pairs=0)
    assert dscan.ld(study, tmp_path / "plain", min_r2=0.05).info()["hits"] > 1000
    assert dscan.ld(study, tmp_path / "adjusted", min_r2=0.05, pcs=1).info()["hits"] == 0
    assert dscan.ld_score(study, window_kb=100, pcs=1).to_pandas().L2.mean() == pytest.approx(
        1, abs=0.01
    )


def test_scores_and_adjusted_r_of_real_genotypes(data, tmp_path):
    store = dscan.import_genotypes(data / "snpstats/for_exercise", tmp_path / "store")
    options = {"region": "10:1-3000000", "pcs": 3}
    pcs = dscan.pca(store, pcs=3).to_pandas().iloc[:, 2:].to_numpy().T
    matrix = dscan.ld_matrix(store, **options)
    genotypes = stored_genotypes(store)[matrix.variants["index"]]
    np.testing.assert_allclose(matrix, correlations(genotypes, pcs), rtol=0, atol=1e-9)
    actual = dscan.ld_score(store, window_kb=3000, **options).to_pandas().L2
    np.testing.assert_allclose(actual, score_terms(genotypes, pcs).sum(axis=1), rtol=0, atol=1e-9)


@pytest.mark.parametrize("name", [None, "m.npy", "m.zarr", "m.ld", "m.tsv.gz"])
def test_a_matrix_follows_the_statistics(tmp_path, name):
    genotypes = np.random.default_rng(0).binomial(2, 0.4, (8, 50)) * (np.arange(8) != 6)[:, None]
    ids = [f"rs{v}" for v in range(8)]
    alt = [*"CCGTCCCC"]
    store = dscan.from_array(genotypes, tmp_path / "in", ids=ids, ref="A", alt=alt)
    lines = ["rs4 C A", "rs0 a c", "rs9 A C", "rs3 T A", "rs2 A C", "rs6 A C", "rs1 C A", "rs4 A C"]

    def matrix(lines):
        text = "".join(f"{line} {number} 2\n" for number, line in enumerate(lines))
        (tmp_path / "stats").write_text("SNP effect_allele other_allele beta se\n" + text)
        return dscan.ld_matrix(
            store, name and tmp_path / name, stats=tmp_path / "stats", overwrite=True
        )

    made = matrix(lines)
    signed = genotypes[[4, 0, 3, 1]] * [[1], [-1], [1], [1]]
    np.testing.assert_allclose(made.r, np.corrcoef(signed), atol=1e-8)
    assert made.variants[["id", "counted_allele", "z", "allele_match"]].to_numpy().tolist() == [
        ["rs4", "C", 0, "same"],
        ["rs0", "A", 0.5, "same"],
        ["rs3", "T", 1.5, "ambiguous"],
        ["rs1", "C", 3, "same"],
    ]
    assert made.info()["stats_left_out"] == {
        "absent": ["rs9"],
        "mismatched": ["rs2"],
        "filtered": ["rs6"],
        "repeated": ["rs4"],
    }
    assert "whose alleles are not those of the genotypes: rs2" in " ".join(made.info()["warnings"])
    made = matrix([*lines, "rs5 T G"])
    assert made.variants.id.tolist() == ["rs4", "rs0", "rs1", "rs5"]
    assert (made.variants.counted_allele[3], made.info()["stats_left_out"]["ambiguous"]) == (
        "A",
        ["rs3"],
    )
    (tmp_path / "stats").write_text("SNP P\nrs1 0.1\n")
    with pytest.raises(
        InputError, match="no column of effect alleles. Its columns are: SNP, P".replace(".", r"\.")
    ):
        dscan.ld_matrix(store, stats=tmp_path / "stats")
