"""Shrinkage (partial pooling) of many noisy estimates, by full or empirical Bayes."""
