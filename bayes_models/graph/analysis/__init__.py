"""Proves facts about a model from its graph, such as linearity and conjugacy."""
