"""PyTensor and PyMC internals: log densities, their evaluation and analysis, and provenance."""
