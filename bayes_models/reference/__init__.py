"""Finds the reference posterior of a model."""
