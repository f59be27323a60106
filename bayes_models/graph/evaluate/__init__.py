"""Evaluates PyTensor graphs: with their data folded in, and at many points at once."""
