"""Reads a sampler's draws, in any supported form."""
