import warnings

import numpy as np
import pytest

from dscan.stats import interaction
from tests import reference

TESTS = {
    "boost": interaction.boost,
    "odds-ratio": interaction.odds_ratio,
    "correlation": interaction.correlation,
}


def tables(samples, evenness, count):
    """The lower `evenness` is, the more cells are empty."""
    rng = np.random.default_rng([samples, count])
    return rng.multinomial(samples, rng.dirichlet([evenness] * 18, count)).reshape(-1, 2, 3, 3)


@pytest.mark.parametrize("test", TESTS)
@pytest.mark.parametrize(("samples", "evenness"), [(6, 1), (40, 0.3), (900, 0.2), (10**6, 3)])
def test_statistics_equal_their_definitions(test, samples, evenness):
    counts = tables(samples, evenness, 60)
    expected, df = np.array([reference.association(test, *table) for table in counts]).T
    tolerance = 1e-5 if test == "boost" else 1e-12
    np.testing.assert_allclose(TESTS[test](counts), expected, rtol=1e-9, atol=tolerance)
    assert test != "boost" or interaction.boost_df(counts).tolist() == df.tolist()
    assert test != "boost" or not np.any(interaction.boost_bound(counts) < expected - 1e-6)


@pytest.mark.parametrize("test", TESTS)
def test_a_figure_does_not_depend_on_the_other_pairs(test):
    counts = tables(300, 0.3, 25)
    alone = np.concatenate([TESTS[test](table[None]) for table in counts])
    np.testing.assert_array_equal(TESTS[test](counts), alone)
    assert len(TESTS[test](counts[:0])) == 0


def test_boost_reaches_a_limit_that_proportional_fitting_only_creeps_to():
    # Two empty cells in opposite corners: the fit is the table itself, so G2 is 0.
    separated = np.zeros((1, 2, 3, 3), int)
    separated[0, :, :2, :2] = [[[0, 50_000], [70_000, 90_000]], [[60_000, 80_000], [40_000, 0]]]
    assert interaction.boost(separated)[0] == pytest.approx(0, abs=1e-6)
    # Nearly perfect LD: all that is known of the interaction lies in a few samples.
    linked = np.array([np.diag([9000, 4000, 500]), np.diag([8000, 5000, 900])])
    linked += [[[0, 2, 0], [1, 0, 1], [0, 3, 0]], [[0, 1, 0], [4, 0, 2], [0, 1, 0]]]
    assert interaction.boost(linked[None])[0] == pytest.approx(deviance(linked), abs=1e-6)


def deviance(table):
    """Between logistic y ~ A + B and y ~ A * B, which fits every cell."""
    import statsmodels.api as sm

    cells = table.reshape(2, 9).T
    a, b = np.divmod(np.flatnonzero(cells.sum(axis=1)), 3)
    design = np.column_stack([np.eye(3)[a], np.eye(3)[b]])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model = sm.GLM(cells[3 * a + b], design, sm.families.Binomial())
        return model.fit(tol=1e-12, maxiter=300).deviance
