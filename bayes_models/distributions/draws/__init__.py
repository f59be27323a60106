"""Distributions that are known through draws."""
