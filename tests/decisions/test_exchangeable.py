import itertools

import numpy as np
import pytest
from scipy import stats

import bayes_models as bm

SEQUENCES = np.array(list(itertools.product([0, 1], repeat=4)))


@pytest.mark.parametrize("added", [0, 0.5, 1, 5])
def test_an_urn_is_a_mixture_of_independent_draws(added):
    urn = bm.polya_urn(2, 3, added=added)
    expected = urn.probability(SEQUENCES)
    assert expected.sum() == pytest.approx(1)
    assert bm.sequence_probability(SEQUENCES, urn.mixing) == pytest.approx(expected, rel=1e-7)


def test_the_share_of_ones_tends_to_the_mixing_distribution():
    urn = bm.polya_urn(2, 3)
    draws = urn.draw(2000, 2000, random_seed=0)
    assert stats.kstest(draws.mean(axis=1), urn.mixing.cdf).pvalue > 0.001
    assert np.corrcoef(draws[:, 0], draws[:, 7])[0, 1] == pytest.approx(urn.correlation, abs=0.07)


def test_draws_without_replacement_are_exchangeable_but_no_mixture():
    urn = bm.polya_urn(2, 3, added=-1)
    ones = SEQUENCES.sum(axis=1)
    expected = stats.hypergeom.pmf(ones, 5, 2, 4) / np.bincount(ones)[ones]
    assert urn.probability(SEQUENCES) == pytest.approx(expected)
    assert urn.correlation < 0
    with pytest.raises(ValueError, match="no mixture"):
        _ = urn.mixing
    with pytest.raises(ValueError, match="empty after 5"):
        urn.draw(6)


def test_a_long_sequence_in_logs():
    x = np.arange(20_000) % 3 == 0
    expected = bm.exact.beta_bernoulli(x, alpha=2, beta=3).log_evidence
    found = bm.sequence_probability(x, stats.beta(2, 3), log=True)
    assert found == pytest.approx(expected, abs=1e-7)


def test_mixing_by_draws_and_out_of_range():
    assert bm.sequence_probability([1, 1], [0.2, 0.6]) == pytest.approx(0.2)
    with pytest.raises(ValueError, match="between 0 and 1"):
        bm.sequence_probability([1, 1], stats.norm())
