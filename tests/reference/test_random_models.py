"""On random small models the reference agrees with brute force, or refuses.

`benchmarks/random_models.py` runs thousands more.
"""

import pytest

from tests.reference.random_models import trial


@pytest.mark.slow
@pytest.mark.parametrize("seeds", [range(12), range(12, 25)])
def test_none_is_wrong_and_most_are_answered(seeds):
    outcomes = {seed: trial(seed) for seed in seeds}
    assert {seed: o.detail for seed, o in outcomes.items() if o.result == "wrong"} == {}
    assert sum(outcome.result == "answered" for outcome in outcomes.values()) > len(seeds) / 2


@pytest.mark.slow
@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(1991, id="a thin curved ridge"),
        pytest.param(1270, id="a faint Cauchy tail beside the mode's line"),
        pytest.param(479, id="a Student-t tail along a hyperbola"),
        pytest.param(526, id="a faint mode with most of a variance"),
        pytest.param(307, id="a faint mirror image of the mode"),
        pytest.param(1278, id="a mode of 1% that sets a variance, beside a slab"),
        pytest.param(1101, id="an inverse gamma tail"),
        pytest.param(2290, id="one draw 600 sds out"),
    ],
)
def test_models_that_need_the_checks_of_ridges_and_tails(seed):
    assert trial(seed, max_seconds=60).result == "answered"
