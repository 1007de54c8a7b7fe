"""Summary statistics and genetic maps that could be misread."""

import numpy as np
import pytest

import dscan
from dscan import InputError


@pytest.fixture
def store(tmp_path):
    genotypes = np.random.default_rng(0).binomial(2, 0.4, (4, 200))
    ids = [f"rs{v}" for v in range(4)]
    positions = [1000, 2000, 3000, 4000]
    return dscan.from_array(
        genotypes, tmp_path / "in", ids=ids, positions=positions, ref="A", alt=[*"CGTC"]
    )


def leads(store, stats):
    return dscan.clump(store, stats=stats).to_pandas().SNP.tolist()


def test_a_row_at_a_variants_position_is_not_always_that_variant(store, side_file):
    stats = side_file(
        "SNP CHR BP A1 A2 P",
        "indel 1 1000 ATTT A 1e-30",
        "rs1 1 2000 G A 0.5",
        "twin 1 2000 G A 1e-30",
        "rs2 1 3000 T A 0.5",
        "rs2 1 3000 C A 1e-30",
        "renamed 1 4000 G T 1e-9",
    )
    made = dscan.clump(store, stats=stats)
    assert made.to_pandas().SNP.tolist() == ["rs3"]
    assert "lack 3 significant variants" in " ".join(made.info()["warnings"])


def test_covariates_rows_never_count(store, side_file):
    rows = ["ID TEST P", "rs0 DOM 0.5", "rs0 AGE 1e-40", "rs1 DOM 1e-9", "rs1 AGE 1e-40"]
    assert leads(store, side_file(*rows)) == ["rs1"]
    with pytest.raises(InputError, match=r"several tests: DOM, AGE.* REC"):
        leads(store, side_file(*rows, "rs0 REC 0.1"))


def test_one_allele_cannot_tell_the_strand(store, side_file):
    made = dscan.ld_matrix(store, stats=side_file("SNP A1", "rs0 C", "rs1 C", "rs2 A", "rs3 A"))
    assert made.info()["stats_left_out"] == {"mismatched": ["rs1"], "ambiguous": ["rs2"]}


@pytest.mark.parametrize(
    "lines",
    [
        ["SNP EA beta odds_ratio se", "rs0 C NA 7.389056099 1", "rs1 G NA NA NA", "rs3 C -2 NA 2"],
        ["SNP A1 BETA STAT", "rs0 C 0.3 2", "rs1 G NA NA", "rs3 C -0.1 -1"],
    ],
)
def test_every_row_of_a_matrix_has_a_z(store, side_file, lines):
    made = dscan.ld_matrix(store, stats=side_file(*lines))
    np.testing.assert_allclose(made.variants.z, [2, -1])
    assert made.info()["stats_left_out"] == {"untested": ["rs1"]}


def test_a_map_must_cover_the_variants(store, side_file):
    for lines, words in [
        (["position cM", "5000 1", "6000 2"], "4 of that chromosome's 4 variants lie beyond"),
        (["1 1000 1.0 0", "1 3000 1.0 4", "1 5000 1.0 8"], "headed position and cM"),
        (["position cM", "1 3", "6000 3"], "are all 3"),
    ]:
        with pytest.raises(InputError, match=words):
            dscan.ld_score(store, genetic_map=side_file(*lines))
    made = dscan.ld_score(store, genetic_map=side_file("position cM", "1 0", "3500 2"))
    assert "1 of that chromosome's 4 variants" in " ".join(made.info()["warnings"])
