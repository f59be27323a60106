"""No finite curve is cut off, even where several plots share their axes."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats

import bayes_models as bm

SHARP, BROAD = bm.exact.beta_binomial(200, 1000), bm.exact.beta_binomial(2, 10)
PEAK = stats.beta.pdf(0.2, 201, 801)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "plot",
    [
        bm.plots.updating,
        lambda exact, ax: bm.plots.draws(bm.compare(exact.draw(random_seed=0), exact), ax=ax),
    ],
    ids=["updating", "draws"],
)
def test_an_overlay_shows_the_tallest_curve(plot, order):
    ax = plt.subplots()[1]
    for exact in [SHARP, BROAD][::order]:
        plot(exact, ax=ax)
    assert ax.get_ylim()[0] == 0
    assert PEAK < ax.get_ylim()[1] < 1.5 * PEAK


def test_a_curve_of_the_users_own_gets_room():
    ax = bm.plots.updating(BROAD)
    ax.plot([0, 1], [50, 50])
    assert ax.get_ylim()[1] > 50


def test_a_prior_that_is_taller_than_the_posterior_is_whole():
    exact = bm.exact.gamma_poisson([8], alpha=1, beta=1)
    ax = bm.plots.updating(exact)
    assert ax.get_ylim()[1] > ax.lines[0].get_ydata().max() > 0.9


def test_a_narrow_peak_beside_a_broad_one_is_whole():
    prior = {"weights": [0.04, 0.96], "prior_means": [0, 0], "prior_sds": [0.02, 1]}
    exact = bm.exact.normal_mixture_prior([1.5], sigma=1, **prior)
    ax = bm.plots.updating(exact)
    assert ax.get_ylim()[1] > max(line.get_ydata().max() for line in ax.lines)


def test_an_infinite_density_does_not_flatten_the_rest():
    ax = bm.plots.updating(bm.exact.beta_binomial(2, 4, alpha=0.1, beta=0.1))
    assert 1 < ax.get_ylim()[1] / stats.beta.pdf(0.5, 2.1, 2.1) < 2


def test_risks_below_zero_and_later_ones_are_shown():
    def plot(factor, ax=None):
        loss = lambda estimate, truth: factor * (1 + (estimate - truth) ** 2)  # noqa: E731
        result = bm.risk(lambda x: x / 10, lambda p: stats.binom(10, p), [0.1, 0.5], loss=loss)
        return bm.plots.risk(result, ax=ax)

    low, high = plot(-2, plot(9, plot(1))).get_ylim()
    assert low < -2.05 and high > 9 * 1.025


def test_the_ecdf_of_a_later_report_is_whole():
    right = BROAD.draw(random_seed=0)
    ax = bm.plots.ecdf(bm.compare(right, BROAD))
    bm.plots.ecdf(bm.compare({"p": right["p"] / 2}, BROAD), ax=ax)
    assert ax.get_ylim()[1] > np.max(ax.lines[-1].get_ydata()) > 0.3
