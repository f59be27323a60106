"""Searches for minima, modes and mixture weights."""
