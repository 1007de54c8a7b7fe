"""Published answers, PLINK 1.9 and vcftools, on real data."""

import gzip
import subprocess

import numpy as np
import pandas as pd
import pytest

import dscan
from tests.stats.test_interaction import deviance
from tests.studies import Study, make_study

GAMETES = "gametes_rebate/GAMETES_Epistasis_2-Way_"


@pytest.mark.parametrize(
    ("name", "pair", "statistic", "samples"),
    [
        ("20atts_0.4H_EDM-1_1", {"P1", "P2"}, 693.7285, 1600),
        (
            "missing_values_0.1_a_20s_1600her_0.4__maf_0.2_EDM-2_01",
            {"M0P0", "M0P1"},
            619.4516,
            1293,
        ),
    ],
)
def test_the_best_pair_of_gametes(data, tmp_path, name, pair, statistic, samples):
    table = pd.read_csv(data / f"{GAMETES}{name}.tsv.gz", sep="\t")
    genotypes = table.iloc[:, :-1].fillna(-1).to_numpy(int).T
    alleles = np.where(genotypes[..., None] < 0, -1, genotypes[..., None] > [0, 1])
    study = Study(alleles, ["1"] * 20, list(range(1, 21)), table.iloc[:, -1].to_numpy())
    hits = dscan.epistasis(study.write_bed(tmp_path / "in.bed"), tmp_path / "out", ld_width=0)
    best = hits.to_pandas().iloc[0]
    assert set(table.columns[[best.index_a, best.index_b]]) == pair
    assert best.statistic == pytest.approx(statistic, abs=5e-5)
    assert best.n_case + best.n_control == samples


def test_for_exercise_has_one_marginal_variant(data, tmp_path):
    info = dscan.epistasis(data / "snpstats/for_exercise.bed", tmp_path / "out").info()
    assert info["variants"]["used"] == 28_497
    assert info["pairs_tested"] + info["pairs_in_ld_width"] == 28_497 * 28_496 // 2
    assert info["lambda"] == pytest.approx(1.71, abs=0.005)
    assert (info["marginal"]["count"], info["marginal"]["best"]["id"]) == (1, "rs870041")
    assert info["marginal"]["best"]["p"] == pytest.approx(6.2014e-9, rel=1e-4)


def test_chr20_has_as_many_strong_pairs_as_plink2_finds(data, tmp_path):
    vcf = data / "1kg_chr20_25k/chr20.1KG.25K.vcf.gz"
    info = dscan.ld(vcf, tmp_path / "out", min_r2=0.8).info()
    assert (info["method"], info["hits"]) == ("haplotype", 54_640)


@pytest.fixture
def plink(program, tmp_path):
    def run(suffix, *arguments):
        command = [
            program("plink1.9"),
            *map(str, arguments),
            "--allow-no-sex",
            "--keep-allele-order",
        ]
        subprocess.run([*command, "--out", tmp_path / "plink"], check=True, capture_output=True)
        return pd.read_csv(tmp_path / f"plink.{suffix}", sep=r"\s+")

    return run


def test_single_variant_p_agrees_with_plink(data, tmp_path, plink):
    bfile = data / "snpstats/for_exercise"
    model = plink("model", "--bfile", bfile, "--model", "--cell", 0)
    expected = model[model.TEST == "GENO"].set_index("SNP").P
    options = {"region": "10:101955-101955", "region_b": "10", "ld_width": 0, "marginal": "keep"}
    hits = dscan.epistasis(bfile, tmp_path / "out", max_p=1, **options).to_pandas()
    assert len(hits) == 28_496
    np.testing.assert_allclose(hits.p_single_b, expected[hits.id_b], rtol=6e-4)


@pytest.fixture(params=["simulated", "real"])
def bfile(request, tmp_path):
    if request.param == "real":
        return request.getfixturevalue("data") / "snpstats/for_exercise"
    return (
        make_study(1, 300, 500, contigs=("1", "2")).write_bed(tmp_path / "in.bed").with_suffix("")
    )


def test_genotype_r_agrees_with_plink(tmp_path, plink, bfile):
    # PLINK's window counts variants that do not vary, so only the distance is limited here.
    window = ["--ld-window", 99999, "--ld-window-kb", 20, "--ld-window-r2", 0]
    expected = plink("ld", "--bfile", bfile, "--r", *window)
    hits = dscan.ld(bfile, tmp_path / "out", window_kb=20, min_r2=0).to_pandas()
    expected = expected.dropna()
    assert len(hits) == len(expected) > 5000
    assert (hits.id_a.tolist(), hits.id_b.tolist()) == (
        expected.SNP_A.tolist(),
        expected.SNP_B.tolist(),
    )
    np.testing.assert_allclose(hits.r, expected.R, rtol=1e-5, atol=1e-9)
    np.testing.assert_allclose(hits.r2, expected.R**2, rtol=2e-5, atol=1e-9)


@pytest.fixture(params=["simulated", "real"])
def phased_vcf(request, tmp_path):
    if request.param == "real":
        with gzip.open(
            request.getfixturevalue("data") / "1kg_chr20_25k/chr20.1KG.25K.vcf.gz"
        ) as file:
            (tmp_path / "in.vcf").write_bytes(b"".join(file.readlines(2_000_000)))
        return tmp_path / "in.vcf"
    study = make_study(2, 150, 200)
    study.position = list(range(1, 151))
    path = study.write_vcf(tmp_path / "in.vcf")
    path.write_text(path.read_text().replace("./.", ".|."))
    return path


def test_haplotype_ld_agrees_with_vcftools(tmp_path, program, phased_vcf):
    command = [program("vcftools"), "--vcf", phased_vcf, "--hap-r2", "--out", tmp_path / "peer"]
    subprocess.run(command, check=True, capture_output=True)
    expected = pd.read_csv(tmp_path / "peer.hap.ld", sep="\t").dropna()
    hits = dscan.ld(phased_vcf, tmp_path / "out", min_r2=0).to_pandas()
    assert len(hits) == len(expected) > 5000
    columns = {
        "pos_a": "POS1",
        "pos_b": "POS2",
        "n": "N_CHR",
        "r2": "R^2",
        "d": "D",
        "dprime": "Dprime",
    }
    for ours, theirs in columns.items():
        np.testing.assert_allclose(hits[ours], expected[theirs], rtol=1e-5, atol=1e-9, err_msg=ours)


def test_ml_and_hardy_weinberg_agree_with_plink(data, tmp_path, plink):
    bfile = data / "snpstats/for_exercise"
    part = ["--bfile", bfile, "--chr", 10, "--to-bp", 2_000_000, "--from-bp", 1]
    window = ["--ld-window", 10**6, "--ld-window-kb", 200, "--ld-window-r2", 0.05]
    expected = plink("ld", *part, "--r2", "dprime-signed", *window)
    options = {"region": "10:1-2000000", "window_kb": 200, "min_r2": 0.05}
    result = dscan.ld(bfile, tmp_path / "out", method="ml", **options)
    both = result.to_pandas().merge(
        expected, how="outer", left_on=["id_a", "id_b"], right_on=["SNP_A", "SNP_B"]
    )
    assert len(both) > 3000
    np.testing.assert_allclose(both.r2, both.R2, rtol=2e-5)
    np.testing.assert_allclose(both.dprime, both.DP, rtol=2e-5)
    tested = plink("hwe", *part, "--hardy").query("TEST == 'UNAFF'")
    np.testing.assert_allclose(result.variants().hwe_p, tested.P, rtol=1e-3)


def test_a_table_of_three_classes_is_not_read_in_plinks_coding(data, tmp_path):
    path = data / "gametes_rebate/3Class_Datasets_Loc_2_01.txt"
    with pytest.raises(dscan.InputError, match=r"column\) holds 0, 1 and 2.*--case-value"):
        dscan.epistasis(path, tmp_path / "out", ld_width=0)
    result = dscan.epistasis(path, tmp_path / "out", ld_width=0, case_value=2, control_value=0)
    classes = pd.read_csv(path, sep="\t").iloc[:, -1].value_counts()
    assert [result.info()["samples"][group] for group in ("cases", "controls")] == [
        classes[2],
        classes[0],
    ]


@pytest.fixture(params=["for_exercise", "testdata_auto"])
def some_snps(request, data, tmp_path, program):
    """250 variants of a real study, some in LD and some rare, as a fileset."""
    source = data / "snpstats" / request.param
    names = pd.read_csv(source.with_suffix(".bim"), sep=r"\s+", header=None, dtype=str)[1]
    (tmp_path / "some.txt").write_text("\n".join(names[1000:1250]))
    command = [program("plink1.9"), "--bfile", source, "--extract", tmp_path / "some.txt"]
    command += ["--make-bed", "--keep-allele-order", "--out", tmp_path / "some"]
    subprocess.run(command, check=True, capture_output=True)
    return tmp_path / "some"


def beside_plink(plink, bfile, tmp_path, test, modifier):
    theirs = plink("epi.cc", "--bfile", bfile, "--fast-epistasis", modifier, "--epi1", 1)
    ours = dscan.epistasis(bfile, tmp_path / "out", test=test, max_p=1, ld_width=0).to_pandas()
    theirs = theirs.astype({"SNP1": str, "SNP2": str})
    return ours.merge(theirs, how="outer", left_on=["id_a", "id_b"], right_on=["SNP1", "SNP2"])


def test_odds_ratio_agrees_with_plink(tmp_path, plink, some_snps):
    both = beside_plink(plink, some_snps, tmp_path, "odds-ratio", "no-ueki")
    # PLINK also tests a variant at which every call is heterozygous.
    constant = dscan.open_result(tmp_path / "out").variants().query("status == 'not_varying'").id
    extra = both[both.statistic.isna() & both.STAT.notna()]
    assert (extra.SNP1.isin(constant) | extra.SNP2.isin(constant)).all()
    both = both[both.statistic.notna()]
    assert len(both) > 10_000
    # PLINK prints four digits.
    np.testing.assert_allclose(both.statistic, both.STAT, rtol=5.01e-4, atol=1e-9)
    # Where that p is too low for a sparse table, dscan's is at least about twice as high.
    is_same = np.isclose(both.p, both.P, rtol=1e-3, atol=0)
    assert is_same.mean() > 0.99
    assert np.all(is_same | (both.p > 2 * both.P))


def test_boost_agrees_with_plink_and_statsmodels(tmp_path, plink, some_snps):
    both = beside_plink(plink, some_snps, tmp_path, "boost", "boost")
    assert len(both) > 10_000
    assert not (both.STAT > 1e-3)[both.statistic.isna()].any()
    both = both.dropna(subset=["statistic", "STAT"])
    assert both.df.tolist() == both.DF.tolist()
    assert set(both.df) == {1, 2, 4}
    tables = np.stack([np.stack(both.counts_case), np.stack(both.counts_control)], axis=1)
    gap, is_full = (both.STAT - both.statistic).to_numpy(), tables.all(axis=(1, 2))
    # PLINK stops fitting early, which leaves it above the limit where cells are empty.
    assert gap.min() > -1e-3
    assert np.abs(gap[is_full]).max() < 2e-3
    for place in [*np.argsort(gap)[-10:], *range(0, len(both), len(both) // 30)]:
        assert both.statistic.iloc[place] == pytest.approx(deviance(tables[place]), abs=1e-5)


def test_correlation_agrees_with_numpy(data, tmp_path):
    from bed_reader import open_bed

    bed = data / "snpstats/for_exercise.bed"
    options = {"test": "correlation", "top": 200, "region": "10:1-5000000"}
    hits = dscan.epistasis(bed, tmp_path / "out", **options).to_pandas()
    assert len(hits) == 200
    with open_bed(bed) as file:
        calls, status = file.read(np.s_[:, : hits.index_b.max() + 1]), file.pheno
    for hit in hits.itertuples():
        pair = calls[:, [hit.index_a, hit.index_b]]
        groups = [pair[(status == code) & ~np.isnan(pair).any(axis=1)] for code in "21"]
        z = np.diff([np.arctanh(np.corrcoef(group.T)[0, 1]) for group in groups])[0]
        a, b = ((own - own.mean()) / own.std() for own in np.concatenate(groups, dtype=float).T)
        variance = np.mean((a * b - np.mean(a * b) * (a * a + b * b) / 2) ** 2)
        r = np.diff([np.corrcoef(group.T)[0, 1] for group in groups])[0]
        fisher = z * z / sum(1 / (len(g) - 3) for g in groups)
        pooled = r * r / variance / sum(1 / len(g) for g in groups)
        assert hit.statistic == pytest.approx(min(fisher, pooled))
