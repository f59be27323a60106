"""Compares a model's log density with an independent one."""
