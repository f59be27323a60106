"""Test posteriors for samplers: each factory's real example."""
