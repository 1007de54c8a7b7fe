"""Refining allows for the variants that are significant alone, and says what is significant."""

import re

import numpy as np
import pandas
import pytest
import statsmodels.api as sm
from scipy import stats

import dscan
from dscan.analyses.null_model import main_effects
from dscan.analyses.refine import conditions
from tests.helpers import run

PAIR, THIRD = (30, 150), 270


@pytest.fixture(scope="module")
def mice(tmp_path_factory):
    """Mosaics of eight founders, so LD reaches over tens of megabases of each of three contigs."""
    rng, folder, samples = np.random.default_rng(4), tmp_path_factory.mktemp("mice"), 2000
    founders = rng.random((360, 8)) < 0.5
    founders[[*PAIR, THIRD]] = [rng.permutation(8) < 4 for _ in range(3)]
    origin, alleles = rng.integers(0, 8, (samples, 2)), []
    for variant, own in enumerate(founders):
        is_new = rng.random(origin.shape) < (0.01 if variant % 120 else 1)
        origin = np.where(is_new, rng.integers(0, 8, origin.shape), origin)
        alleles.append(own[origin])
    g = np.sum(alleles, axis=2)
    risk = 1.8 * g[THIRD] + 1.4 * (g[PAIR[0]] - 1) * (g[PAIR[1]] - 1) - 1.8
    is_case = rng.logistic(size=samples) < risk
    g[rng.random(g.shape) < 0.005] = -1
    store = dscan.from_array(
        g,
        folder / "store",
        phenotype=is_case,
        contigs=[str(1 + v // 120) for v in range(360)],
        positions=[500_000 * (1 + v % 120) for v in range(360)],
        ids=[f"v{v}" for v in range(360)],
    )
    return dscan.epistasis(store, folder / "hits", kinship="none"), g, is_case


def significant_leads(refined):
    return refined.to_pandas().query("is_lead and is_significant")


def test_one_planted_pair_and_a_third_causal_variant_give_one_finding(mice, tmp_path):
    refined = dscan.refine(mice[0], tmp_path / "usual")
    assert significant_leads(refined)[["index_a", "index_b"]].to_numpy().tolist() == [[*PAIR]]
    assert refined.info()["conditioned_on"][0]["id"] == f"v{THIRD}"
    assert f"v{THIRD} (3:" in str(refined)
    assert re.search("Significant +1 locus pair, with", str(refined))
    tagging = significant_leads(dscan.refine(mice[0], tmp_path / "none", condition="none"))
    assert (tagging.chrom_a == "3").sum() > 1
    by_r2 = dscan.refine(mice[0], tmp_path / "r2", locus_r2=0.2)
    near = dscan.refine(mice[0], tmp_path / "near", locus_kb=250)
    assert 0 < by_r2.to_pandas().p_given_leads.count() < near.to_pandas().p_given_leads.count()
    assert len(significant_leads(by_r2)) == len(significant_leads(near)) == 1
    table = refined.to_pandas()
    assert table.locus_pair[table.is_lead].tolist() == [*range(1, 1 + table.locus_pair.max())]
    assert set(table.locus_pair[table.is_significant]) == {1}


def test_a_second_interaction_in_weak_ld_with_the_first_stays_a_finding(tmp_path):
    rng = np.random.default_rng(2)
    g = rng.binomial(2, 0.5, (4, 6000))
    g[[1, 3]] = np.where(rng.random((2, 6000)) < 0.42, g[[0, 2]], g[[1, 3]])
    risk = 1.5 * (g[0] - 1) * (g[2] - 1) + 0.8 * (g[1] - 1) * (g[3] - 1)
    store = dscan.from_array(
        g, tmp_path / "store", phenotype=rng.logistic(size=6000) < risk, contigs=[*"1122"]
    )
    refined = dscan.refine(dscan.epistasis(store, tmp_path / "hits"), tmp_path / "refined")
    assert refined.info()["significant"]["hits"] == 4
    assert significant_leads(refined)[["index_a", "index_b"]].to_numpy().tolist() == [
        [0, 2],
        [1, 3],
    ]


def test_hipsters_six_true_pairs_are_the_significant_ones(data, tmp_path):
    folder, causal = (
        data / "1kg_hipster",
        {"2": "rs2218065", "4": "rs4864809", "5": "rs1363387", "7": "rs4410790"},
    )
    hits = dscan.epistasis(
        folder / "hipster.vcf.bgz", tmp_path / "hits", pheno=folder / "hipster_labels.txt"
    )
    refined = dscan.refine(hits, tmp_path / "refined")
    assert {variant["chrom"] for variant in refined.info()["conditioned_on"]} == {*causal}
    table = refined.to_pandas()
    true = table[table.id_a.isin(causal.values()) & table.id_b.isin(causal.values())]
    assert (
        sorted(true.locus_pair) == significant_leads(refined).locus_pair.tolist() == [*range(1, 7)]
    )
    assert true.lrt_p.max() < 1e-15


def factor(genotypes):
    return np.eye(4)[genotypes][:, 1:]


def fitted(is_case, *columns):
    design = np.column_stack([np.ones(len(is_case)), *columns])
    # statsmodels does not converge with columns that the earlier ones explain.
    design = design[:, np.abs(np.diag(np.linalg.qr(design, "r"))) > 1e-8]
    return sm.GLM(is_case * 1.0, design, sm.families.Binomial()).fit(tol=1e-11)


def expected_figures(hit, g, is_case, variants):
    a, b = g[hit.index_a], g[hit.index_b]
    called = (a >= 0) & (b >= 0)
    a, b, y, given = a[called], b[called], is_case[called], [factor(g[v, called]) for v in variants]
    main, full = fitted(y, *given, factor(a), factor(b)), fitted(y, *given, np.eye(9)[3 * a + b])
    return main.deviance - full.deviance, fitted(y, *given, a, b, a * b).pvalues[-1]


@pytest.mark.parametrize("rule", ["auto", "none"])
def test_the_command_takes_the_rules_by_name(mice, tmp_path, rule):
    done = run("refine", mice[0].path, "-o", tmp_path / "refined", "--condition", rule)
    assert done.returncode == 0, done.stderr
    info = dscan.open_result(tmp_path / "refined").info()
    assert (info["options"]["condition"], bool(info["conditioned_on"])) == (rule, rule == "auto")


@pytest.mark.filterwarnings("ignore")
def test_the_figures_are_those_of_statsmodels_with_the_variants_as_factors(mice, tmp_path):
    hits, g, is_case = mice
    (listed := tmp_path / "list.txt").write_text(f"v{THIRD}\nv{PAIR[0]}\n")
    table = dscan.refine(hits, tmp_path / "file", condition=listed).to_pandas()
    for hit in table.query("lrt_flag == 'ok'")[:: len(table) // 6].itertuples():
        expected = expected_figures(hit, g, is_case, [THIRD, PAIR[0]])
        assert (hit.lrt_statistic, hit.odds_ratio_p) == pytest.approx(expected, rel=1e-4, abs=0)
    limit = 0.05 / hits.info()["pairs_tested"]
    assert (table.p_given_ancestry.isna() != (table.lrt_p < limit)).all()
    assert (table.p_given_ancestry[table.is_significant] < limit).all()
    done = run(
        "refine",
        hits.path,
        "-o",
        tmp_path / "named",
        "--condition",
        f"v{THIRD}",
        "--condition",
        "1:15500000",
    )
    assert done.returncode == 0, done.stderr
    pandas.testing.assert_frame_equal(
        dscan.open_result(tmp_path / "named").to_pandas(), table, rtol=1e-4
    )
    assert dscan.refine(hits, tmp_path / "named", condition=listed).complete
    with pytest.raises(dscan.InputError, match="--condition were not these"):
        dscan.refine(hits, tmp_path / "named", condition="v1")
    with pytest.raises(dscan.InputError, match="v999, which is neither a file nor a variant"):
        dscan.refine(hits, tmp_path / "other", condition="v1,v999")


@pytest.fixture(scope="module")
def polygenic(tmp_path_factory):
    """Every tenth variant of four contigs has an effect, and each of its neighbours tags it."""
    rng, folder = np.random.default_rng(1), tmp_path_factory.mktemp("polygenic")
    g = rng.binomial(2, 0.4, (80, 3000))
    g[1::10] = np.where(rng.random((8, 3000)) < 0.8, g[::10], g[1::10])
    is_case = rng.logistic(size=3000) < np.linspace(0.5, 0.9, 8) @ (g[::10] - 0.8)
    g[rng.random(g.shape) < 0.02] = -1
    store = dscan.from_array(
        g, folder / "store", phenotype=is_case, contigs=[str(1 + v // 20) for v in range(80)]
    )
    hits = dscan.epistasis(store, folder / "hits", test="boost", top=12, ld_width=0)
    chosen, left = [], set(np.flatnonzero(hits.variants().p_single < 0.05 / 80).tolist())
    while True:
        given = [factor(g[v]) for v in chosen]
        deviance, best = min((fitted(is_case, *given, factor(g[v])).deviance, v) for v in left)
        if stats.chi2.sf(fitted(is_case, *given).deviance - deviance, 3) >= 0.05 / 80:
            return hits, g, is_case, chosen
        chosen.append(best)
        left.remove(best)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("is_large", [False, True])
def test_selection_is_forward_and_a_hits_own_contigs_come_first(
    polygenic, tmp_path, monkeypatch, is_large
):
    hits, g, is_case, chosen = polygenic
    monkeypatch.setattr(conditions, "MOST_FOR_A_HIT", 5)
    for name in ("BATCH_CALLS", "KEPT_CALLS", "MOST_FITS") * is_large:
        monkeypatch.setattr(main_effects, name, 3)
    refined = dscan.refine(hits, tmp_path / "refined")
    assert [variant["index"] for variant in refined.info()["conditioned_on"]] == chosen
    assert sorted(chosen) == [*range(0, 80, 10)]
    for hit in refined.to_pandas()[::3].itertuples():
        own = sorted(chosen, key=lambda v: v // 20 not in (hit.index_a // 20, hit.index_b // 20))
        assert hit.lrt_statistic == pytest.approx(
            expected_figures(hit, g, is_case, own[:5])[0], 1e-5
        )


def test_a_variant_that_gives_everyones_status_leaves_nothing_significant(tmp_path):
    g = np.random.default_rng(0).binomial(2, 0.4, (10, 400))
    store = dscan.from_array(g, tmp_path / "store", phenotype=g[4] > 0)
    hits = dscan.epistasis(store, tmp_path / "hits", ld_width=0, marginal="keep")
    refined = dscan.refine(hits, tmp_path / "refined")
    assert set(refined.to_pandas().lrt_flag) == {"not_estimable"}
    assert refined.info()["significant"] == {"hits": 0, "locus_pairs": 0}
    assert "give the status of 400 of 400 samples" in str(refined)


def test_export_gives_only_the_leads_and_only_chosen_columns(mice, tmp_path):
    refined, out = dscan.refine(mice[0], tmp_path / "refined"), tmp_path / "leads.tsv"
    assert (
        run(
            "export", refined.path, "-o", out, "--leads", "--columns", "id_b, freq_a,lrt_p"
        ).returncode
        == 0
    )
    expected = refined.to_pandas().query("is_lead")[["id_b", "freq_a", "lrt_p"]]
    pandas.testing.assert_frame_equal(
        pandas.read_csv(out, sep="\t"), expected.reset_index(drop=True)
    )
    refined.export(tmp_path / "leads.cc", format="plink", leads=True)
    assert len((tmp_path / "leads.cc").read_text().splitlines()) == 1 + len(expected)
    for result, options, cause in (
        (mice[0], {"leads": True}, "not grouped into locus pairs"),
        (refined, {"columns": ["id_a", "P"]}, "no column 'P'. Choose from: index_a"),
        (refined, {"columns": "p", "format": "plink"}, "has fixed columns"),
    ):
        with pytest.raises(dscan.InputError, match=cause):
            result.export(tmp_path / "refused.tsv", **options)
    assert not (tmp_path / "refused.tsv").exists()


@pytest.mark.parametrize("scope", [{"region": "1:1-1", "region_b": "1:3-3"}, {"variants": "ends"}])
def test_a_third_variant_that_the_scan_left_out_is_conditioned_on(tmp_path, monkeypatch, scope):
    rng = np.random.default_rng(0)
    ends = rng.random((2, 3000, 2)) < 0.5
    g = np.stack([ends[0], ends[0] & ends[1], ends[1]]).sum(axis=2)
    store = dscan.from_array(
        g, tmp_path / "store", phenotype=rng.logistic(size=3000) < 2 * g[1] - 1
    )
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ends").write_text("1:1\n1:3\n")
    hits = dscan.epistasis(store, "hits", ld_width=0, **scope)
    assert dscan.refine(hits, "none", condition="none").info()["significant"]["hits"] == 1
    assert dscan.refine(hits, "usual").info()["significant"]["hits"] == 0
