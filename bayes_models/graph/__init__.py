"""PyTensor and PyMC internals: log densities, compilation, provenance, sufficient statistics."""
