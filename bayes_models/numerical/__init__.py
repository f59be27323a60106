"""Numerical methods: integrals of users' densities, and searches and samplers for the twins."""
