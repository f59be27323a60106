"""Integrators, and the interpolants that they are built on."""
