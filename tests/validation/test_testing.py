import pytest

import bayes_models as bm
from bayes_models.testing import assert_posterior
from tests.helpers import sampler_of

EXACT = bm.exact.beta_binomial(2, 10)
P = EXACT.draw(random_seed=0)["p"]


@pytest.mark.parametrize("draws", [0.9 * P, P[:, :100]], ids=["wrong", "inconclusive"])
def test_the_message_is_the_report(draws):
    with pytest.raises(AssertionError) as caught:
        assert_posterior({"p": draws}, EXACT)
    assert str(caught.value) == str(bm.compare({"p": draws}, EXACT))


def test_a_model_is_validated():
    options = {"sampler": sampler_of(EXACT), "random_seed": 0}
    assert assert_posterior(bm.beta_binomial(2, 10), **options).passed
    with pytest.raises(AssertionError, match="The model is at fault"):
        assert_posterior(bm.beta_binomial(3, 10), EXACT, **options)


def test_draws_need_a_reference():
    with pytest.raises(ValueError, match="need a `reference`"):
        assert_posterior({"p": P})
