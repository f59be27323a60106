import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.integrate import cumulative_trapezoid

import bayes_models as bm
from bayes_models.figures import checks
from bayes_models.targets.catalogue import CATALOGUE
from bayes_models.validation.sbc.calibration import Calibration
from tests.helpers import markov_draws


def lines(ax):
    return {line.get_label(): line.get_xydata().T for line in ax.lines}


def test_the_likelihood_is_the_datas_own():
    curves = lines(bm.plots.updating(bm.exact.beta_binomial(2, 10, alpha=9, beta=3)))
    x, likelihood = curves["Likelihood (scaled)"]
    binomial = stats.binom.pmf(2, 10, x)
    np.testing.assert_allclose(likelihood / likelihood.max(), binomial / binomial.max(), atol=1e-12)
    np.testing.assert_allclose(curves["Prior"][1], stats.beta.pdf(x, 9, 3))
    assert x.min() < 0.1 and x.max() > 0.9


def test_components_are_named_by_their_rows():
    exact = bm.exact.dirichlet_multinomial({"a": 30, "$b_$": 5, "c": 1})
    ax = bm.plots.updating(exact, "p[$b_$]")
    ax.figure.canvas.draw()
    x, density = lines(ax)["Posterior"]
    np.testing.assert_allclose(density, stats.beta.pdf(x, 6, 33))
    with pytest.raises(ValueError, match="such as"):
        bm.plots.updating(exact, "q")
    assert list(lines(bm.plots.updating(bm.exact.flat_normal([1], sigma=1)))) == ["Posterior"]


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=[pytest.mark.slow] * (n == "hierarchical_binomial")) for n in CATALOGUE],
)
def test_every_models_report_plots_and_pickles(name):
    exact = CATALOGUE[name].exact(**CATALOGUE[name].example())
    report = pickle.loads(pickle.dumps(bm.compare(exact.draw(250, 2, random_seed=0), exact)))
    left, right = report.plot()
    # The ends are left out, where a density may be infinite.
    (x, density), bars = lines(left)["Exact"], left.patches[0].get_data()
    inner = (x >= bars.edges[1]) & (x <= bars.edges[-2])
    drawn = np.sum((bars.values * np.diff(bars.edges))[1:-1])
    assert drawn > 0.5
    assert np.trapezoid(density[inner], x[inner]) == pytest.approx(drawn, abs=0.07)
    assert np.abs(right.lines[-1].get_ydata()).max() < 0.1

    # The posterior fills the picture, even where its density is unbounded.
    ax = bm.plots.updating(exact)
    x, density = lines(ax)["Posterior"]
    mass = cumulative_trapezoid(density[1:-1], x[1:-1], initial=0)
    at_median = density[1:-1][np.searchsorted(mass, 0.5)]
    assert mass[-1] > 0.8 and mass[-1] < 1.05
    assert at_median < ax.get_ylim()[1] < 40 * np.quantile(density, 0.99)


def test_a_report_shows_the_component_that_is_wrong():
    exact = bm.exact.hierarchical_normal(np.arange(30), 2)
    draws = exact.draw(random_seed=0)
    draws["theta"][..., 17] += 0.5
    report, (_, axes) = bm.compare(draws, exact), plt.subplots(2)
    left, right = report.plot(axes=axes)
    assert (left, right, left.get_xlabel()) == (*axes, "theta[17]")
    levels, gaps = lines(right)["theta[17]"]
    pit = exact["theta"].cdf(draws["theta"])[..., 17].ravel()
    np.testing.assert_allclose(gaps, stats.ecdf(pit).cdf.evaluate(levels) - levels, atol=1e-9)
    assert gaps.min() < right.collections[0].get_paths()[0].vertices[:, 1].min()
    assert bm.plots.draws(report, "tau").get_xlabel() == "tau"


@pytest.mark.slow
def test_the_band_holds_right_runs_and_is_not_slack():
    normal, outside = stats.norm(), {0: 0, 0.2: 0}
    for seed in range(100):
        draws = markov_draws(normal, 0.5, seed)
        for error in outside:
            gaps = checks._ecdf_differences(bm.compare({"x": draws + error}, {"x": normal}))
            lower, upper = gaps.band(0)
            outside[error] += np.any((gaps.values[:, 0] < lower) | (gaps.values[:, 0] > upper))
    assert outside[0] <= 4 and outside[0.2] >= 95


def test_broken_draws_still_plot():
    exact = bm.exact.beta_binomial(2, 10)
    for value in (0.3, np.nan, 7):
        bm.compare({"p": np.full((2, 100), value)}, exact).plot()[0].figure.canvas.draw()
    with pytest.raises(ValueError, match="no draws"):
        bm.compare({"p": np.empty((0, 0))}, exact).plot()


def test_ranks_show_the_least_uniform_column():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.integers(100, size=200), "b": rng.integers(50, size=200)})
    ax = bm.plots.ranks(Calibration(verdict=bm.Verdict.FAIL, reasons=(), ranks=table, max_rank=99))
    band, _, bars = (patch.get_data() for patch in ax.patches)
    assert " b " in ax.get_xlabel()
    assert bars.values.tolist() == np.bincount(table["b"] // 10, minlength=10).tolist()
    assert (band.baseline < 20).all() and (band.values > 20).all()


def test_loss_and_risk_curves():
    [(x, y)] = lines(bm.plots.loss(stats.norm(3, 2))).values()
    np.testing.assert_allclose(y, 4 + (x - 3) ** 2)
    raw = bm.risk(lambda x: x / 10, lambda p: stats.binom(10, p), [0.9, 0.1, 0.5])
    x, y = lines(bm.plots.risk({"Raw": raw}))["Raw"]
    np.testing.assert_allclose([x, y], [[0.1, 0.5, 0.9], [0.009, 0.025, 0.009]])
    with pytest.raises(ValueError, match="one of"):
        bm.plots.risk(raw, "coverage")
    with pytest.raises(ValueError, match="one component"):
        bm.plots.loss(stats.norm([0, 1]))
