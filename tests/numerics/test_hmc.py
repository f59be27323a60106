import numpy as np
import pytest
from scipy import signal, special, stats

from bayes_models.numerics.monte_carlo.hmc import HMC, bridge_sampling, effective_size

SHAPES = np.array([0.7, 3.0, 40.0])


class LogGamma:
    """The logarithms of independent Gamma variables, unnormalised."""

    def log_density(self, x):
        return x @ SHAPES - np.exp(x).sum(axis=1)

    def gradient(self, x):
        return SHAPES - np.exp(x)


@pytest.mark.parametrize("rho", [0, 0.5, 0.9])
def test_effective_size_of_an_autoregression_is_that_of_its_worst_column(rho):
    noise = np.random.default_rng(0).normal(size=(600, 1000, 2))
    noise[..., 1] = signal.lfilter([1], [1, -rho], noise[..., 1], axis=0)
    # A variance over 1,000 chains has a relative error of 4.5%.
    assert effective_size(noise[100:]) == pytest.approx(500_000 * (1 - rho) / (1 + rho), rel=0.17)


def test_stuck_chains_are_worth_one_draw_each():
    stuck = np.random.default_rng(0).normal(size=(1, 100, 1)) + np.zeros((500, 1, 1))
    assert effective_size(stuck) == pytest.approx(100, rel=0.02)


@pytest.mark.parametrize("root", [np.ones(3), np.eye(3)])
def test_draws_are_as_accurate_as_their_effective_size_says(root):
    draws = HMC(LogGamma(), np.zeros(3), root, 200, np.random.default_rng(0)).run(100)
    exact, size = stats.loggamma(SHAPES), effective_size(draws)
    assert size > 4000
    assert np.all(np.abs(draws.mean(axis=(0, 1)) - exact.mean()) < 4 * exact.std() / size**0.5)
    np.testing.assert_allclose(draws.std(axis=(0, 1)), exact.std(), rtol=0.05)


def test_bridge_sampling_finds_the_normaliser():
    rng = np.random.default_rng(0)
    found = bridge_sampling(
        LogGamma().log_density, np.log(rng.gamma(SHAPES, size=(20_000, 3))), rng
    )
    assert found == pytest.approx(special.gammaln(SHAPES).sum(), abs=0.02)
