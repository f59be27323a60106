"""Estimates, decisions and their frequency behaviour, from a distribution or from draws."""
