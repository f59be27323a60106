"""The search for modes, with each climber, on densities whose modes are known."""

import numpy as np
import pytest
from scipy import special, stats

from bayes_models.numerics.optimize.bfgs_climber import BFGSClimber
from bayes_models.numerics.optimize.modes import (
    MOST_MODES,
    LevelDensityError,
    NoFiniteDensityError,
    find_modes,
)
from bayes_models.numerics.optimize.simplex_climber import SimplexClimber

pytestmark = pytest.mark.parametrize(
    "climber", [SimplexClimber(), BFGSClimber()], ids=["simplex", "BFGS"]
)
STARTS = np.random.default_rng(0).uniform(-30, 30, (60, 2))


def mixture(weights, means, covariances):
    parts = [stats.multivariate_normal(*pair) for pair in zip(means, covariances, strict=True)]

    def log_density(points):
        logs = [np.atleast_1d(part.logpdf(points)) for part in parts]
        return special.logsumexp(logs, axis=0, b=np.array(weights)[:, None])

    return log_density


def test_each_mode_has_its_centre_shape_and_mass(climber):
    means = [[-12, 3], [15, -8]]
    covariances = [[[4, 1.9], [1.9, 1]], [[0.5, -0.2], [-0.2, 3]]]
    modes = find_modes(mixture([0.3, 0.7], means, covariances), STARTS, climber)
    assert len(modes) == 2
    for mode, k in zip(modes, [1, 0], strict=True):
        np.testing.assert_allclose(mode.centre, means[k], atol=0.02)
        whitened = np.linalg.solve(mode.basis, np.linalg.cholesky(covariances[k]))
        np.testing.assert_allclose(np.linalg.svd(whitened).S, 1, atol=0.03)
    assert modes[0].log_mass - modes[1].log_mass == pytest.approx(np.log(7 / 3), abs=0.02)
    assert sum(mode.hits for mode in modes) == len(STARTS)


def test_a_slab_is_kept_though_it_is_far_lower_than_its_spike(climber):
    density = mixture([0.5, 0.5], [[0, 0], [20, 20]], [1e-12 * np.eye(2), 9 * np.eye(2)])
    modes = find_modes(density, np.vstack([[0, 0], STARTS]), climber)
    assert sorted(round(mode.centre[0]) for mode in modes) == [0, 20]
    assert modes[0].log_mass == pytest.approx(modes[1].log_mass, abs=0.1)


def test_a_symmetry_leads_to_the_mode_that_no_start_reaches(climber):
    density = mixture([0.5, 0.5], [[-9, 9], [9, -9]], [np.eye(2)] * 2)
    one_side = STARTS[STARTS[:, 0] > STARTS[:, 1] + 20] / 30 + [9, -9]
    assert len(find_modes(density, one_side, climber)) == 1
    swapped = find_modes(density, one_side, climber, lambda centre: centre[None, ::-1])
    assert sorted(round(mode.centre[0]) for mode in swapped) == [-9, 9]


def test_the_search_ends_once_there_are_too_many_modes(climber):
    modes = find_modes(lambda points: 5 * np.cos(points).sum(axis=1), STARTS, climber)
    assert len(modes) == MOST_MODES + 1


def test_a_density_without_a_mode_is_refused(climber):
    with pytest.raises(LevelDensityError):
        find_modes(lambda points: -(points[:, 0] ** 2), STARTS, climber)
    with pytest.raises(NoFiniteDensityError):
        find_modes(lambda points: np.full(len(points), -np.inf), STARTS, climber)


def test_a_spike_on_the_flank_of_a_wide_mode_is_a_mode_of_its_own(climber):
    density = mixture([0.5, 0.5], [[0, 0], [2, 0]], [25 * np.eye(2), 1e-4 * np.eye(2)])
    modes = find_modes(density, np.array([[0.1, 0], [2.05, 0]]), climber)
    assert max(mode.logp for mode in modes) == pytest.approx(density([[2, 0]])[0], abs=0.01)
