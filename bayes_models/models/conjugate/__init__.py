"""Conjugate pairs: models whose prior and posterior belong to one family."""
