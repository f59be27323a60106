"""Posteriors with known answers, on which to test samplers. `bayes_models.benchmark` runs them."""

import lazy_loader as _lazy

__getattr__, __dir__, __all__ = _lazy.attach_stub(__name__, __file__)
