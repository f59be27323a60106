import os

# The tests run on every core already.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ["MPLBACKEND"] = "agg"

from hypothesis import settings
from hypothesis.internal.conjecture import providers

# Hypothesis mixes in constants from whichever modules are imported, so that the examples would
# depend on the tests that ran before.
providers._get_local_constants = lambda: providers._local_constants

settings.register_profile("quick", derandomize=True, max_examples=20, deadline=None, database=None)
settings.load_profile("quick")
