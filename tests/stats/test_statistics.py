import itertools
import math
import os
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

from dscan.native import native
from dscan.stats import linkage
from dscan.stats.association import chi8, pseudocount_bias, single_variant_p
from dscan.stats.equilibrium import hardy_weinberg_p
from dscan.stats.linkage import by_maximum_likelihood
from dscan.stats.tails import critical_value, upper_tail
from tests import reference


def test_figure_5_of_the_paper_four_times_over():
    counts = np.zeros((1, 2, 3, 3), int)
    counts[0, 0, 0, :2] = counts[0, 1, 1, :2] = 8
    statistic = chi8(counts, "paper")
    assert statistic[0] == pytest.approx(25.6)
    assert upper_tail(statistic, 8)[0][0] == pytest.approx(0.00123, abs=5e-6)


@pytest.mark.parametrize("df", [1, 2, 4, 8])
def test_tails_equal_scipys(df):
    x = np.concatenate([[0], np.geomspace(1e-6, 1350, 3000)])
    p, neglog10_p = upper_tail(x, df)
    np.testing.assert_allclose(p, stats.chi2.sf(x, df), rtol=1e-12)
    np.testing.assert_allclose(neglog10_p, -np.log10(stats.chi2.sf(x, df)), rtol=1e-12, atol=1e-15)
    assert p.max() == 1


def test_neglog10_p_stays_accurate_where_p_underflows():
    p, neglog10_p = upper_tail(np.array([4000.0, 2e6]), 8)
    exact = [(h - math.log(1 + h + h**2 / 2 + h**3 / 6)) / math.log(10) for h in (2000, 1e6)]
    assert p.tolist() == [0, 0]
    np.testing.assert_allclose(neglog10_p, exact, rtol=1e-14)
    exact = -(stats.norm.logsf(np.sqrt([4000, 2e6])) + math.log(2)) / math.log(10)
    np.testing.assert_allclose(upper_tail(np.array([4000.0, 2e6]), 1)[1], exact, rtol=1e-13)


def test_tails_have_the_same_bits_whatever_simd_numpy_uses():
    code = (
        "import hashlib, numpy as np; from dscan.stats.tails import upper_tail;"
        "tails = [upper_tail(np.arange(1e5) / 97, df) for df in (1, 8)];"
        "print(hashlib.sha256(np.array(tails)).hexdigest())"
    )
    found = np.show_config("dicts")["SIMD Extensions"].get("found", [])
    digests = {
        subprocess.check_output(
            [sys.executable, "-c", code], env=os.environ | {"NPY_DISABLE_CPU_FEATURES": disabled}
        )
        for disabled in ("", " ".join(found))
    }
    assert len(digests) == 1


@pytest.mark.parametrize("p", [0.999, 0.05, 6e-13, 1e-300])
def test_the_critical_value_is_just_short_of_scipys(p):
    assert critical_value(p, 8) == pytest.approx(stats.chi2.isf(p, 8), rel=1e-9)
    assert upper_tail(np.array([critical_value(p, 8)]), 8)[0] > p
    assert critical_value(1, 8) == 0


def test_the_single_variant_test_loses_a_df_for_an_absent_genotype():
    cases = np.array([[10, 20, 5], [10, 20, 0], [10, 0, 0], [0, 0, 0]])
    controls = np.array([[20, 10, 1], [20, 10, 0], [20, 0, 0], [5, 6, 7]])
    p = single_variant_p(cases.T, controls.T)
    for i, seen in enumerate([3, 2]):
        table = [cases[i, :seen], controls[i, :seen]]
        assert p[i] == pytest.approx(stats.chi2_contingency(table, correction=False).pvalue)
    assert np.isnan(p[2:]).all()


def test_equal_pseudocounts_alone_pass_the_threshold_in_a_biobank_but_not_in_wtccc():
    threshold = stats.chi2.isf(6e-13, 8)
    assert pseudocount_bias(2000, 200_000, 0.01, 0.01) > 0.9 * threshold
    assert pseudocount_bias(1963, 2938, 1e-4, 1e-4) < 1


@pytest.mark.parametrize("n", [3, 5008, 1_000_003, 40_000_001])
def test_perfect_ld_is_exactly_one(n):
    alt = np.random.default_rng(n).integers(1, n, 500)
    none = np.zeros_like(alt)
    together = np.array([[n - alt, none], [none, alt]]).transpose(2, 0, 1)
    for counts, sign in [(together, 1), (together[:, ::-1], -1)]:
        figures = linkage.from_haplotypes(counts)
        assert {*figures["r2"], *(sign * figures["r"]), *(sign * figures["dprime"])} == {1.0}
    genotypes = np.zeros((len(alt), 3, 3), int)
    genotypes[:, 0, 0] = n - alt
    genotypes[:, 1, 2] = alt
    assert set(linkage.from_genotypes(genotypes)["r2"]) == {1.0}


@pytest.mark.parametrize("samples", [1, 2, 7, 40, 1500])
def test_hardy_weinberg_p_is_the_sum_over_tables_that_are_no_likelier(samples):
    rng = np.random.default_rng(samples)
    shares = [*rng.dirichlet([1, 1, 1], 20), [0.25, 0.5, 0.25], [0.9, 0.1, 0], [1, 0, 0], [0, 1, 0]]
    counts = rng.multinomial(samples, shares)
    expected = [reference.hardy_weinberg_p(*row) for row in counts.tolist()]
    np.testing.assert_allclose(hardy_weinberg_p(counts.T), expected, rtol=1e-8, atol=1e-300)
    assert np.isnan(hardy_weinberg_p(np.zeros((3, 1), int))).all()


@pytest.mark.parametrize("samples", [3, 12, 100, 500_000])
def test_no_phase_is_likelier_than_the_estimated_one(samples):
    rng = np.random.default_rng(samples)
    tables = rng.multinomial(samples, rng.dirichlet([0.3] * 9, 150)).reshape(-1, 3, 3)
    figures = by_maximum_likelihood(tables)
    defined = np.flatnonzero(~np.isnan(figures["r2"]))
    assert len(defined) > 100
    for pair in defined:
        table = tables[pair]
        d, a, b = (figures[name][pair] for name in ("d", "freq_a", "freq_b"))
        cis = (d + a * b) * 2 * samples - reference.haplotypes(table, 0)[1, 1]
        assert -1e-6 <= cis <= table[1, 1] + 1e-6
        rivals = reference.log_likelihood(table, np.linspace(0, table[1, 1], 401)).max()
        ours = reference.log_likelihood(table, np.clip(cis, 0, table[1, 1]))
        assert ours >= rivals - 1e-9 * (1 + abs(rivals))
        assert figures["r2"][pair] == pytest.approx(d * d / (a * (1 - a) * b * (1 - b)))


def test_perfect_ld_by_maximum_likelihood_is_exactly_one():
    diagonals = np.random.default_rng(0).integers(0, 3000, (200, 3)) + np.array([1, 0, 0])
    tables = np.array([np.diag(diagonal) for diagonal in diagonals])
    for sign, turned in [(1, tables), (-1, tables[:, ::-1])]:
        figures = by_maximum_likelihood(turned)
        assert {*figures["r2"], *(sign * figures["dprime"])} == {1.0}


def likeliest_d(table):
    """Return the lowest D of those that maximise the likelihood, from the roots of Hill's cubic."""
    (neither, only_b), (only_a, both) = reference.haplotypes(table, 0)
    cis = np.polynomial.Polynomial([0, 1])
    trans = table[1, 1] - cis
    cubic = cis * (only_a - cis) * (only_b - cis) - trans * (both + cis) * (neither + cis)
    rivals = np.sort(np.clip([0, table[1, 1], *cubic.roots().real], 0, table[1, 1]))
    heights = reference.log_likelihood(table, rivals)
    shares = reference.haplotypes(table, rivals[heights > heights.max() - 1e-10][0])
    return np.linalg.det(shares / shares.sum())


def test_ml_equals_the_naive_estimate_for_every_table_of_up_to_three_samples():
    cells = itertools.combinations_with_replacement(range(10), 3)
    tables = np.array([np.bincount(three, minlength=10)[:9] for three in cells][:-1])
    tables = tables.reshape(-1, 3, 3)
    figures = by_maximum_likelihood(tables)
    # A triple root is found only to the cube root of the rounding error.
    np.testing.assert_allclose(figures["d"], [likeliest_d(table) for table in tables], atol=1e-5)
    is_monomorphic = np.isin([figures["freq_a"], figures["freq_b"]], [0, 1]).any(axis=0)
    np.testing.assert_array_equal(np.isnan(figures["r2"]), is_monomorphic)


def test_of_two_equally_likely_phases_ml_takes_the_lower_d():
    tables = np.random.default_rng(1).integers(0, 30, (300, 3, 3))
    tables[:, 2] = tables[:, 0]
    tables[:, 1, 1] = 1000
    tables[0] = np.diag([0, 7, 0])
    figures = by_maximum_likelihood(tables)
    assert figures["dprime"][0] == -1
    assert (figures["d"] < -0.1).all()


def test_ml_of_a_pair_depends_on_neither_its_neighbours_nor_the_precision():
    rng = np.random.default_rng(2)
    tables = rng.multinomial(500, rng.dirichlet([0.5] * 9, 700)).reshape(-1, 3, 3)
    figures = by_maximum_likelihood(tables)
    alone = [by_maximum_likelihood(table[None])["d"][0] for table in tables]
    np.testing.assert_array_equal(figures["d"], alone)
    rough = np.empty((2, len(tables)))
    native.likeliest_linkage(tables[:, None].astype(np.int32), rough)
    np.testing.assert_allclose(rough, [figures["r2"], abs(figures["dprime"])], atol=1e-6)
