"""Distributions whose density is known by quadrature."""
