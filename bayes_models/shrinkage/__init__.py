"""Shrinks many noisy estimates towards each other: labelled results over `exact/`."""
