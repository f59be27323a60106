"""Importance sampling, Hamiltonian Monte Carlo, and the diagnostics of draws."""
