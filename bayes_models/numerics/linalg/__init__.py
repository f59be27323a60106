"""Sparse linear algebra on many matrices at once."""
