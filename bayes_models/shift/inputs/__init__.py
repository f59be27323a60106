"""Checks a classifier's output on a batch and on a validation set."""
