"""Each test's p against exact sums over all shuffles of the labels."""

import itertools
from functools import cache

import numpy as np
import pytest
from scipy import special, stats

from dscan.analyses.epistasis.association import TableAssociation, chosen_test
from dscan.options import EpistasisOptions
from dscan.stats import calibration, interaction

# Of rare and linked variants, where a few samples weigh much.
POOLED = [
    ([940, 14, 0, 12, 8, 2, 0, 2, 4], 90),
    ([600, 3, 0, 4, 340, 2, 0, 3, 0], 80),
    ([930, 24, 1, 20, 6, 1, 1, 1, 2], 490),
]


@cache
def shuffles(number):
    """Return every table with the margins of one of POOLED, and its chance."""
    pooled = np.array(POOLED[number][0])
    cases = POOLED[number][1]
    rest = np.array(list(itertools.product(*(range(min(n, cases) + 1) for n in pooled[1:]))), "i2")
    of_cases = np.column_stack([cases - rest.sum(axis=1), rest])
    of_cases = of_cases[(of_cases[:, 0] >= 0) & (of_cases[:, 0] <= pooled[0])]
    ways = sum(
        np.log(special.comb(n, np.arange(n + 1)))[k]
        for n, k in zip(pooled, of_cases.T, strict=True)
    )
    chance = np.exp(ways - special.logsumexp(ways))
    of_cases = of_cases[chance > 1e-13]
    chance = chance[chance > 1e-13]
    return np.stack([of_cases, pooled - of_cases], axis=1).reshape(-1, 2, 3, 3).astype(
        np.int32
    ), chance


def false_positive_rate(number, alpha, test):
    """Return the exact chance that a shuffle of the labels reaches `alpha`."""
    tables, chance = shuffles(number)
    return chance[TableAssociation(test, alpha).test_tables(tables)["p"] <= alpha].sum()


@pytest.mark.parametrize("number", range(len(POOLED)))
@pytest.mark.parametrize(
    "options",
    [
        {"test": "correlation"},
        {"test": "odds-ratio"},
        {"test": "ld-contrast"},
        {"test": "rule"},
        {},
        {"pseudocount": "proportional"},
    ],
)
def test_p_holds_on_sparse_tables(options, number):
    assert false_positive_rate(number, 1e-7, chosen_test(EpistasisOptions(**options))) < 2e-7


@pytest.mark.parametrize("options", [{"test": "correlation"}, {"pseudocount": "proportional"}])
def test_those_tables_defeat_the_chi_square_distribution(options):
    test = chosen_test(EpistasisOptions(**options))._replace(calibrated=None)
    if test.screen == "correlation":
        test = test._replace(statistic=interaction.fishers_z)
    assert false_positive_rate(0, 1e-7, test) > 1e-6


@pytest.mark.parametrize("test", ["correlation", "odds-ratio"])
def test_a_well_filled_table_keeps_its_p_and_its_power(test):
    rng = np.random.default_rng(0)
    shares = np.outer(*[[0.36, 0.48, 0.16]] * 2)
    linked = shares + 0.012 * np.outer([-1, 0, 1], [-1, 0, 1])
    tables = np.stack([rng.multinomial(4000, s.ravel(), 200) for s in (linked, shares)], axis=1)
    measure = TableAssociation(chosen_test(EpistasisOptions(test=test)))
    figures = measure.test_tables(tables.reshape(-1, 2, 3, 3))
    assert np.median(figures["statistic"]) > 15
    assert np.mean(np.isclose(figures["p"], stats.chi2.sf(figures["statistic"], 1), atol=0)) > 0.9


@pytest.mark.parametrize(
    "figure", [calibration.sparse_table_correlation, calibration.sparse_table_odds_ratio]
)
def test_a_figure_does_not_depend_on_the_other_pairs(figure):
    tables = shuffles(0)[0][::5000]
    np.testing.assert_array_equal(figure(tables), [figure(table[None])[0] for table in tables])
