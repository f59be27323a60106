"""Plots with matplotlib. Each takes an optional `ax`, and returns the axes that it drew on."""

import lazy_loader as _lazy

__getattr__, __dir__, __all__ = _lazy.attach_stub(__name__, __file__)
