"""Distributions that have a formula, and finite mixtures of them."""
