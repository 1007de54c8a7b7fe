"""Distances that are not known, ALTs of one record, and figures that no other pair changes."""

import numpy as np
import pandas
import pytest

import dscan
from tests import reference
from tests.helpers import assert_hits
from tests.studies import make_study

CONTIGS = ("1", "0", "2", "3", "4")


def patchy_study(seed, **options):
    """Make a study with unplaced variants: all of contigs 0 and 3, and the first of 1 and 4."""
    study = make_study(seed, 60, 50, contigs=CONTIGS, **options)
    study.position = [0 if v % 48 < 4 or 36 <= v < 48 else p for v, p in enumerate(study.position)]
    return study


def draw_regions(rng, study):
    """Draw random region options for a scan of the study."""

    def part(first, last):
        return f"{study.contig[first]}:{study.position[first]}-{study.position[last]}"

    choices = [(None, None)] * 3 + [("1", None), (part(5, 10), "1"), ("4", part(54, 58))]
    choices += [("2", "0"), ("4", "1"), (part(8, 11), part(4, 9))]
    return dict(zip(("region", "region_b"), choices[rng.integers(len(choices))], strict=True))


def scanned(scan, study, folder, expected, **options):
    """Run a scan, and assert that it gives the expected hits or says that no pair is left."""
    vcf = study.write_vcf(folder / "in.vcf")
    if not expected[1]:
        with pytest.raises(dscan.InputError, match="No pair is left"):
            scan(vcf, folder / "out", **options)
    else:
        assert_hits(scan(vcf, folder / "out", **options), study, *expected)


@pytest.mark.parametrize("seed", range(24))
def test_no_pair_of_unknown_distance_is_in_a_window_or_beyond_a_distance(
    tmp_path, block_size, seed
):
    rng = np.random.default_rng(seed)
    study = patchy_study(seed)
    block_size(int(rng.choice([2, 3, 7, 64])))
    limit = [{"window_kb": 2}, {"window_variants": 5}, {"min_distance_kb": 0.5}][seed % 3]
    options = draw_regions(rng, study) | limit | {"method": "genotype", "min_r2": 0}
    expected = reference.ld(study, **options)
    assert all(reference.distance(study, *pair) is not None for pair in expected[0])
    scanned(dscan.ld, study, tmp_path, expected, **options)


@pytest.mark.parametrize("seed", range(20))
def test_epistasis_skips_what_may_be_near(tmp_path, block_size, seed):
    rng = np.random.default_rng(seed)
    study = patchy_study(seed)
    block_size(int(rng.choice([2, 3, 7, 64])))
    limits = [{"ld_width": 2}, {"ld_width_kb": 0.5}, {"ld_width": 4, "ld_width_kb": 0.2}]
    limits += [{"ld_width": 0}, {"ld_width": 1, "min_distance_kb": 0.3}]
    options = draw_regions(rng, study) | limits[seed % 5] | {"max_p": 1.0}
    pheno = study.write_phenotypes(tmp_path / "status.tsv")
    expected = reference.epistasis(study, **options)
    scanned(dscan.epistasis, study, tmp_path, expected, pheno=pheno, **options)


@pytest.mark.parametrize("size", [3, 64])
@pytest.mark.parametrize("options", [{"min_distance_kb": 0.5}, {"window_kb": 2}, {}])
def test_two_inputs_follow_the_same_rules(tmp_path, block_size, size, options):
    block_size(size)
    study = patchy_study(1)
    other = patchy_study(1)
    other.alleles[0, 0] = 1 - other.alleles[0, 0]
    a, b = (side.write_vcf(tmp_path / f"{n}.vcf") for n, side in enumerate((study, other)))
    result = dscan.ld(a, tmp_path / "out", input_b=b, min_r2=0, **options)
    kept = result.variants().query("status == 'used'")
    low = 1000 * options.get("min_distance_kb", 0)
    high = 1000 * options.get("window_kb", np.inf)
    expected = {
        (i, j)
        for i in kept.query("input == 0")["index"]
        for j in kept.query("input == 1")["index"]
        if not options
        or ((bases := reference.distance(study, i, j)) is not None and low <= bases <= high)
    }
    hits = result.to_pandas()
    assert result.info()["pairs_tested"] == len(expected)
    assert len(hits) > 0.8 * len(expected)
    assert set(zip(hits.index_a, hits.index_b, strict=True)) <= expected
    assert (hits.method == np.where(hits.chrom_a == hits.chrom_b, "haplotype", "genotype")).all()


def test_unplaced_variants_and_skipped_pairs_are_counted(tmp_path):
    study = patchy_study(2)
    bed = study.write_bed(tmp_path / "in.bed")
    unplaced = [*range(4), *range(12, 24), *range(36, 52)]
    every = dscan.epistasis(bed, tmp_path / "every", ld_width=0)
    count = every.variants().status[unplaced].isin(["used", "marginal"]).sum()
    usual = dscan.epistasis(bed, tmp_path / "usual")
    skipped = every.info()["pairs_tested"] - usual.info()["pairs_tested"]
    assert (usual.info()["pairs_in_ld_width"], usual.info()["unplaced_variants"]) == (
        skipped,
        count,
    )
    assert f"{skipped:,} pairs skipped as near" in str(usual)
    assert f"{count} variants at position 0 or on contig 0" in str(usual)
    assert f"{count} unplaced" in str(dscan.ld(bed, tmp_path / "window", window_kb=5))


def test_a_sparse_panel_keeps_the_pairs_that_lie_megabases_apart(tmp_path):
    study = make_study(3, 300, 60)
    study.position = list(range(400_000, 120_400_000, 400_000))
    bed = study.write_bed(tmp_path / "in.bed")
    usual = dscan.epistasis(bed, tmp_path / "usual")
    at = usual.variants().query("status == 'used' or status == 'marginal'").pos.to_numpy()
    assert usual.info()["pairs_tested"] == np.sum(at[:, None] - at > 1_000_000)
    by_rank = dscan.epistasis(bed, tmp_path / "rank", ld_width=100).info()["pairs_tested"]
    assert by_rank == (len(at) - 100) * (len(at) - 101) // 2


@pytest.mark.parametrize("size", [2, 3, 64])
def test_two_alts_of_one_record_are_no_pair(tmp_path, block_size, size):
    block_size(size)
    rng = np.random.default_rng(0)
    records = [(5, ".", "C"), (9, ".", "C,G,T"), (9, "x", "AT")]
    records += [(9, "y", "C,G"), (12, ".", "T")]
    lines = [
        "\t".join(["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT", *map(str, range(60))])
    ]
    for position, name, alts in records:
        calls = (f"{a}|{b}" for a, b in rng.integers(0, 2 + alts.count(","), (60, 2)))
        lines.append("\t".join([f"1\t{position}\t{name}\tA\t{alts}\t.\t.\t.\tGT", *calls]))
    (vcf := tmp_path / "in.vcf").write_text("\n".join(lines) + "\n")
    (pheno := tmp_path / "status.tsv").write_text("".join(f"{n} {n % 2}\n" for n in range(60)))
    record = [0, 1, 1, 1, 2, 3, 3, 4]
    expected = [[a, b] for a in range(8) for b in range(a, 8) if record[a] != record[b]]
    for result in (
        dscan.ld(vcf, tmp_path / "ld", min_r2=0),
        dscan.epistasis(vcf, tmp_path / "chi8", pheno=pheno, ld_width=0, max_p=1),
    ):
        assert sorted(result.to_pandas()[["index_a", "index_b"]].to_numpy().tolist()) == expected
        assert result.info()["pairs_tested"] == len(expected)
    assert not np.isnan(dscan.ld_matrix(vcf).r).any()


@pytest.mark.parametrize("seed", range(12))
def test_a_pairs_figures_do_not_depend_on_what_else_is_scanned(tmp_path, block_size, seed):
    rng = np.random.default_rng(seed)
    study = make_study(seed, 45, 60, contigs=("1", "2", "3"), missing=0.05)
    # Phased, or not in one far call; diploid, haploid on one contig, or haploid throughout.
    is_phased = seed % 2 == 0
    haploid = [slice(0), slice(30, None), slice(None)][seed // 2 % 3]
    study.alleles[haploid, slice(None if seed // 2 % 3 == 2 else 30), 1] = -1
    study.alleles[30:37, 0] = -1
    text = study.write_vcf(vcf := tmp_path / "in.vcf").read_text()
    vcf.write_text(text if is_phased else "0/1".join(text.rsplit("0|1", 1)))
    store = dscan.import_genotypes(vcf, tmp_path / "store")
    (listed := tmp_path / "list").write_text("\n".join(f"v{v}" for v in range(0, 45, 2)))
    (pairs := tmp_path / "pairs").write_text("1 1\n1 3\n2 2\n")
    how = {"min_r2": 0, "missing": "impute" if seed >= 6 else "pairwise", "overwrite": True}

    def figures(input=store, **scope):
        block_size(int(rng.choice([4, 7, 64])))
        hits = dscan.ld(input, tmp_path / "out", **how, **scope).to_pandas()
        return hits.drop(columns="region_pair", errors="ignore").set_index(["index_a", "index_b"])

    whole = figures()
    is_across = (whole.chrom_a != whole.chrom_b).to_numpy()
    if "|" not in text:
        assert set(whole.method) == {"haplotype"}
    elif is_phased:
        assert (whole.method == np.where(is_across, "genotype", "haplotype")).all()
        assert (is_across == whole[["d", "dprime"]].isna().T).all(axis=None)
    else:
        assert set(whole.method) == {"genotype"}
    for scope in (
        {"region": "1", "input": vcf},
        {"region": f"3:{study.position[30]}-{study.position[36]}"},
        {"region": "1", "region_b": "2"},
        {"window_kb": 2},
        {"window_variants": 3},
        {"min_distance_kb": 1},
        {"variants": listed},
        {"maf": 0.2},
        {"pairs": pairs},
    ):
        part = figures(**scope)
        assert len(part)
        expected = whole.loc[part.index]
        if (part.chrom_a == part.chrom_b).all() and "min_distance_kb" not in scope:
            expected = expected.drop(columns="p")
        pandas.testing.assert_frame_equal(part, expected, check_exact=True)


def test_each_method_of_a_scan_gives_the_references_figures(tmp_path, block_size):
    block_size(8)
    study = make_study(4, contigs=("1", "2", "3"))
    result = dscan.ld(study.write_vcf(tmp_path / "in.vcf"), tmp_path / "out", min_r2=0.02)
    (within, tested), (across, _) = (
        reference.ld(study, method=method, min_r2=0.02) for method in ("haplotype", "genotype")
    )
    expected = {p: row for p, row in within.items() if p[0] // 20 == p[1] // 20}
    expected |= {
        p: row | {"d": np.nan, "dprime": np.nan}
        for p, row in across.items()
        if p[0] // 20 != p[1] // 20
    }
    assert_hits(result, study, expected, tested)
    assert "genotype if pairs cross contigs" in str(result)


def test_phase_is_judged_among_the_chosen_samples(tmp_path):
    study = make_study(5)
    study.alleles[50, 0] = 0, 1
    text = study.write_vcf(vcf := tmp_path / "in.vcf").read_text()
    vcf.write_text(text.replace("v50\tA\tC\t.\t.\t.\tGT\t0|1", "v50\tA\tC\t.\t.\t.\tGT\t0/1"))
    (first := tmp_path / "first").write_text("s0\n")
    assert f"first at 1:{study.position[50]}" in str(
        dscan.ld(vcf, tmp_path / "all", region="1:1-5000")
    )
    assert dscan.ld(vcf, tmp_path / "rest", exclude_samples=first).info()["method"] == "haplotype"
