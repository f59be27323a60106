"""Plots with matplotlib. Each takes an optional `ax`, and returns the axes that it drew on."""
