"""Tests whether a sampler's draws come from a reference posterior."""
