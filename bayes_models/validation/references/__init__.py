"""Turns what a user gives as a reference into a `Posterior`."""
