"""Exact posteriors, computed without PyMC: one for each factory, with the same arguments."""

import lazy_loader as _lazy

__getattr__, __dir__, __all__ = _lazy.attach_stub(__name__, __file__)
