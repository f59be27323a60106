"""Hierarchical normal, binomial and Poisson models, in full or with a fitted prior."""
