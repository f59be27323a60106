"""Whatever the package raises or warns of can be caught by a public name."""

import pytest

import bayes_models as bm
from bayes_models import errors

TYPES = [v for v in vars(errors).values() if isinstance(v, type) and issubclass(v, Exception)]


@pytest.mark.parametrize("kind", TYPES)
def test_each_type_is_exported(kind):
    assert kind.__name__ in bm.__all__
    assert getattr(bm, kind.__name__) is kind
    assert issubclass(kind, bm.BayesModelsError | bm.BayesModelsWarning)
