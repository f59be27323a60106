"""PyMC models whose right answer is known.

Names load on first use, so that the exact posteriors and the command line do not wait for PyMC.
`__init__.pyi` lists them.
"""

import lazy_loader as _lazy

__version__ = "0.1.0"

__getattr__, __dir__, __all__ = _lazy.attach_stub(__name__, __file__)
