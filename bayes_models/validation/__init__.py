"""Judges a model and its draws against a reference posterior."""
